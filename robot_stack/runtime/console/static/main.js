// The frame around every screen: which one is shown, the alarms, and the hold button.

import { get } from "./api.js";
import { auditScreen } from "./audit.js";
import { button, fill, h, sentence, memoized } from "./dom.js";
import { connection, MOVING } from "./connection.js";
import { liveScreen } from "./live.js";
import { markScreen } from "./marking.js";
import { reviewScreen } from "./review.js";
import { scoreScreen } from "./scoring.js";
import { onPadHold } from "./teleop.js";

const SCREENS = { live: liveScreen, review: reviewScreen, audit: auditScreen, mark: markScreen, score: scoreScreen };
const ROBOTS = { piper: "Real arm", "piper-emulated": "Emulated arm", "piper-twin": "Simulator" };

const holdButton = document.getElementById("hold");
let shown = null;
let run;
let controller = new AbortController();

const drawNavigation = memoized(document.querySelector("nav"), (names, current, activity) =>
  names.map((name) => {
    const label = sentence(name === "live" ? activity : name).slice(0, -1);
    return h("a", { href: `#${name}`, "aria-current": name === current && "page" }, label);
  }),
);

const drawBadges = memoized(document.getElementById("badges"), (robot, isOnlyWatching, isRunning) => [
  isRunning && h("a.badge.running", { href: "#live" }, "● An episode is running"),
  isOnlyWatching && [h("span.badge.watching", "Watching only"), button("Take control", null, () => connection.claim())],
  robot && h(robot === "piper" ? "span.badge.real" : "span.badge", ROBOTS[robot]),
]);

const drawHoldButton = memoized(holdButton, (label, key) => [label, key && h("kbd", key)]);

const drawAlarms = memoized(document.getElementById("alarm"), (alarms) => alarms.map((text) => h("p", "⚠ ", text)));

function alarms({ status, setup }) {
  if (status?.ending && !connection.isRunning) return [];
  if (connection.health === "closed") {
    return [`The console's command has ended or cannot be reached${status ? ", so this page cannot stop the arm" : ""}. Trying again…`];
  }
  if (connection.health === "silent") return ["The run does not answer, so this page is out of date. Look at its terminal."];
  return [status?.last_stop, setup?.warning].filter(Boolean);
}

/** The screens on offer. Once a run's console has gone, only the run's last status is left to show. */
function screens({ run, status }) {
  if (connection.health === "closed" && status?.ending) return ["live"];
  return Object.keys(SCREENS).filter((name) => name !== "live" || run);
}

function update() {
  const { state, isRunning } = connection;
  if (connection.health === "starting") return;
  const names = screens(state);
  const name = names.find((each) => location.hash === `#${each}`) ?? names[0];
  if (name !== shown || state.run !== run) {
    controller.abort();
    [shown, run, controller] = [name, state.run, new AbortController()];
    fill(document.querySelector("main"), SCREENS[name](controller.signal));
    get("coverage").then(({ name: study }) => {
      fill(document.getElementById("study"), study);
      document.title = `${study} · robot-stack`;
    }, () => {});
  }
  const isOpen = connection.health !== "closed";
  drawNavigation(names, name, state.status?.session.activity ?? "run");
  const isActive = isOpen && isRunning;
  drawBadges(state.setup?.robot, isActive && !state.inControl, isActive && name !== "live" && MOVING.includes(state.status?.prompt.stage));
  drawAlarms(alarms(state));
  holdButton.hidden = !isRunning;
  holdButton.disabled = !isOpen;
  drawHoldButton(state.setup?.is_automatic ? "■ Stop" : "■ Hold", hasHoldKeys() && (isTextField(document.activeElement) ? "Ctrl Space" : "Space"));
}

// A hold ends an automatic run, so the button says Stop there, and the keys are off to prevent accidents.
const hasHoldKeys = () => connection.isRunning && !connection.state.setup?.is_automatic;
const isTextField = (element) => element.matches("input") && element.type === "text";
// Space means nothing else on any screen. Escape closes panels, so it holds only on the run's screen, which has none.
const isHoldKey = ({ key, ctrlKey, target }) =>
  hasHoldKeys() && ((key === " " && (ctrlKey || !isTextField(target))) || (key === "Escape" && shown === "live"));
const hold = () => connection.command({ key: "stop" });

holdButton.addEventListener("pointerdown", (event) => {
  event.preventDefault(); // If the button had focus, the pedal's Enter would press it.
  hold();
});
onPadHold(() => hasHoldKeys() && hold());
holdButton.addEventListener("click", (event) => event.detail || hold());
addEventListener("keydown", (event) => {
  if (!isHoldKey(event)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  hold();
}, true);
addEventListener("keyup", (event) => isHoldKey(event) && event.preventDefault(), true);
// Removes focus from a clicked control, or a pedal's Enter would click it again.
addEventListener("click", (event) => event.detail && event.target.closest("a, button, [type=checkbox]")?.blur());
addEventListener("hashchange", update);
connection.addEventListener("state", update);
