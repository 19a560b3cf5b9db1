// Records the objects' real positions from clicks on a trial's first frame.

import { address, get, post } from "./api.js";
import { positionAt, spotOutlines } from "./cameras.js";
import { button, empty, fill, h, toast, warning, humanize } from "./dom.js";

/** With `follows`, it switches to each new scene as its first trial is saved. */
export function marker(signal, { follows = false } = {}) {
  const element = h(".marker");
  const height = h("input", { type: "number", value: 2, step: 0.5 });
  let [scenes, current, views, view, pixels, saved] = [null, null, [], null, new Map(), null];

  const names = () => view.spots.map((spot) => spot.name).sort((a, b) => (a === "plate") - (b === "plate"));
  const nextName = () => !saved && names().find((name) => !pixels.has(name));

  async function refresh() {
    try {
      const [before, found] = [scenes, await get("scenes")];
      scenes = found;
      if (signal.aborted || JSON.stringify(before) === JSON.stringify(found)) return;
      const isBusy = pixels.size > 0 && !saved;
      if (follows && !isBusy && found.length > (before?.length ?? 0)) await choose(found.length - 1);
      else if (!found[current]) await choose(Math.max(0, found.findIndex((scene) => !scene.marks)));
      else draw();
    } catch (error) {
      fill(element, warning(error.message));
    }
  }

  async function choose(number) {
    const scene = scenes[number];
    views = scene ? await get(`trials/${encodeURIComponent(scene.id)}/views`) : [];
    view = views.find((each) => each.camera === scene.marks?.camera) ?? views[0];
    [current, pixels, saved] = [number, new Map(Object.entries(scene?.marks?.pixels ?? {})), scene?.marks && {}];
    draw();
  }

  function restart(wanted = view) {
    [view, pixels, saved] = [wanted, new Map(), null];
    draw();
  }

  async function save() {
    const body = { camera: view.camera, pixels: Object.fromEntries(pixels), height_m: height.valueAsNumber / 100 };
    saved = await post(`trials/${encodeURIComponent(scenes[current].id)}/marks`, body);
    if (!saved) return restart();
    draw();
    await refresh();
  }

  async function undo() {
    if (!(await post("undo", { change: saved.change }))) return;
    toast("Undid the marks.");
    await refresh();
    await choose(current);
  }

  function click(event) {
    if (!nextName()) return;
    const box = event.currentTarget.getBoundingClientRect();
    const pixel = (share, size) => Math.max(0, share * size - 0.5);
    pixels.set(nextName(), [pixel((event.clientX - box.left) / box.width, view.width), pixel((event.clientY - box.top) / box.height, view.height)]);
    draw();
    if (!nextName()) save();
  }

  function tools() {
    const line = (name) => {
      const offset = saved?.offsetsM?.[name];
      return h("li", h("span", pixels.has(name) ? "✓ " : "○ ", humanize(name)), offset != null && h("span.note", `${(100 * offset).toFixed(1)} cm from its planned position`));
    };
    return [
      saved ? h("p.grade.good", "✓ Marked") : h("p.grade", nextName() ? `Click the middle of the ${humanize(nextName())}` : "… Saving"),
      h("ul.devices", names().map(line)),
      (saved?.cautions ?? []).map(warning),
      h(".row",
        nextName() && pixels.size > 0 && button("Save these", null, save),
        pixels.size > 0 && button("Start again", null, () => restart()),
        saved?.change && button("↶ Undo", null, undo),
        saved && scenes[current + 1] && button("Next scene", null, () => choose(current + 1), "primary")),
      h(".row", views.map((each) => h("button", { "aria-pressed": String(each === view), onclick: () => restart(each) }, each.camera)),
        h("label", "Marks are ", height, " cm above the table")),
      h("p.note", "Without marks, a trial is scored from the planned positions. Marks apply to every trial of their scene."),
    ];
  }

  function draw() {
    if (!scenes.length) return fill(element, follows ? h("p.note", "A scene can be marked once its first trial is saved.") : empty("Nothing to mark", "Trials of a study with a scene appear here after robot-stack evaluate."));
    const option = (scene, number) =>
      h("option", { selected: number === current }, `${scene.marks ? "✓" : "○"} Round ${scene.round}: ${humanize(Object.values(scene.tags).join(", "))}`);
    const onchange = (event) => { event.target.blur(); choose(event.target.selectedIndex); };
    const chooser = h("select", { "aria-label": "Scene", onchange }, scenes.map(option));
    if (!view) return fill(element, h("div", chooser, warning("No camera was calibrated when this trial was run, so its score uses the planned positions. Run calibrate hand-eye before further trials.")));
    const cross = ([name, [u, v]]) => positionAt(h("span.cross", { title: name }, "✕"), [(u + 0.5) / view.width, (v + 0.5) / view.height]);
    const frame = address(`episodes/${encodeURIComponent(scenes[current].id)}/frame`, { camera: view.camera, row: 0 });
    fill(element,
      h(".image", { onclick: click }, h("img", { src: frame, width: view.width, height: view.height, alt: "The trial's first frame", draggable: "false" }),
        h(".overlay", spotOutlines(view.spots), [...pixels].map(cross))),
      h(".tools", chooser, tools()));
  }

  return { element, refresh };
}

export function markScreen(signal) {
  const { element, refresh } = marker(signal);
  refresh();
  return element;
}
