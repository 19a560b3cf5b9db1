// The screen of a running collection or evaluation.

import { get } from "./api.js";
import { cameraViews } from "./cameras.js";
import { coverageGrid, nmiGauge } from "./coverage.js";
import { chips, empty, fill, h, sentence, slot, warning } from "./dom.js";
import { keyButtons, listenForKeys } from "./keys.js";
import { link } from "./link.js";
import { marker } from "./marking.js";
import { speechSwitch } from "./speech.js";
import { tableMap } from "./table.js";
import { listenForTeleop, teleopHelp } from "./teleop.js";

const STAGES = {
  preparing: "… Getting ready",
  ready: "▶ Ready",
  running: "● Recording",
  deciding: "◆ Keep it or redo it?",
  saving: "… Saving",
  done: "✓ Done",
};
const TRIAL_STAGES = { ...STAGES, running: "● Running", deciding: "◆ Did it succeed?" };
const GRADES = { good: "✓ Kept", flawed: "⚠ Flawed", not_kept: "✕ Not kept" };
const REFRESH_MS = 5000;

function timeLeft(seconds) {
  const minutes = Math.ceil(seconds / 60);
  if (!seconds) return "";
  return ` · about ${minutes < 90 ? `${minutes} min` : `${(minutes / 60).toFixed(1)} h`} left`;
}

function headline({ session, prompt, fault, remaining_s }) {
  const isTrial = session.activity === "evaluate";
  const title = fault && prompt.stage === "preparing" ? "■ Stopped" : (isTrial ? TRIAL_STAGES : STAGES)[prompt.stage];
  const progress =
    session.stage === "done"
      ? `${session.done} of ${session.total} are recorded`
      : `${isTrial ? "Trial" : "Demo"} ${session.done + (isTrial || session.stage !== "deciding")} of ${session.total}`;
  return [title + (prompt.stage === "running" ? ` ${session.length_s.toFixed(1)} s` : ""), progress + timeLeft(remaining_s)];
}

function setUp({ stage, instruction, tags, changes, code, is_repeat }) {
  if (stage === "done") return h("p.next", "To look through the study, run: ", h("code", "robot-stack console DIR"));
  return [
    h("h1", instruction),
    h(".row", code && h("span.chip.code", h("small", is_repeat ? "same scene again, for" : "for"), code), chips(tags, changes)),
  ];
}

function lastEpisode(result, activity) {
  return [
    h("h2", activity === "collect" ? "Last demo" : "Last trial"),
    result
      ? [h(`p.grade.${result.grade}`, GRADES[result.grade]), h("p", sentence(result.text)), h("p.note", result.figures)]
      : h("p.note", "None yet in this run."),
  ];
}

function stopping(standing) {
  if (!standing) return [h("h2", "When to stop"), h("p.note", "With one policy there is nothing to compare. Run every trial.")];
  const [kind, title] = standing.may_stop ? ["good", "✓ Safe to stop"] : ["flawed", "… Not safe to stop yet"];
  return [h("h2", "When to stop"), h(`p.grade.${kind}`, title), h("p", standing.text)];
}

function devices(health, disk) {
  const parts = disk ? [...health, { part: "Disk", text: `${(disk.freeMb / 1000).toFixed(1)} GB free`, ok: disk.freeMb > 2 * disk.leastFreeMb }] : health;
  const line = ({ part, text, ok }) => h(ok ? "li" : "li.error", h("span", ok ? "✓ " : "✕ ", part), h("span", text));
  return [h("h2", "Devices"), h("ul.devices", parts.map(line))];
}

function running({ setup, status }, signal) {
  const isTrial = status.session.activity === "evaluate";
  const [title, buttons, question, task, map, result, standing, health, messages] = [
    ".title", ".actions", ".question", "section.task", "figure.map", "section.card.result", "section.card.standing", "section.card", "ul.messages",
  ].map((selector) => h(selector));
  const banner = h("section.banner", title, question, buttons);
  const cameras = cameraViews(setup.cameras, setup.robot === "piper", signal);
  const marking = isTrial && marker(signal, { follows: true });

  const drawTitle = slot(title, (stage, progress) => [h("strong", stage), h("span", progress)]);
  const drawButtons = slot(buttons, keyButtons);
  const drawQuestion = slot(question, (asked, problem, isDriven) => [
    problem && warning(problem), asked && h("p", asked), isDriven && teleopHelp(),
  ]);
  const drawTask = slot(task, setUp);
  const drawMap = slot(map, tableMap);
  const drawResult = slot(result, lastEpisode);
  const drawStanding = slot(standing, isTrial ? stopping : (found) => found && [h("h2", "Coverage"), h(".row", coverageGrid(found), nmiGauge(found))]);
  const drawHealth = slot(health, devices);
  const drawMessages = slot(messages, (lines) => lines.map((line) => h("li", line)).reverse());

  let study, counted, askedAt, isAsking;
  async function refresh(session, stage) {
    const isDue = counted !== `${session.done}/${session.total}` || (stage !== "running" && performance.now() - askedAt > REFRESH_MS);
    if (isAsking || !isDue || link.health !== "live") return;
    [counted, askedAt, isAsking] = [`${session.done}/${session.total}`, performance.now(), true];
    [study] = await Promise.all([get("coverage").catch(() => study), marking && marking.refresh()]);
    isAsking = false;
  }

  function update() {
    const { status: now, spots } = link.state;
    const { session, prompt } = now;
    refresh(session, prompt.stage);
    banner.dataset.stage = link.health === "live" || prompt.stage === "done" ? prompt.stage : "stale";
    drawTitle(...(banner.dataset.stage === "stale" ? ["✕ Not connected", "What is shown is old"] : headline(now)));
    drawButtons(prompt.keys, prompt.stage, isTrial, link.mayCommand);
    drawQuestion(prompt.question, prompt.problem, prompt.by_hand && ["ready", "running"].includes(prompt.stage));
    drawTask({ ...session, stage: session.stage === "done" && "done", length_s: 0 });
    drawMap(session.scene);
    drawResult(session.result, session.activity);
    drawStanding(isTrial ? session.stopping : study);
    drawHealth(now.health, study && { freeMb: Math.round(study.freeMb / 100) * 100, leastFreeMb: study.leastFreeMb });
    drawMessages(now.messages);
    cameras.update(session, spots, ["ready", "preparing"].includes(prompt.stage), now.health.slice(1));
  }

  link.addEventListener("state", () => link.state.status && update(), { signal });
  update();
  return [
    banner,
    h(".heading", task, h(".switches", speechSwitch(signal), cameras.ghostSwitch)),
    h("section.views", cameras.elements, map),
    h(".cards", result, standing, health),
    marking && h("section.card", h("h2", "Where the objects stood"), marking.element),
    messages,
  ];
}

export function liveScreen(signal) {
  const screen = h(".live", empty("The rig is starting", "Its cameras appear here once every device has answered."));
  link.isWatching = true;
  signal.addEventListener("abort", () => (link.isWatching = false));
  listenForKeys(signal);
  listenForTeleop(signal);
  let hasBegun = false;
  function begin() {
    if (hasBegun || !link.state.status) return;
    hasBegun = true;
    fill(screen, running(link.state, signal));
  }
  link.addEventListener("state", begin, { signal });
  begin();
  return screen;
}
