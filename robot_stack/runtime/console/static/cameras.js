// The live images, with the objects' planned positions and the reference image laid over them.

import { address } from "./api.js";
import { h, memoized, svg, humanize } from "./dom.js";
import { connection } from "./connection.js";

export function paint(canvas, image) {
  if (canvas.width !== image.width || canvas.height !== image.height) {
    Object.assign(canvas, { width: image.width, height: image.height });
  }
  canvas.getContext("2d").drawImage(image, 0, 0);
}

/** Puts an element at a point of its parent, which is given as fractions of its width and height. */
export function positionAt(element, [x, y]) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

export function spotOutlines(spots) {
  const outline = (spot) => svg(spot.isTarget ? "polygon.target" : "polygon", { points: spot.points.join(" ") });
  const label = ({ name, isTarget, points }) => {
    const middle = points.reduce((sum, [x]) => sum + x, 0) / points.length;
    const bottom = Math.max(...points.map(([, y]) => y));
    return positionAt(h(isTarget ? "span.spot.target" : "span.spot", isTarget && "★ ", humanize(name)), [middle, bottom]);
  };
  return [svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, spots.map(outline)), spots.map(label)];
}

function view(name) {
  const [canvas, overlay, caption] = [h("canvas", { width: 4, height: 3 }), h(".overlay"), h("figcaption")];
  const reference = h("img.reference", { alt: "", hidden: true, onload: () => (reference.hidden = false), onerror: () => (reference.hidden = true) });
  const element = h("figure.camera", caption, h(".image", canvas, reference, overlay));
  const drawOverlay = memoized(overlay, (spots, problem) => [spotOutlines(spots), problem && h("p.camera-problem", "✕ ", problem)]);
  const drawCaption = memoized(caption, (isPolicyView) => [name, isPolicyView && h("strong", "◉ The policy's view")]);
  let wasSettingUp;
  function update(isPolicyView, spots, isSettingUp, health) {
    if (isSettingUp && !wasSettingUp) reference.src = address("reference", { camera: name, at: Date.now() });
    wasSettingUp = isSettingUp;
    element.classList.toggle("policy-view", isPolicyView);
    element.classList.toggle("setting-up", isSettingUp);
    drawCaption(isPolicyView);
    drawOverlay(isSettingUp ? spots : [], !health.ok && health.text);
  }
  return { element, canvas, update };
}

export function cameraViews(names, isReal, signal) {
  const views = names.map(view);
  // A simulated camera cannot be bumped, so its reference overlay is off by default.
  const box = h("input", { type: "checkbox", checked: localStorage.showReference ? localStorage.showReference === "yes" : isReal });
  const show = (number) => views[number] && paint(views[number].canvas, connection.images.get(number));
  const applySwitch = () => views.forEach(({ element }) => element.classList.toggle("show-reference", box.checked));
  box.addEventListener("change", () => {
    localStorage.showReference = box.checked ? "yes" : "no";
    applySwitch();
  });
  applySwitch();
  connection.addEventListener("image", (event) => show(event.detail), { signal });
  [...connection.images.keys()].forEach(show);
  return {
    elements: views.map((each) => each.element),
    referenceSwitch: h("label", box, " Overlay the reference image"),
    update: (session, spots, isSettingUp, healths) =>
      names.forEach((name, number) => views[number].update(session.cameras.includes(name), spots[name] ?? [], isSettingUp, healths[number])),
  };
}
