// The screen of a running collection or evaluation.

import { get } from "./api.js";
import { cameraViews } from "./cameras.js";
import { coverageGrid, nmiGauge } from "./coverage.js";
import { chips, empty, fill, h, sentence, memoized, warning, withCode } from "./dom.js";
import { keyButtons, listenForKeys } from "./keys.js";
import { connection, MOVING } from "./connection.js";
import { marker } from "./marking.js";
import { speechSwitch } from "./speech.js";
import { sceneMap } from "./scene_map.js";
import { listenForTeleop, teleopHelp } from "./teleop.js";

const STAGES = {
  preparing: "… Getting ready",
  ready: "▶ Ready",
  running: "● Recording",
  deciding: "◆ Keep it or redo it?",
  saving: "… Saving",
};
const ACTIVITIES = {
  collect: { episode: "Demo", saved: "demo", stages: STAGES },
  evaluate: { episode: "Trial", saved: "trial", stages: { ...STAGES, running: "● Running", deciding: "◆ Did it succeed?" } },
  correct: {
    episode: "Rollout",
    saved: "correction",
    stages: { ...STAGES, policy_driving: "▶ The policy drives", taking_over: "❚❚ Taking over", running: "● You drive", handing_back: "… Handing back" },
  },
};
const GRADES = { good: "✓ Kept", flawed: "⚠ Flawed", not_kept: "✕ Not kept", success: "✓ Success", failure: "✕ Failure", void: "↺ Void" };
const ENDINGS = { complete: "✓ Complete", stopped: "■ Stopped", failed: "✕ Ended by an error" };
const REFRESH_MS = 5000;

function timeLeft(seconds) {
  const minutes = Math.ceil(seconds / 60);
  if (!seconds) return "";
  return ` · about ${minutes < 90 ? `${minutes} min` : `${(minutes / 60).toFixed(1)} h`} left`;
}

function headline({ session, prompt, fault, remaining_s, ending }) {
  if (ending) return [ENDINGS[ending.kind], ending.count];
  const { episode, stages } = ACTIVITIES[session.activity];
  const title = fault && prompt.stage === "preparing" ? "■ Holding" : stages[prompt.stage] ?? STAGES.saving;
  const isNext = session.stage !== "done" && (session.activity !== "collect" || session.stage !== "deciding");
  const progress = `${episode} ${session.done + isNext} of ${session.total}`;
  return [title + (prompt.stage === "running" ? ` ${session.length_s.toFixed(1)} s` : ""), progress + timeLeft(remaining_s)];
}

function setUp({ instruction, tags, changes, code, is_repeat, set_up, success }, isSettingUp) {
  return [
    h("h1", instruction),
    h(".row", code && h("span.chip.code", h("small", is_repeat ? "same scene again, for" : "for"), code), chips(tags, isSettingUp ? changes : [])),
    set_up && h("p.set-up", { "aria-current": isSettingUp && "step" }, h("small", "Set up"), set_up),
    success && h("p.success", { "aria-current": !isSettingUp && "step" }, h("small", "Success"), success),
  ];
}

/** What a run that has ended found, and what the operator can do next. */
function conclusion({ kind, text, next_steps }, advice) {
  const finding = (kind === "complete" || advice?.state === "settled") && advice?.text;
  return [
    [finding, text].filter(Boolean).map((each) => h("p.verdict", withCode(each))),
    next_steps.map(({ purpose, command }) => h("p.next", `${purpose}:`, h("code", command))),
  ];
}

function lastEpisode(result, activity) {
  return [
    h("h2", `Last ${ACTIVITIES[activity].saved}`),
    result
      ? [h(`p.grade.${result.grade}`, GRADES[result.grade]), h("p", sentence(result.text)), h("p.note", result.figures)]
      : h("p.note", "None yet in this run."),
  ];
}

function stopping(advice) {
  if (!advice) return [h("h2", "When to stop"), h("p.note", "With one policy there is nothing to compare. Run every trial.")];
  const [kind, title] = {
    too_small: ["flawed", "… Run every trial"],
    unsettled: ["flawed", "… Not settled yet"],
    settled: ["good", "✓ Settled, so you may stop"],
    complete: ["good", "✓ Complete"],
  }[advice.state];
  return [h("h2", "When to stop"), h(`p.grade.${kind}`, title), h("p", advice.text)];
}

function devices(health, disk) {
  const parts = disk ? [...health, { part: "Disk", text: `${(disk.freeMb / 1000).toFixed(1)} GB free`, ok: disk.freeMb > 2 * disk.leastFreeMb }] : health;
  const line = ({ part, text, ok }) => h(ok ? "li" : "li.error", h("span", ok ? "✓ " : "✕ ", part), h("span", text));
  return [h("h2", "Devices"), h("ul.devices", parts.map(line))];
}

function running({ setup, status }, signal) {
  const isTrial = status.session.activity === "evaluate";
  const [title, buttons, question, task, map, result, summary, health, messages] = [
    ".title", ".actions", ".question", "section.task", "figure.map", "section.card.result", "section.card.summary", "section.card.health", "ul.messages",
  ].map((selector) => h(selector));
  const banner = h("section.banner", title, question, buttons);
  const cameras = cameraViews(setup, signal);
  const ended = h("section.card.conclusion");
  const marking = isTrial && status.session.scene && marker(signal, { follows: true });

  const drawTitle = memoized(title, (stage, progress) => [h("strong", stage), h("span", progress)]);
  const drawButtons = memoized(buttons, keyButtons);
  const drawQuestion = memoized(question, (asked, problem, isDriven) => [
    problem && warning(problem), asked && h("p", asked), isDriven && teleopHelp(),
  ]);
  const drawTask = memoized(task, setUp);
  const drawConclusion = memoized(ended, (ending, advice) => ending && conclusion(ending, advice));
  const drawMap = memoized(map, sceneMap);
  const drawResult = memoized(result, lastEpisode);
  const drawSummary = memoized(summary, isTrial ? stopping : (found) => found && [h("h2", "Coverage"), h(".row", coverageGrid(found), nmiGauge(found))]);
  const drawHealth = memoized(health, devices);
  const drawMessages = memoized(messages, (lines) => lines.map((line) => h("li", line)).reverse());

  let study, counted, askedAt, isAsking;
  async function refresh(session, stage) {
    const count = JSON.stringify([session.done, session.total, session.tags, session.result]);
    const isDue = counted !== count || (!MOVING.includes(stage) && performance.now() - askedAt > REFRESH_MS);
    if (isAsking || !isDue || connection.health === "closed") return;
    [counted, askedAt, isAsking] = [count, performance.now(), true];
    [study] = await Promise.all([get("coverage").catch(() => study), marking && marking.refresh()]);
    isAsking = false;
  }

  function update() {
    const { status: now, spots } = connection.state;
    const { session, prompt, ending } = now;
    const isSettingUp = ["ready", "preparing"].includes(prompt.stage);
    refresh(session, prompt.stage);
    banner.dataset.stage = ending || connection.health === "live" ? prompt.stage : "stale";
    banner.dataset.ending = ending?.kind ?? "";
    drawTitle(...(banner.dataset.stage === "stale" ? ["✕ Not connected", "This page is out of date"] : headline(now)));
    drawButtons(connection.isRunning ? prompt.keys : [], prompt.stage, session.activity, connection.mayCommand);
    drawQuestion(prompt.question || prompt.guidance || session.script, prompt.problem, prompt.by_hand && ["ready", "running"].includes(prompt.stage));
    drawConclusion(ending, session.stopping);
    drawTask({ ...session, stage: null, length_s: 0 }, isSettingUp);
    summary.hidden = isTrial ? Boolean(ending) : !study;
    drawMap(session.scene);
    drawResult(session.result, session.activity);
    drawSummary(isTrial ? session.stopping : study);
    drawHealth(now.health, study && { freeMb: Math.round(study.freeMb / 100) * 100, leastFreeMb: study.leastFreeMb });
    drawMessages(now.messages);
    cameras.update(now, spots);
  }

  connection.addEventListener("state", () => connection.state.status && update(), { signal });
  update();
  return [
    banner,
    ended,
    h(".heading", task, h(".switches", speechSwitch(signal), cameras.referenceSwitch)),
    h("section.views", cameras.elements, map),
    h(".cards", result, summary, health),
    marking && h("section.card.positions", h("h2", "Object positions"), marking.element),
    messages,
  ];
}

export function liveScreen(signal) {
  const screen = h(".live", empty("The rig is starting", "Its cameras appear here once every device has answered."));
  connection.isWatching = true;
  signal.addEventListener("abort", () => (connection.isWatching = false));
  listenForKeys(signal);
  listenForTeleop(signal);
  let hasStarted = false;
  function begin() {
    if (hasStarted || !connection.state.status) return;
    hasStarted = true;
    fill(screen, running(connection.state, signal));
  }
  connection.addEventListener("state", begin, { signal });
  begin();
  return screen;
}
