// The detail panel of one episode, and the form that retags, rejects or restores episodes.

import { get } from "./api.js";
import { button, fill, h, isTyping, warning, humanize } from "./dom.js";
import { player } from "./player.js";

const NOT_COUNTED = { rejected: "✕ Rejected", set_aside: "✕ Set aside", undone: "✕ Not counted" };

export function qualityLabel({ status, reason, flaws, outcome }) {
  const problems = outcome === "failure" ? ["the task was not done", ...flaws] : flaws;
  if (status === "kept") return problems.length ? warning(problems.join("; ")) : h("p.good", "✓ No flaw");
  const notes = [...new Set([reason, ...problems])].filter(Boolean).join("; ");
  return h("p.note", NOT_COUNTED[status], notes && `: ${notes}`);
}

/** Only a field that was changed is sent, so each episode keeps its other tags. */
export function editor(episodes, values, change) {
  const shared = (read) => (episodes.every((episode) => read(episode) === read(episodes[0])) ? read(episodes[0]) ?? "" : "");
  const idsOf = (test) => episodes.filter(test).map((episode) => episode.id);
  const [kept, others, taggable] = [(episode) => episode.status === "kept", (episode) => episode.status !== "kept", (episode) => episode.status !== "set_aside"].map(idsOf);

  const fields = Object.entries(values).map(([name, known]) => {
    const before = shared((episode) => episode.tags[name]);
    const option = (value) => h("option", { value, selected: value === before }, value ? humanize(value) : "as they are");
    return { name, before, input: h("select", [...new Set([before, ...known])].map(option)) };
  });
  const instruction = h("input", { value: shared((episode) => episode.instruction), placeholder: "as they are", maxlength: 1000 });
  const reason = h("input", { placeholder: "Why? This is optional.", maxlength: 1000, "aria-label": "Reason" });

  function retag() {
    const tags = Object.fromEntries(fields.filter((each) => each.input.value !== each.before).map((each) => [each.name, each.input.value]));
    const isReworded = instruction.value !== instruction.defaultValue;
    change("retag", { ids: taggable, tags, instruction: isReworded ? instruction.value : null }, "Retagged");
  }

  return h(".editor",
    taggable.length > 0 && h(".row",
      fields.map(({ name, input }) => h("label", h("small", humanize(name)), input)),
      h("label.wide", h("small", "instruction"), instruction),
      button("Retag", null, retag)),
    h(".row",
      kept.length > 0 && [h("label.wide", reason), button("✕ Reject", null, () => change("reject", { ids: kept, reason: reason.value }, "Rejected"), "danger")],
      others.length > 0 && button("Restore", null, () => change("restore", { ids: others }, "Restored"))));
}

export function episodePanel(episode, values, change, moves, signal) {
  const video = h("div", h("p.note", "Reading the episode…"));
  const path = `episodes/${encodeURIComponent(episode.id)}`;
  get(path).then(
    (found) => signal.aborted || fill(video, player(path, found, signal), h("p.note", found.measurements && `${found.measurements}. `, `Operator: ${found.operator}.`)),
    (error) => fill(video, warning(error.message)),
  );
  addEventListener("keydown", (event) => isTyping(event) || { j: moves.back, l: moves.next }[event.key]?.(), { signal });
  return [
    h(".toolbar", h("h2", episode.name), h(".row", button("‹", "j", moves.back), button("›", "l", moves.next), button("Close", "Esc", moves.close))),
    qualityLabel(episode),
    editor([episode], values, change),
    video,
  ];
}
