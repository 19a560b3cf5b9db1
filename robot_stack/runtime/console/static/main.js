// The frame around every screen: which one is shown, the alarms, and the hold button.

import { get } from "./api.js";
import { auditScreen } from "./audit.js";
import { button, fill, h, sentence, slot } from "./dom.js";
import { link } from "./link.js";
import { liveScreen } from "./live.js";
import { markScreen } from "./marking.js";
import { reviewScreen } from "./review.js";
import { scoreScreen } from "./scoring.js";
import { onPadHold } from "./teleop.js";

const SCREENS = { live: liveScreen, review: reviewScreen, audit: auditScreen, mark: markScreen, score: scoreScreen };
const ROBOTS = { piper: "Real arm", "piper-emulated": "Emulated arm", "piper-twin": "Twin" };

const holdButton = document.getElementById("hold");
let shown = null;
let run;
let leaving = new AbortController();

const drawNavigation = slot(document.querySelector("nav"), (current, activity) =>
  Object.keys(SCREENS)
    .filter((name) => name !== "live" || activity)
    .map((name) => {
      const label = sentence(name === "live" ? activity : name).slice(0, -1);
      return h("a", { href: `#${name}`, "aria-current": name === current && "page" }, label);
    }),
);

const drawBadges = slot(document.getElementById("badges"), (robot, isOnlyWatching, isRunning) => [
  isRunning && h("a.badge.running", { href: "#live" }, "● A take is running"),
  isOnlyWatching && [h("span.badge.watching", "Watching only"), button("Take control", null, () => link.claim())],
  robot && h(robot === "piper" ? "span.badge.real" : "span.badge", ROBOTS[robot]),
]);

const drawAlarms = slot(document.getElementById("alarm"), (alarms) => alarms.map((text) => h("p", "⚠ ", text)));

function alarms({ status, setup }) {
  if (link.health === "closed" && status?.session.stage === "done") {
    return shown === "live" ? [] : ["The run is over. To go on here, run: robot-stack console DIR"];
  }
  if (link.health === "closed") {
    return [`The console's command has ended or cannot be reached${status ? ", so Hold does nothing" : ""}. Trying again…`];
  }
  if (link.health === "silent") return ["The run does not answer, so this image is old. Look at its terminal."];
  return [status?.fault && sentence(`The arm stopped because ${status.fault}`), setup?.warning].filter(Boolean);
}

function update() {
  const { state } = link;
  if (link.health === "starting") return;
  const asked = location.hash.slice(1);
  const isOnOffer = Object.hasOwn(SCREENS, asked) && (asked !== "live" || state.run);
  const name = isOnOffer ? asked : state.run ? "live" : "review";
  if (name !== shown || state.run !== run) {
    leaving.abort();
    [shown, run, leaving] = [name, state.run, new AbortController()];
    fill(document.querySelector("main"), SCREENS[name](leaving.signal));
    get("coverage").then(({ name: study }) => {
      fill(document.getElementById("study"), study);
      document.title = `${study} · robot-stack`;
    }, () => {});
  }
  const isOpen = link.health !== "closed";
  drawNavigation(name, state.run && (state.status?.session.activity ?? "run"));
  drawBadges(state.setup?.robot, isOpen && state.run && !state.inControl, isOpen && name !== "live" && state.status?.prompt.stage === "running");
  drawAlarms(alarms(state));
  holdButton.hidden = !state.run;
  holdButton.disabled = !isOpen;
  holdButton.lastChild.hidden = !hasHoldKeys();
}

// A hold ends an automatic run, which a stray key should not.
const hasHoldKeys = () => Boolean(link.state.run) && !link.state.setup?.is_automatic;
const takesSpaces = (element) => element.matches("input") && element.type === "text";
const isHoldKey = (event) => hasHoldKeys() && (event.key === "Escape" || (event.key === " " && !takesSpaces(event.target)));
const hold = () => link.command({ key: "stop" });

holdButton.addEventListener("pointerdown", (event) => {
  event.preventDefault(); // With the focus, it would take the pedal's Enter for its own.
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
// What was clicked gives up the focus. A pedal's Enter would otherwise click it again.
addEventListener("click", (event) => event.detail && event.target.closest("a, button, [type=checkbox]")?.blur());
addEventListener("hashchange", update);
link.addEventListener("state", update);
