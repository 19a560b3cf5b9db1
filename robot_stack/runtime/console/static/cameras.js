// The live images, with the objects' planned positions, and a reference image or a trial's first frame, laid over them.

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

/** What to lay over a camera's image during the set-up, and what the operator should do with it, if anything. */
function overlayFor(name, isOnWrist, { session, prompt }) {
  const position = session.camera_positions[name];
  if (prompt.cameras_to_align.includes(name)) {
    const task = position ? `Move this camera to ${humanize(position)}` : "Put this camera back";
    // The first frame of a paired trial was taken from the same position, so it serves for both.
    return { query: { camera: name, position, trial: session.first_trial }, task: session.first_trial ? `${task}, and restore the scene` : task };
  }
  if (session.first_trial) return { query: { camera: name, trial: session.first_trial }, task: "Restore the scene" };
  return isOnWrist ? {} : { query: { camera: name, position } };
}

function view(name, isOnWrist) {
  const [canvas, overlay, caption] = [h("canvas", { width: 4, height: 3 }), h(".overlay"), h("figcaption")];
  const reference = h("img.reference", { alt: "", hidden: true, onload: () => (reference.hidden = false), onerror: () => (reference.hidden = true) });
  const element = h("figure.camera", caption, h(".image", canvas, reference, overlay));
  const drawOverlay = memoized(overlay, (spots, problem, task) => [
    spotOutlines(spots), task && h("p.camera-task", task), problem && h("p.camera-problem", "✕ ", problem),
  ]);
  const drawCaption = memoized(caption, (isPolicyView) => [name, isPolicyView && h("strong", "◉ The policy's view")]);
  let loadedFor;
  function update(status, spots, health) {
    const isSettingUp = ["ready", "preparing"].includes(status.prompt.stage);
    const isPolicyView = status.session.cameras.includes(name);
    const { query, task } = isSettingUp ? overlayFor(name, isOnWrist, status) : {};
    const wanted = JSON.stringify([query, status.prompt.stage, status.prompt.problem]); // Any answer may add a reference.
    if (wanted !== loadedFor) {
      reference.hidden = true;
      if (query) reference.src = address("reference", { ...query, at: Date.now() });
      else reference.removeAttribute("src");
    }
    loadedFor = wanted;
    element.classList.toggle("policy-view", isPolicyView);
    element.classList.toggle("setting-up", isSettingUp);
    element.classList.toggle("aligning", Boolean(task));
    element.classList.toggle("moving", isSettingUp && status.prompt.cameras_to_align.includes(name));
    drawCaption(isPolicyView);
    drawOverlay(isSettingUp ? spots : [], !health.ok && health.text, task && (reference.hidden ? task : `${task}: line up the two images`));
  }
  return { element, canvas, update };
}

export function cameraViews({ cameras: names, wrist_cameras, robot }, signal) {
  const views = names.map((name) => view(name, wrist_cameras.includes(name)));
  // A simulated camera cannot be bumped, so its reference overlay is off by default.
  const box = h("input", { type: "checkbox", checked: localStorage.showReference ? localStorage.showReference === "yes" : robot === "piper" });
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
    update: (status, spots) => names.forEach((name, number) => views[number].update(status, spots[name] ?? [], status.health[1 + number])),
  };
}
