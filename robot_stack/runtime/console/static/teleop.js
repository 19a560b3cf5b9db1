// Drives the arm from keys and sticks. It sends small pushes, so the arm stops when this page does.

import { h, isTyping } from "./dom.js";
import { press } from "./keys.js";
import { link } from "./link.js";

const HELP = {
  "w s": "ahead, back",
  "a d": "left, right",
  "e q": "up, down",
  "u o": "roll",
  "i k": "pitch",
  "j l": "yaw",
  g: "grip",
  Shift: "slow",
  "r r": "redo",
  LB: "held, for a gamepad",
};

export const teleopHelp = () =>
  h("p.note", Object.entries(HELP).map(([keys, effect]) => h("span", keys.split(" ").map((key) => h("kbd", key)), effect)));

// For each part of a twist, the key that adds to it and the one that takes away.
const PAIRS = ["ws", "ad", "eq", "ou", "ki", "jl"];
const PERIOD_MS = 30;
const LONGEST_MS = 100;
const SLOW = 0.25;
const DEAD_ZONE = 0.15;
// Of the browsers' standard gamepad.
const [A, B, LB, BACK, START, UP, DOWN, LEFT, RIGHT] = [0, 1, 4, 8, 9, 12, 13, 14, 15];

const deflection = (axis) => (Math.sign(axis) * Math.max(0, Math.abs(axis) - DEAD_ZONE)) / (1 - DEAD_ZONE);

const gamepad = () => [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");

/** On every screen, and whoever drives the arm. */
export function onPadHold(hold) {
  let wasPressed = false;
  setInterval(() => {
    const isPressed = Boolean(gamepad()?.buttons[B]?.pressed);
    if (isPressed && !wasPressed) hold();
    wasPressed = isPressed;
  }, PERIOD_MS);
}

export function listenForTeleop(signal) {
  const held = new Map();
  let [isSlow, grips, hasFocus, sentAt] = [false, false, true, performance.now()];
  // After a loss of focus, a button counts only once it has been seen released.
  let [padBefore, isPadArmed] = [null, false];

  const isByHand = () => hasFocus && document.hasFocus() && link.mayCommand && link.state.status.prompt.by_hand;
  const isDriving = () => isByHand() && link.state.status.prompt.stage === "running";

  function letGo() {
    held.clear();
    [grips, padBefore, isPadArmed] = [false, null, false];
    link.command({ let_go: true });
  }

  function readPad() {
    const pad = gamepad();
    if (!pad || !isByHand()) return [];
    const now = pad.buttons.map((each) => each.pressed);
    const isNew = (number) => now[number] && padBefore && !padBefore[number];
    if (isNew(START)) press("go");
    if (isNew(BACK)) press("redo");
    if (isNew(A) && isPadArmed && now[LB]) grips = !grips;
    padBefore = now;
    isPadArmed ||= !now[LB];
    if (!(isPadArmed && now[LB])) return [];
    const [leftX, leftY, rightX, rightY] = pad.axes.map(deflection);
    return [-leftY, -leftX, -rightY, now[LEFT] - now[RIGHT], now[UP] - now[DOWN], -rightX];
  }

  function push() {
    const seconds = Math.min(performance.now() - sentAt, LONGEST_MS) / 1000;
    sentAt = performance.now();
    const [sticks, keys] = [readPad(), [...held.values()]];
    if (isDriving()) {
      const byKeys = PAIRS.map(([more, less]) => (keys.includes(more) - keys.includes(less)) * (isSlow ? SLOW : 1));
      const push_s = byKeys.map((share, part) => Math.max(-1, Math.min(1, share + (sticks[part] ?? 0))) * seconds);
      link.command({ push_s, grip: grips });
    } else {
      held.clear();
    }
    grips = false;
  }

  function onKey(event) {
    const key = event.key.toLowerCase();
    if (event.repeat) return;
    push(); // Up to this instant, so that a short tap is a small step.
    isSlow = event.shiftKey;
    if (!isDriving()) return;
    if (isTyping(event) || key === "meta") held.clear(); // Some systems send no keyup under a modifier.
    else if (event.type === "keyup") held.delete(event.code);
    else if (key === "g") grips = true;
    else held.set(event.code, key);
  }

  const timer = setInterval(push, PERIOD_MS);
  addEventListener("keydown", onKey, { signal });
  addEventListener("keyup", onKey, { signal });
  addEventListener("focus", () => (hasFocus = true), { signal });
  addEventListener("blur", () => { hasFocus = false; letGo(); }, { signal });
  for (const name of ["pagehide", "visibilitychange", "contextmenu"]) addEventListener(name, letGo, { signal });
  signal.addEventListener("abort", () => { clearInterval(timer); letGo(); });
}
