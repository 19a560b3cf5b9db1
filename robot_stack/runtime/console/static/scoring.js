// Blind scoring: a clip of the approach, the instruction, the decoy and the rubric.

import { get, post, undoButton } from "./api.js";
import { button, count, empty, fill, h, isTyping, warning, humanize } from "./dom.js";
import { player } from "./player.js";

/** What has been typed after one more key. A digit replaces the answer, unless it follows a decimal point. */
function typedAfter(typed, key) {
  if (key === "Backspace") return "";
  if (".,".includes(key)) return `${parseInt(typed) || 0}.`;
  return key !== "n" && typed.includes(".") ? typed + key : key;
}

const answerOf = (typed) => ({ "": "", n: "n", 5: "0.5" })[typed] ?? String(Number(typed));

export function scoreScreen(signal) {
  const [body, progress, last] = [h("div"), h("span.note"), h("span")];
  const name = h("input", { value: localStorage.rater ?? "", placeholder: "Your name", maxlength: 200, onchange: load });
  let [queue, controller] = [null, null];

  async function load() {
    controller?.abort();
    [localStorage.rater, queue] = [name.value, null];
    fill(progress);
    fill(last);
    if (!name.value.trim()) return fill(body, empty("Who is scoring?", "Give your name above. You are told neither the policy nor the outcome."));
    name.blur();
    try {
      queue = await get("scoring", { rater: name.value });
      if (!signal.aborted) show();
    } catch (error) {
      fill(body, warning(error.message));
    }
  }

  function show() {
    controller?.abort();
    const { signal: left } = (controller = new AbortController());
    const [trial] = queue.due;
    fill(progress, `${queue.scored} scored, ${queue.due.length} to go`);
    fill(last, queue.last && undoButton(queue.last.change, queue.last.what, load));
    if (!trial) {
      return fill(body, queue.scored ? empty("✓ All scored", `${queue.rater} has scored ${count(queue.scored, "trial")}. robot-stack report gives the results.`) : empty("Nothing to score", "OOD trials appear here after robot-stack evaluate."));
    }
    const [path, video, hint] = [`scoring/${trial.code}`, h("div"), h("p.hint", { role: "status" })];
    const choices = new Map(queue.rubric.map(([given, meaning]) =>
      [given, h("button.choice", { onclick: () => { type(given); save(); } }, h("strong", given), h("span", meaning))]));
    let [typed, isWatched, isSaving] = ["", false, false];

    // Keys only choose an answer, and Enter saves it, as the 0 of 0.5 is an answer too.
    function type(text) {
      typed = text;
      choices.forEach((element, given) => element.setAttribute("aria-pressed", given === answerOf(typed)));
      const isValid = choices.has(answerOf(typed));
      if (typed && !isValid) fill(hint, h("span.warning", `⚠ ${typed} is not a score. Backspace clears it.`));
      else if (!isWatched) fill(hint, "Watch the clip to its end before you save a score.");
      else fill(hint, isValid ? `Press Enter to save ${answerOf(typed)}.` : "Click a score, or type it and press Enter.");
    }

    async function save() {
      if (!isWatched || isSaving || !choices.has(answerOf(typed))) return;
      isSaving = true;
      const done = await post(path, { rater: queue.rater, answer: answerOf(typed) });
      if (left.aborted) return;
      if (!done) return load();
      queue = { ...queue, last: done, scored: queue.scored + 1, due: queue.due.slice(1) };
      show();
    }

    const skip = () => { queue.due.push(queue.due.shift()); show(); };
    const watched = () => { isWatched = true; type(typed); };
    get(path).then((found) => left.aborted || fill(video, player(path, found, left, watched)), (error) => fill(video, warning(error.message)));
    addEventListener("keydown", (event) => {
      if (event.repeat || isTyping(event)) return;
      if (/^([\d.,n]|Backspace)$/.test(event.key)) type(typedAfter(typed, event.key));
      else if (event.key === "Enter" && !event.target.matches("a, button")) save();
      else if (event.key === "s") skip();
    }, { signal: left });

    type("");
    fill(body, h(".columns", video, h(".rubric",
      h("p.note", "Instruction"), h("h1", trial.instruction),
      trial.decoy && h("p", "The decoy is the ", h("strong", humanize(trial.decoy)), "."),
      [...choices.values()], hint, button("Skip", "s", skip),
      h("p.note", "Each clip shows only the approach, and is slowed or sped up to the same length."))));
  }

  signal.addEventListener("abort", () => controller?.abort());
  load();
  return h("div", h(".toolbar", h(".row", h("label", "Rater ", name), progress), last), body);
}
