// Builds elements. Text goes in only as text nodes, so text from a study is never read as markup.

const SVG = "http://www.w3.org/2000/svg";

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function build(element, classes, attributes, children) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function maker(create) {
  return (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    return build(create(tag || "div"), classes.filter(Boolean), attributes, rest);
  };
}

/** As in h("p.note", {title: "..."}, "text", child). The attributes may be left out. */
export const h = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS(SVG, tag));

/** Returns a function that redraws the element, but only when its arguments have changed. */
export function memoized(element, draw) {
  let drawn;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key !== drawn) fill(element, draw(...values));
    drawn = key;
  };
}

export const humanize = (name) => name.replaceAll("_", " ");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");
/** The children that show a message, with what it has between backticks set as code. */
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

export const button = (label, key, onclick, kind = "") => h(`button.${kind}`, { onclick }, label, key && h("kbd", key));

/** A button for a change, after which it is redrawn. It ignores the second click of a double click, which may land on its successor. */
export function changeButton(label, act, kind) {
  return button(label, null, (event) => {
    if (event.detail > 1) return;
    event.currentTarget.disabled = true;
    act();
  }, kind);
}

export const empty = (title, advice) => h(".empty", h("h2", title), h("p", advice));
export const warning = (text) => h("p.warning", "⚠ ", text);

export function chips(tags, changed = []) {
  const chip = ([name, value]) =>
    changed.includes(name)
      ? h("span.chip.changed", h("small", `⚠ change ${humanize(name)}`), humanize(value))
      : h("span.chip", h("small", humanize(name)), humanize(value));
  return h(".chips", Object.entries(tags).map(chip));
}

/** Whether a key is meant for a field or for the browser, and not for the page. */
export const isTyping = (event) =>
  event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type=checkbox], [type=range])");

let toastTimer;

function announce(message, durationMs) {
  const element = document.getElementById("toast");
  fill(element, message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), durationMs);
}

// On a phone a toast hides whatever is at the bottom, so it gives way to the operator's next click.
addEventListener("click", (event) => event.detail === 1 && fill(document.getElementById("toast")), true);

export const toast = (text, isError = false) => (isError ? announce(h("p.error", "✕ ", withCode(text)), 12000) : announce(h("p", "✓ ", text), 4000));
export const toastWarning = (text) => announce(warning(text), 12000);
