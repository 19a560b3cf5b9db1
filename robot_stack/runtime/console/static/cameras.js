// The live images, with the spots and the ghost of the reference view over them.

import { address } from "./api.js";
import { h, slot, svg, words } from "./dom.js";
import { link } from "./link.js";

export function paint(canvas, image) {
  if (canvas.width !== image.width || canvas.height !== image.height) {
    Object.assign(canvas, { width: image.width, height: image.height });
  }
  canvas.getContext("2d").drawImage(image, 0, 0);
}

/** Puts an element at a point of its parent, which is given as shares of its width and height. */
export function placed(element, [x, y]) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

export function spotOutlines(spots) {
  const outline = (spot) => svg(spot.isTarget ? "polygon.target" : "polygon", { points: spot.points.join(" ") });
  const label = ({ name, isTarget, points }) => {
    const middle = points.reduce((sum, [x]) => sum + x, 0) / points.length;
    const bottom = Math.max(...points.map(([, y]) => y));
    return placed(h(isTarget ? "span.spot.target" : "span.spot", isTarget && "★ ", words(name)), [middle, bottom]);
  };
  return [svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, spots.map(outline)), spots.map(label)];
}

function view(name) {
  const [canvas, overlay, caption] = [h("canvas", { width: 4, height: 3 }), h(".overlay"), h("figcaption")];
  const ghost = h("img.ghost", { alt: "", hidden: true, onload: () => (ghost.hidden = false), onerror: () => (ghost.hidden = true) });
  const element = h("figure.camera", caption, h(".image", canvas, ghost, overlay));
  const drawOverlay = slot(overlay, (spots, trouble) => [spotOutlines(spots), trouble && h("p.trouble", "✕ ", trouble)]);
  const drawCaption = slot(caption, (isPolicys) => [name, isPolicys && h("strong", "◉ The policy's view")]);
  let wasSettingUp;
  function update(isPolicys, spots, isSettingUp, health) {
    if (isSettingUp && !wasSettingUp) ghost.src = address("reference", { camera: name, at: Date.now() });
    wasSettingUp = isSettingUp;
    element.classList.toggle("policys", isPolicys);
    element.classList.toggle("setting-up", isSettingUp);
    drawCaption(isPolicys);
    drawOverlay(isSettingUp ? spots : [], !health.ok && health.text);
  }
  return { element, canvas, update };
}

export function cameraViews(names, isReal, signal) {
  const views = names.map(view);
  // A simulated camera cannot be bumped, so there the ghost starts off.
  const box = h("input", { type: "checkbox", checked: localStorage.ghost ? localStorage.ghost === "yes" : isReal });
  const show = (number) => views[number] && paint(views[number].canvas, link.images.get(number));
  const applyGhost = () => views.forEach(({ element }) => element.classList.toggle("haunted", box.checked));
  box.addEventListener("change", () => {
    localStorage.ghost = box.checked ? "yes" : "no";
    applyGhost();
  });
  applyGhost();
  link.addEventListener("image", (event) => show(event.detail), { signal });
  [...link.images.keys()].forEach(show);
  return {
    elements: views.map((each) => each.element),
    ghostSwitch: h("label", box, " Ghost of the reference view"),
    update: (session, spots, isSettingUp, healths) =>
      names.forEach((name, number) => views[number].update(name === session.camera, spots[name] ?? [], isSettingUp, healths[number])),
  };
}
