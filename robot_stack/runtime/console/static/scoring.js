// Blind scoring: a video, the instruction, the decoy and the rubric.

import { get, post } from "./api.js";
import { button, count, empty, fill, h, isTyping, toast, warning, humanize } from "./dom.js";
import { player } from "./player.js";

const KEYS = { 0: "0", 0.5: "5", 1: "1", n: "n" };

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
    if (!trial) {
      return fill(body, queue.scored ? empty("✓ All scored", `${queue.rater} has scored ${count(queue.scored, "trial")}. robot-stack report gives the results.`) : empty("Nothing to score", "OOD trials appear here after robot-stack evaluate."));
    }
    const video = h("div");
    let isOpen = false; // Stays false until the video has loaded, so that a key pressed twice scores one trial.

    async function answer(given) {
      if (!isOpen) return;
      isOpen = false;
      const done = await post(`trials/${encodeURIComponent(trial.id)}/score`, { rater: queue.rater, answer: given });
      if (left.aborted) return;
      if (!done) return load();
      queue.due.shift();
      queue.scored += 1;
      fill(last, button(`↶ Undo the last score, ${given}`, null, async () => (await post("undo", done)) && (toast("Undid the score."), load()), "undo"));
      show();
    }

    const skip = () => { queue.due.push(queue.due.shift()); show(); };
    get(`episodes/${encodeURIComponent(trial.id)}`).then((found) => {
      if (left.aborted) return;
      fill(video, player(trial.id, found, left));
      setTimeout(() => (isOpen = video.dataset.open = true), 400);
    }, (error) => fill(video, warning(error.message)));
    addEventListener("keydown", (event) => {
      if (event.repeat || isTyping(event)) return;
      const given = Object.keys(KEYS).find((each) => KEYS[each] === event.key);
      if (given) answer(given);
      else if (event.key === "s") skip();
    }, { signal: left });

    const choice = ([given, meaning]) => h("button.choice", { onclick: () => answer(given) }, h("strong", given), h("span", meaning), h("kbd", KEYS[given]));
    fill(body, h(".columns", video, h(".rubric",
      h("p.note", "Instruction"), h("h1", trial.instruction),
      trial.decoy && h("p", "The decoy is the ", h("strong", humanize(trial.decoy)), "."),
      queue.rubric.map(choice), button("Skip", "s", skip))));
  }

  signal.addEventListener("abort", () => controller?.abort());
  load();
  return h("div", h(".toolbar", h(".row", h("label", "Rater ", name), progress), last), body);
}
