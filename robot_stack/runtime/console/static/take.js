// One take in full, and the form that retags, rejects or restores takes.

import { get } from "./api.js";
import { button, fill, h, isTyping, warning, words } from "./dom.js";
import { player } from "./player.js";

export function standing({ status, reason, flaws, outcome }) {
  if (status !== "kept") return h("p.note", status === "rejected" ? "✕ Rejected" : "✕ Set aside", reason && `: ${reason}`);
  const doubts = outcome === "failure" ? ["the task was not done", ...flaws] : flaws;
  return doubts.length ? warning(doubts.join("; ")) : h("p.good", "✓ No flaw");
}

/** Only a field that was changed is sent, so each take keeps its other tags. */
export function editor(takes, values, change) {
  const shared = (read) => (takes.every((take) => read(take) === read(takes[0])) ? read(takes[0]) ?? "" : "");
  const idsOf = (test) => takes.filter(test).map((take) => take.id);
  const [kept, others, taggable] = [(take) => take.status === "kept", (take) => take.status !== "kept", (take) => take.status !== "set_aside"].map(idsOf);

  const fields = Object.entries(values).map(([name, known]) => {
    const before = shared((take) => take.tags[name]);
    const option = (value) => h("option", { value, selected: value === before }, value ? words(value) : "as they are");
    return { name, before, input: h("select", [...new Set([before, ...known])].map(option)) };
  });
  const instruction = h("input", { value: shared((take) => take.instruction), placeholder: "as they are", maxlength: 1000 });
  const reason = h("input", { placeholder: "Why? This is optional.", maxlength: 1000, "aria-label": "Reason" });

  function retag() {
    const tags = Object.fromEntries(fields.filter((each) => each.input.value !== each.before).map((each) => [each.name, each.input.value]));
    const isReworded = instruction.value !== instruction.defaultValue;
    change("retag", { ids: taggable, tags, instruction: isReworded ? instruction.value : null }, "Retagged");
  }

  return h(".editor",
    taggable.length > 0 && h(".row",
      fields.map(({ name, input }) => h("label", h("small", words(name)), input)),
      h("label.wide", h("small", "instruction"), instruction),
      button("Retag", null, retag)),
    h(".row",
      kept.length > 0 && [h("label.wide", reason), button("✕ Reject", null, () => change("reject", { ids: kept, reason: reason.value }, "Rejected"), "danger")],
      others.length > 0 && button("Restore", null, () => change("restore", { ids: others }, "Restored"))));
}

export function takePanel(take, values, change, moves, signal) {
  const film = h("div", h("p.note", "Reading the take…"));
  get(`episodes/${encodeURIComponent(take.id)}`).then(
    (found) => signal.aborted || fill(film, player(take.id, found, signal), h("p.note", `${found.figures}. Operator: ${found.operator}.`)),
    (error) => fill(film, warning(error.message)),
  );
  addEventListener("keydown", (event) => isTyping(event) || { j: moves.back, l: moves.next }[event.key]?.(), { signal });
  return [
    h(".toolbar", h("h2", take.name), h(".row", moves.back && button("‹", "j", moves.back), moves.next && button("›", "l", moves.next), button("Close", null, moves.close))),
    standing(take),
    editor([take], values, change),
    film,
  ];
}
