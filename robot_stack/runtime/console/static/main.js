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

const drawNavigation = memoized(document.querySelector("nav"), (current, activity) =>
  Object.keys(SCREENS)
    .filter((name) => name !== "live" || activity)
    .map((name) => {
      const label = sentence(name === "live" ? activity : name).slice(0, -1);
      return h("a", { href: `#${name}`, "aria-current": name === current && "page" }, label);
    }),
);

const drawBadges = memoized(document.getElementById("badges"), (robot, isOnlyWatching, isRunning) => [
  isRunning && h("a.badge.running", { href: "#live" }, "● An episode is running"),
  isOnlyWatching && [h("span.badge.watching", "Watching only"), button("Take control", null, () => connection.claim())],
  robot && h(robot === "piper" ? "span.badge.real" : "span.badge", ROBOTS[robot]),
]);

const drawAlarms = memoized(document.getElementById("alarm"), (alarms) => alarms.map((text) => h("p", "⚠ ", text)));

function alarms({ status, setup }) {
  if (connection.health === "closed" && status?.session.stage === "done") {
    return shown === "live" ? [] : ["The run is over. To keep using the console, run: robot-stack console DIR"];
  }
  if (connection.health === "closed") {
    return [`The console's command has ended or cannot be reached${status ? ", so Hold does nothing" : ""}. Trying again…`];
  }
  if (connection.health === "silent") return ["The run does not answer, so this page is out of date. Look at its terminal."];
  return [status?.fault && sentence(`The arm stopped because ${status.fault}`), setup?.warning].filter(Boolean);
}

function update() {
  const { state } = connection;
  if (connection.health === "starting") return;
  const asked = location.hash.slice(1);
  const isAvailable = Object.hasOwn(SCREENS, asked) && (asked !== "live" || state.run);
  const name = isAvailable ? asked : state.run ? "live" : "review";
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
  drawNavigation(name, state.run && (state.status?.session.activity ?? "run"));
  drawBadges(state.setup?.robot, isOpen && state.run && !state.inControl, isOpen && name !== "live" && MOVING.includes(state.status?.prompt.stage));
  drawAlarms(alarms(state));
  holdButton.hidden = !state.run;
  holdButton.disabled = !isOpen;
  holdButton.lastChild.hidden = !hasHoldKeys();
}

// A hold ends an automatic run, so the hold keys are off there to prevent accidents.
const hasHoldKeys = () => Boolean(connection.state.run) && !connection.state.setup?.is_automatic;
const isTextField = (element) => element.matches("input") && element.type === "text";
const isHoldKey = (event) => hasHoldKeys() && (event.key === "Escape" || (event.key === " " && !isTextField(event.target)));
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
