// Contact sheets: each cell's takes, the worst first.

import { address, get, post } from "./api.js";
import { button, chips, count, empty, fill, h, isTyping, toast, warning } from "./dom.js";
import { editor, standing, takePanel } from "./take.js";

const FIRST_TAKES = 8;
const MORE_TAKES = 48;
const MORE_SHEETS = 24;

const isDoubtful = (take) => take.status === "kept" && (take.flaws.length > 0 || take.outcome === "failure");
const FILTERS = { All: () => true, Flawed: isDoubtful, "Not counted": (take) => take.status !== "kept" };

export function reviewScreen(signal) {
  const [toolbar, selection, sheets, panel] = [h(".toolbar"), h(".docked"), h(".sheets", h("p.note", "Reading the study…")), h("aside.panel")];
  const [chosen, shown] = [new Set(), new Map()];
  let [study, takes, filter, sheetLimit, openId, closing] = [null, new Map(), "All", MORE_SHEETS, null, null];

  async function load() {
    try {
      study = await get("episodes");
    } catch (error) {
      return fill(sheets, warning(error.message));
    }
    if (signal.aborted) return;
    takes = new Map(study.sheets.flatMap(({ tags, takes: each }) => each.map((take) => [take.id, { ...take, tags }])));
    chosen.clear();
    open(takes.has(openId) ? openId : null);
    draw();
  }

  async function change(path, body, deed) {
    const done = await post(path, body);
    if (done) toast(done.changed ? `${deed} ${count(done.changed, "episode")}.` : "There was nothing to change.");
    if (done || path === "undo") await load();
  }

  function open(id) {
    closing?.abort();
    [openId, closing] = [id, new AbortController()];
    const order = [...takes.values()].filter((take) => take.id === id || FILTERS[filter](take)).map((take) => take.id);
    const neighbour = (step) => order[order.indexOf(id) + step] && (() => open(order[order.indexOf(id) + step]));
    const moves = { back: neighbour(-1), next: neighbour(1), close: () => open(null) };
    fill(panel, id && takePanel(takes.get(id), study.values, change, moves, closing.signal));
    sheets.querySelectorAll(".take").forEach((each) => each.classList.toggle("open", each.dataset.id === id));
  }

  function drawSelection() {
    const some = [...chosen].map((id) => takes.get(id));
    const clear = button("Select none", null, () => { chosen.clear(); draw(); });
    fill(selection, some.length > 0 && h(".card.selection", h(".row", h("strong", `${some.length} selected`), clear), editor(some, study.values, change)));
  }

  function card(take) {
    const onchange = (event) => { event.target.checked ? chosen.add(take.id) : chosen.delete(take.id); drawSelection(); };
    const strip = address(`episodes/${encodeURIComponent(take.id)}/strip`, { camera: take.camera });
    return h(`article.take.${take.status}.${take.id === openId ? "open" : ""}`, { "data-id": take.id },
      h("button.strip", { onclick: () => open(take.id), "aria-label": `Play ${take.name}` },
        take.camera ? h("img", { loading: "lazy", src: strip, alt: "No image" }) : "No images"),
      h("label", h("input", { type: "checkbox", checked: chosen.has(take.id), onchange }), h("span", take.name), h("span.note", take.durationS != null && `${take.durationS.toFixed(1)} s`)),
      standing(take));
  }

  function sheet({ tags, takes: all }) {
    const [key, some] = [JSON.stringify(tags), all.filter(FILTERS[filter])];
    const limit = shown.get(key) ?? FIRST_TAKES;
    const [kept, doubtful] = [all.filter((take) => take.status === "kept").length, all.filter(isDoubtful).length];
    const summary = [`${kept} kept`, doubtful && `⚠ ${doubtful} of them flawed`, all.length - kept && `${all.length - kept} not counted`];
    const more = () => { shown.set(key, limit + MORE_TAKES); draw(); };
    return h("section.sheet",
      h(".row", chips(tags), h("span.note", summary.filter(Boolean).join(" · "))),
      h(".takes", some.slice(0, limit).map(card)),
      some.length > limit && button(`Show more of ${some.length}`, null, more));
  }

  const undo = () => study?.undo && change("undo", { change: study.undo.id }, `Undid the ${study.undo.deed} of`);

  function draw() {
    const all = [...takes.values()];
    const tab = ([name, test]) =>
      h("button", { "aria-pressed": String(name === filter), onclick: () => { filter = name; draw(); } }, `${name} ${all.filter(test).length}`);
    fill(toolbar, all.length > 0 && [h(".row", Object.entries(FILTERS).map(tab), h("span.note", "The worst of each cell come first.")),
      study.undo && button(`↶ Undo the ${study.undo.deed} of ${count(study.undo.count, "episode")}`, null, undo, "undo")]);
    const some = study.sheets.filter((each) => each.takes.some(FILTERS[filter]));
    fill(sheets, study.problems.map(warning), some.slice(0, sheetLimit).map(sheet),
      some.length > sheetLimit && button(`Show more of ${some.length} cells`, null, () => { sheetLimit += MORE_SHEETS; draw(); }),
      !some.length && (all.length ? empty("None of these", "Choose All to see the other takes.") : empty("No demos yet", "Record some with robot-stack collect, or bring yours with robot-stack import.")));
    drawSelection();
  }

  addEventListener("keydown", (event) => event.key === "Escape" && !isTyping(event) && study && open(null), { signal });
  signal.addEventListener("abort", () => closing?.abort());
  load();
  return h(".review", h("div", toolbar, sheets, selection), panel);
}
