// Records the objects' real positions from clicks on a trial's first frame.

import { address, get, post, undoButton } from "./api.js";
import { positionAt, spotOutlines } from "./cameras.js";
import { button, empty, fill, h, toast, warning, humanize } from "./dom.js";

/** With `follows`, it switches to each new scene as its first trial is saved. */
export function marker(signal, { follows = false } = {}) {
  const element = h(".marker");
  const height = h("input", { type: "number", value: 2, step: 0.5, onchange: changeHeight });
  let [scenes, current, views, view] = [null, null, [], null];
  let saved = null; // The marks that count, as the server has them.
  let draft = null; // The clicks that are not saved yet, by name. It is null while the saved marks are shown.
  let isSaving = false;

  const route = (scene, name) => `trials/${encodeURIComponent(scene.id)}/${name}`;
  const names = () => view.spots.map((spot) => spot.name).sort((a, b) => (a === "plate") - (b === "plate"));
  const pixels = () => draft ?? new Map(Object.entries(saved.pixels));
  const nextName = () => draft && !isSaving && names().find((name) => !draft.has(name));
  const showError = (error) => fill(element, warning(error.message));

  async function refresh() {
    try {
      const [before, found] = [scenes, await get("scenes")];
      if (signal.aborted || JSON.stringify(before) === JSON.stringify(found)) return;
      if (draft?.size) return; // The change is found again once the clicks are saved or dropped.
      scenes = found;
      if (follows && found.length > (before?.length ?? 0)) await choose(found.length - 1);
      else await choose(found[current] ? current : Math.max(0, found.findIndex((scene) => !scene.change)));
    } catch (error) {
      showError(error);
    }
  }

  async function choose(number) {
    const scene = scenes[number];
    [views, saved] = scene ? await Promise.all([get(route(scene, "views")), get(route(scene, "marks"))]) : [[], null];
    current = number;
    showSaved();
  }

  async function reload() {
    draft = saved ? null : new Map();
    await refresh();
  }

  function showSaved() {
    view = views.find((each) => each.camera === (saved ?? view)?.camera) ?? views[0];
    if (saved) height.value = Number((100 * saved.heightM).toFixed(4));
    edit(saved ? null : new Map());
  }

  function edit(clicks, camera = view) {
    [draft, view] = [clicks, camera];
    draw();
  }

  async function save() {
    const body = { camera: view.camera, pixels: Object.fromEntries(pixels()), height_m: height.valueAsNumber / 100 };
    isSaving = true;
    draw();
    if (!(Math.abs(body.height_m) <= 1)) toast("Give the marks' height in cm, from -100 to 100.", true);
    else if (await post(route(scenes[current], "marks"), body)) await reload();
    isSaving = false;
    draft?.size ? draw() : showSaved(); // Refused clicks stay, and a refused height goes back to the saved one.
  }

  function changeHeight() {
    height.blur();
    if (!draft || (draft.size && !nextName())) setTimeout(save); // Saving redraws, which must wait for the blur to end.
  }

  function click(event) {
    if (!nextName()) return;
    const box = event.currentTarget.getBoundingClientRect();
    const pixel = (share, size) => Math.max(0, share * size - 0.5);
    draft.set(nextName(), [pixel((event.clientX - box.left) / box.width, view.width), pixel((event.clientY - box.top) / box.height, view.height)]);
    nextName() ? draw() : save();
  }

  function heading() {
    if (isSaving) return h("p.grade", "… Saving");
    if (!draft) return h("p.grade.good", "✓ Marked");
    return nextName() ? h("p.grade", `Click the middle of the ${humanize(nextName())}`) : h("p.grade.error", "✕ Not saved");
  }

  function line(name) {
    const [isMarked, offset] = [pixels().has(name), draft ? null : saved.offsetsM[name]];
    const move = () => edit(new Map([...pixels()].filter(([each]) => each !== name)));
    return h("li.row",
      h("span", isMarked ? "✓ " : "○ ", humanize(name), " ",
        offset != null && h("span.note", `${(100 * offset).toFixed(1)} cm from its planned position`),
        !draft && !isMarked && h("span.note", "is taken to be at its planned position")),
      isMarked && h("button", { onclick: move, "aria-label": `Move the ${humanize(name)}` }, "Move"));
  }

  function tools() {
    return [
      h("ul.devices", names().map(line)),
      !draft && [
        saved.cautions.map((text) => warning(humanize(text))),
        h(".scores", h("h2", "Automatic scores, before and after these marks"), h("ul", saved.scores.map((text) => h("li", "One trial: ", text)))),
      ],
      draft && saved && warning("The saved marks still count, until you save these in their place."),
      h(".row",
        draft?.size > 0 && button("Save these", null, save),
        pixels().size > 0 && button("Start again", null, () => edit(new Map())),
        draft && saved && button("Keep the saved marks", null, showSaved),
        !draft && undoButton(saved.change, "these marks", reload),
        !draft && scenes[current + 1] && button("Next scene", null, () => choose(current + 1).catch(showError), "primary")),
      h(".row", views.map((each) => h("button", { "aria-pressed": String(each === view), onclick: () => each === view || edit(new Map(), each) }, each.camera)),
        h("label", "Marks are ", height, " cm above the table")),
      h("p.note", "Without marks, a trial is scored from the planned positions. Marks apply to every trial of their scene."),
    ];
  }

  function draw() {
    if (!scenes.length) return fill(element, follows ? h("p.note", "A scene can be marked once its first trial is saved.") : empty("Nothing to mark", "Trials of a study with a scene appear here after robot-stack evaluate."));
    const option = (scene, number) =>
      h("option", { selected: number === current }, `${scene.change ? "✓" : "○"} Round ${scene.round}: ${humanize(Object.values(scene.tags).join(", "))}`);
    const onchange = (event) => { event.target.blur(); choose(event.target.selectedIndex).catch(showError); };
    const chooser = h("select", { "aria-label": "Scene", onchange }, scenes.map(option));
    if (!view) return fill(element, h("div", chooser, warning("No camera was calibrated when this trial was run, so its score uses the planned positions. Run calibrate hand-eye before further trials.")));
    const cross = ([name, [u, v]]) =>
      positionAt(h("span.cross", "✕", h("span.spot", humanize(name))), [(u + 0.5) / view.width, (v + 0.5) / view.height]);
    const frame = address(`episodes/${encodeURIComponent(scenes[current].id)}/frame`, { camera: view.camera, row: 0 });
    fill(element,
      h(".image", { onclick: click }, h("img", { src: frame, width: view.width, height: view.height, alt: "The trial's first frame", draggable: "false" }),
        h(".overlay", spotOutlines(view.spots), [...pixels()].map(cross))),
      h(".tools", { inert: isSaving }, chooser, heading(), tools()));
  }

  return { element, refresh };
}

export function markScreen(signal) {
  const { element, refresh } = marker(signal);
  refresh();
  return element;
}
