// The Review screen: each cell's episodes as thumbnails, with the worst first.

import { address, get, post, undoButton } from "./api.js";
import { button, chips, count, empty, fill, h, memoized, toast, toastWarning, warning } from "./dom.js";
import { editor, qualityLabel, episodePanel } from "./episode.js";

const FIRST_EPISODES = 8;
const MORE_EPISODES = 48;
const MORE_CELLS = 24;
const POLL_MS = 1000;

const isKept = (episode) => episode.status === "kept";
const isFlawed = (episode) => episode.flaws.length > 0;
const FILTERS = { All: () => true, Flawed: isFlawed, "Task not done": (episode) => episode.outcome === "failure", "Not counted": (episode) => !isKept(episode) };

export function reviewScreen(signal) {
  const [toolbar, selection, cells, panel] = [h(".toolbar"), h(".docked"), h(".cells", h("p.note", "Reading the study…")), h("aside.panel")];
  const [chosen, shown] = [new Set(), new Map()];
  let [study, episodes, filter, cellLimit, openId, closing] = [null, new Map(), "All", MORE_CELLS, null, null];
  let [version, loads] = [null, 0];

  async function load() {
    const number = ++loads;
    const found = await get("episodes").catch((error) => error);
    if (signal.aborted || number !== loads) return;
    version = found.version;
    if (found instanceof Error) return fill(cells, warning(found.message));
    study = found;
    episodes = new Map(study.cells.flatMap(({ tags, episodes: each }) => each.map((episode) => [episode.id, { ...episode, tags }])));
    draw();
  }

  async function followStudy() {
    const found = document.hidden ? null : await get("version").catch(() => null);
    if (found && found.version !== version) await load();
    if (!signal.aborted) setTimeout(followStudy, POLL_MS);
  }

  async function change(path, body, verb) {
    const done = await post(path, body);
    if (!done) return;
    const result = done.changed ? `${verb} ${count(done.changed, "episode")}.` : "There was nothing to change.";
    if (done.heldOut) toastWarning(`${result} Training and audits leave out ${count(done.heldOut, "episode")} that ${done.heldOut > 1 ? "are" : "is"} now in a held-out cell.`);
    else toast(result);
    chosen.clear();
    await load();
  }

  const cards = () => new Map([...cells.querySelectorAll(".episode")].map((each) => [each.dataset.id, each]));

  // The panel narrows the grid, so the page scrolls to keep the episode's card where it was.
  function open(id) {
    const anchor = cards().get(id ?? openId);
    const top = anchor?.getBoundingClientRect().top;
    openId = id;
    drawPanel(episodes.get(id), study.values);
    cards().forEach((each, key) => each.classList.toggle("open", key === id));
    if (!anchor) return;
    scrollBy(0, anchor.getBoundingClientRect().top - top);
    anchor.scrollIntoView({ block: "nearest" });
  }

  function neighbour(step) {
    const order = [...episodes.values()].filter((episode) => episode.id === openId || FILTERS[filter](episode));
    return order[order.indexOf(episodes.get(openId)) + step]?.id;
  }

  // These two are redrawn only if their episodes change, so that a new episode interrupts neither a video nor typing.
  const drawPanel = memoized(panel, (episode, values) => {
    closing?.abort();
    closing = new AbortController();
    const move = (step) => () => open(neighbour(step) ?? openId);
    return episode && episodePanel(episode, values, change, { back: move(-1), next: move(1), close: () => open(null) }, closing.signal);
  });
  const drawEditor = memoized(selection, (some, values) => {
    const clear = button("Select none", null, () => { chosen.clear(); draw(); });
    return some.length > 0 && h(".card.selection", h(".row", h("strong", `${some.length} selected`), clear), editor(some, values, change));
  });
  const drawSelection = () => drawEditor([...chosen].map((id) => episodes.get(id)), study.values);

  function card(episode) {
    const onchange = (event) => { event.target.checked ? chosen.add(episode.id) : chosen.delete(episode.id); drawSelection(); };
    const thumbnails = address(`episodes/${encodeURIComponent(episode.id)}/thumbnails`, { camera: episode.camera, trim: episode.trim }); // A trim must miss the browser's cache.
    return h(`article.episode.${episode.status}.${episode.id === openId ? "open" : ""}`, { "data-id": episode.id },
      h("button.thumbnails", { onclick: () => open(episode.id), "aria-label": `Play ${episode.name}` },
        episode.camera ? h("img", { loading: "lazy", src: thumbnails, alt: "No image" }) : "No images"),
      h("label", h("input", { type: "checkbox", checked: chosen.has(episode.id), onchange }), h("span", episode.name), h("span.note", episode.durationS != null && `${episode.durationS.toFixed(1)} s`)),
      qualityLabel(episode));
  }

  function cellSection({ tags, isHeldOut, episodes: all }) {
    const [key, some] = [JSON.stringify(tags), all.filter(FILTERS[filter])];
    const limit = shown.get(key) ?? FIRST_EPISODES;
    const [kept, flawed] = [all.filter(isKept).length, all.filter(isKept).filter(isFlawed).length];
    const summary = [`${kept} kept`, flawed && `⚠ ${flawed} of them flawed`, all.length - kept && `${all.length - kept} not counted`];
    const more = () => { shown.set(key, limit + MORE_EPISODES); draw(); };
    return h("section.cell",
      h(".row", chips(tags), h("span.note", summary.filter(Boolean).join(" · ")), isHeldOut && warning("Held out, so not trained on")),
      h(".episodes", some.filter((episode, place) => place < limit || chosen.has(episode.id)).map(card)),
      some.length > limit && button(`Show more of ${some.length}`, null, more));
  }

  function latestChange({ id, action, count: number, subject, isOffered }) {
    const what = `the ${action} of ${subject ?? count(number, "episode")}`;
    return isOffered ? undoButton(id, what, load) : h("span.note", `The latest change is ${what}, which cannot be undone here.`);
  }

  function draw() {
    const all = [...episodes.values()];
    const tab = ([name, test]) =>
      h("button", { "aria-pressed": String(name === filter), onclick: () => { filter = name; draw(); } }, `${name} ${all.filter(test).length}`);
    fill(toolbar, all.length > 0 && [h(".row", Object.entries(FILTERS).map(tab), h("span.note", "The worst of each cell come first.")),
      study.undo && latestChange(study.undo)]);
    const some = study.cells.filter((each) => each.episodes.some(FILTERS[filter]));
    fill(cells, study.problems.map(warning), some.slice(0, cellLimit).map(cellSection),
      some.length > cellLimit && button(`Show more of ${some.length} cells`, null, () => { cellLimit += MORE_CELLS; draw(); }),
      !some.length && (all.length ? empty("None of these", "Choose All to see the other episodes.") : empty("No demos yet", "Record some with robot-stack collect, or bring yours with robot-stack import.")));
    const visible = cards();
    chosen.forEach((id) => visible.has(id) || chosen.delete(id));
    drawSelection();
    drawPanel(episodes.get(openId), study.values);
  }

  addEventListener("keydown", (event) => event.key === "Escape" && openId && open(null), { signal });
  signal.addEventListener("abort", () => closing?.abort());
  load().then(() => setTimeout(followStudy, POLL_MS));
  return h(".review", h("div", toolbar, cells, selection), panel);
}
