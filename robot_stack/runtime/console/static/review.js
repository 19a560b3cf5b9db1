// The Review screen: each cell's episodes as thumbnails, with the worst first.

import { address, get, post, undoButton } from "./api.js";
import { button, chips, count, empty, fill, h, isTyping, toast, warning } from "./dom.js";
import { editor, qualityLabel, episodePanel } from "./episode.js";

const FIRST_EPISODES = 8;
const MORE_EPISODES = 48;
const MORE_CELLS = 24;

const isFlawed = (episode) => episode.status === "kept" && (episode.flaws.length > 0 || episode.outcome === "failure");
const FILTERS = { All: () => true, Flawed: isFlawed, "Not counted": (episode) => episode.status !== "kept" };

export function reviewScreen(signal) {
  const [toolbar, selection, cells, panel] = [h(".toolbar"), h(".docked"), h(".cells", h("p.note", "Reading the study…")), h("aside.panel")];
  const [chosen, shown] = [new Set(), new Map()];
  let [study, episodes, filter, cellLimit, openId, closing] = [null, new Map(), "All", MORE_CELLS, null, null];

  async function load() {
    try {
      study = await get("episodes");
    } catch (error) {
      return fill(cells, warning(error.message));
    }
    if (signal.aborted) return;
    episodes = new Map(study.cells.flatMap(({ tags, episodes: each }) => each.map((episode) => [episode.id, { ...episode, tags }])));
    chosen.clear();
    open(episodes.has(openId) ? openId : null);
    draw();
  }

  async function change(path, body, verb) {
    const done = await post(path, body);
    if (done) toast(done.changed ? `${verb} ${count(done.changed, "episode")}.` : "There was nothing to change.");
    if (done) await load();
  }

  function open(id) {
    closing?.abort();
    [openId, closing] = [id, new AbortController()];
    const order = [...episodes.values()].filter((episode) => episode.id === id || FILTERS[filter](episode)).map((episode) => episode.id);
    const neighbour = (step) => order[order.indexOf(id) + step] && (() => open(order[order.indexOf(id) + step]));
    const moves = { back: neighbour(-1), next: neighbour(1), close: () => open(null) };
    fill(panel, id && episodePanel(episodes.get(id), study.values, change, moves, closing.signal));
    cells.querySelectorAll(".episode").forEach((each) => each.classList.toggle("open", each.dataset.id === id));
  }

  function drawSelection() {
    const some = [...chosen].map((id) => episodes.get(id));
    const clear = button("Select none", null, () => { chosen.clear(); draw(); });
    fill(selection, some.length > 0 && h(".card.selection", h(".row", h("strong", `${some.length} selected`), clear), editor(some, study.values, change)));
  }

  function card(episode) {
    const onchange = (event) => { event.target.checked ? chosen.add(episode.id) : chosen.delete(episode.id); drawSelection(); };
    const thumbnails = address(`episodes/${encodeURIComponent(episode.id)}/thumbnails`, { camera: episode.camera });
    return h(`article.episode.${episode.status}.${episode.id === openId ? "open" : ""}`, { "data-id": episode.id },
      h("button.thumbnails", { onclick: () => open(episode.id), "aria-label": `Play ${episode.name}` },
        episode.camera ? h("img", { loading: "lazy", src: thumbnails, alt: "No image" }) : "No images"),
      h("label", h("input", { type: "checkbox", checked: chosen.has(episode.id), onchange }), h("span", episode.name), h("span.note", episode.durationS != null && `${episode.durationS.toFixed(1)} s`)),
      qualityLabel(episode));
  }

  function cellSection({ tags, episodes: all }) {
    const [key, some] = [JSON.stringify(tags), all.filter(FILTERS[filter])];
    const limit = shown.get(key) ?? FIRST_EPISODES;
    const [kept, flawed] = [all.filter((episode) => episode.status === "kept").length, all.filter(isFlawed).length];
    const summary = [`${kept} kept`, flawed && `⚠ ${flawed} of them flawed`, all.length - kept && `${all.length - kept} not counted`];
    const more = () => { shown.set(key, limit + MORE_EPISODES); draw(); };
    return h("section.cell",
      h(".row", chips(tags), h("span.note", summary.filter(Boolean).join(" · "))),
      h(".episodes", some.slice(0, limit).map(card)),
      some.length > limit && button(`Show more of ${some.length}`, null, more));
  }

  function draw() {
    const all = [...episodes.values()];
    const tab = ([name, test]) =>
      h("button", { "aria-pressed": String(name === filter), onclick: () => { filter = name; draw(); } }, `${name} ${all.filter(test).length}`);
    fill(toolbar, all.length > 0 && [h(".row", Object.entries(FILTERS).map(tab), h("span.note", "The worst of each cell come first.")),
      study.undo && undoButton(study.undo.id, `the ${study.undo.action} of ${count(study.undo.count, "episode")}`, load)]);
    const some = study.cells.filter((each) => each.episodes.some(FILTERS[filter]));
    fill(cells, study.problems.map(warning), some.slice(0, cellLimit).map(cellSection),
      some.length > cellLimit && button(`Show more of ${some.length} cells`, null, () => { cellLimit += MORE_CELLS; draw(); }),
      !some.length && (all.length ? empty("None of these", "Choose All to see the other episodes.") : empty("No demos yet", "Record some with robot-stack collect, or bring yours with robot-stack import.")));
    drawSelection();
  }

  addEventListener("keydown", (event) => event.key === "Escape" && !isTyping(event) && study && open(null), { signal });
  signal.addEventListener("abort", () => closing?.abort());
  load();
  return h(".review", h("div", toolbar, cells, selection), panel);
}
