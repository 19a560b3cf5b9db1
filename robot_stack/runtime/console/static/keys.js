// The keys that answer a session. They match the terminal's, and the session says which it accepts now.

import { h, isTyping, toast } from "./dom.js";
import { connection } from "./connection.js";

const LETTERS = { redo: "r", success: "y", failure: "n", home: "h", park: "p", accept_view: "v", take_over: "t", hand_back: "b" };
const LABELS = {
  start: "Start",
  keep: "Keep",
  redo: "Redo",
  success: "Success",
  failure: "Failure",
  home: "Home",
  park: "Park",
  accept_view: "Accept view",
  by_hand: "Drive it myself",
  by_script: "Let the script drive",
  take_over: "Take over",
  hand_back: "Hand back",
  end_run: "Stop the run",
};
const ACTIVITY_LABELS = { evaluate: { keep: "End", redo: "Void" }, correct: { keep: "End rollout", redo: "Discard" } };
const MEANINGS = { go: ["start", "keep"], switch: ["take_over", "hand_back"] };
const REPEAT_MS = 700;
const LATE_MS = 500;

let goPressedAt = -Infinity;
let redoAskedAt = -Infinity;

/** "go" and "switch" stand for whichever of their keys the session accepts. A "go" that bounces or repeats counts once. */
export function press(wanted) {
  const keys = connection.state.status?.prompt.keys ?? [];
  const key = keys.find((each) => (MEANINGS[wanted] ?? [wanted]).includes(each));
  if (["go", "start", "keep"].includes(wanted)) {
    const isRepeat = performance.now() - goPressedAt < REPEAT_MS;
    goPressedAt = performance.now();
    if (isRepeat) return;
  }
  if (key && !refuseIfWatching() && connection.mayCommand) connection.command({ key });
}

/** If another tab has control, says that a key does nothing here, and returns true. */
export function refuseIfWatching() {
  const isWatching = connection.isRunning && !connection.state.inControl;
  if (isWatching) toast("This tab is only watching. Press Take control to use its keys.", true);
  return isWatching;
}

export function keyButtons(keys, stage, activity, isEnabled) {
  return keys.map((key) => {
    const isGo = key === "start" || key === "keep";
    const label = key === "start" && stage !== "ready" ? "Continue" : ACTIVITY_LABELS[activity]?.[key] ?? LABELS[key];
    const shortcut = isGo ? "Enter" : LETTERS[key];
    const attributes = { disabled: !isEnabled, "data-key": key, onclick: (event) => event.detail < 2 && press(key) };
    return h(key === keys[0] && (isGo || MEANINGS.switch.includes(key)) ? "button.primary" : "button", attributes, label, shortcut && h("kbd", shortcut));
  });
}

export function listenForKeys(signal) {
  addEventListener("keydown", (event) => {
    const key = event.key === "Enter" ? "go" : Object.keys(LETTERS).find((each) => LETTERS[each] === event.key.toLowerCase());
    if (!key || event.repeat || isTyping(event) || (key === "go" && event.target.matches("a, button"))) return;
    if (performance.now() - event.timeStamp > LATE_MS) return toast("A key was ignored, because it came late. Press it again.", true);
    if (key === "redo" && connection.state.status?.prompt.by_hand) { // r is next to a jog key, so it needs two presses.
      const isSecond = event.timeStamp - redoAskedAt < REPEAT_MS;
      redoAskedAt = isSecond ? -Infinity : event.timeStamp;
      if (!isSecond) return;
    }
    press(key);
  }, { signal });
}
