// Drives the arm from keys and sticks. It sends small increments, so the arm stops when this page does.

import { h, isTyping } from "./dom.js";
import { press, refuseIfWatching } from "./keys.js";
import { connection } from "./connection.js";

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
  LB: "hold to use a gamepad",
};

export const teleopHelp = () =>
  h("p.note", Object.entries(HELP).map(([keys, effect]) => h("span", keys.split(" ").map((key) => h("kbd", key)), effect)));

// For each axis of the twist, its positive key and its negative key.
const PAIRS = ["ws", "ad", "eq", "ou", "ki", "jl"];
const PERIOD_MS = 30;
const MAX_STEP_MS = 100;
const SLOW = 0.25;
const DEAD_ZONE = 0.15;
// Button indices in the Gamepad API's standard mapping.
const [A, B, LB, RB, BACK, START, UP, DOWN, LEFT, RIGHT] = [0, 1, 4, 5, 8, 9, 12, 13, 14, 15];

const deflection = (axis) => (Math.sign(axis) * Math.max(0, Math.abs(axis) - DEAD_ZONE)) / (1 - DEAD_ZONE);

const gamepad = () => [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");

/** Calls `hold` when B is pressed, on any screen and even if another tab has control. */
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

  const isByHand = () => hasFocus && document.hasFocus() && connection.mayCommand && connection.state.status.prompt.by_hand;
  const isDriving = () => isByHand() && connection.state.status.prompt.stage === "running";

  function release() {
    held.clear();
    [grips, padBefore, isPadArmed] = [false, null, false];
    connection.command({ release: true });
  }

  function readPad() {
    const pad = gamepad();
    if (!pad || !isByHand()) return [];
    const now = pad.buttons.map((each) => each.pressed);
    const isNew = (number) => now[number] && padBefore && !padBefore[number];
    if (isNew(START)) press("go");
    if (isNew(BACK)) press("redo");
    if (isNew(RB)) press("switch");
    if (isNew(A) && isPadArmed && now[LB]) grips = !grips;
    padBefore = now;
    isPadArmed ||= !now[LB];
    if (!(isPadArmed && now[LB])) return [];
    const [leftX, leftY, rightX, rightY] = pad.axes.map(deflection);
    return [-leftY, -leftX, -rightY, now[LEFT] - now[RIGHT], now[UP] - now[DOWN], -rightX];
  }

  function push() {
    const seconds = Math.min(performance.now() - sentAt, MAX_STEP_MS) / 1000;
    sentAt = performance.now();
    const [sticks, keys] = [readPad(), [...held.values()]];
    if (isDriving()) {
      const byKeys = PAIRS.map(([more, less]) => (keys.includes(more) - keys.includes(less)) * (isSlow ? SLOW : 1));
      const push_s = byKeys.map((share, part) => Math.max(-1, Math.min(1, share + (sticks[part] ?? 0))) * seconds);
      connection.command({ push_s, grip: grips });
    } else {
      held.clear();
    }
    grips = false;
  }

  function onKey(event) {
    const key = event.key.toLowerCase();
    if (event.repeat) return;
    push(); // Sends the motion so far, so that a short tap gives a small step.
    isSlow = event.shiftKey;
    const isJogKey = key.length === 1 && `g${PAIRS.join("")}`.includes(key) && !isTyping(event);
    if (isJogKey && connection.state.status?.prompt.by_hand) refuseIfWatching();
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
  addEventListener("blur", () => { hasFocus = false; release(); }, { signal });
  for (const name of ["pagehide", "visibilitychange", "contextmenu"]) addEventListener(name, release, { signal });
  signal.addEventListener("abort", () => { clearInterval(timer); release(); });
}
