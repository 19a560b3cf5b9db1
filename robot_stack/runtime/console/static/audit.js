// The audit's findings, and the bridge that it proposes.

import { get, post } from "./api.js";
import { coverageGrid, NMI, nmiGauge } from "./coverage.js";
import { changeButton, chips, count, fill, h, toast, warning, humanize } from "./dom.js";

const SEVERITIES = { shortcut: "✕ Shortcut", leaning: "⚠ Leaning", unsure: "? Unsure" };
const TERMS = {
  NMI,
  Components: "The groups of demos that share no task value and no nuisance value. With more than one, the nuisance alone tells a policy which tasks it may face.",
  "Weakest link": "The fewest demos whose removal would split the demos into such groups. More is better, and 0 means that they are split already.",
};

function findings({ findings: found, cautions, scope, notes, pairs }) {
  const row = (pair) => h("tr", h("th", `${humanize(pair.task)} with ${humanize(pair.nuisance)}`), h("td", pair.nmi.toFixed(2)), h("td", pair.components), h("td", pair.weakest_link ?? "–"));
  return [
    found.map(({ severity, text }) => h(`.finding.${severity}`, h("strong", SEVERITIES[severity]), h("p", text))),
    !found.length && h(".finding", h("strong", "✓ Nothing found"), h("p", "None of the checked nuisance factors predicts the task.")),
    cautions.map(warning),
    h("table.figures", h("tr.note", h("th", "Pair"), Object.keys(TERMS).map((term) => h("td", term))), pairs.map(row)),
    h("dl.terms.note", Object.entries(TERMS).map(([term, meaning]) => [h("dt", term), h("dd", meaning)])),
    [scope, ...notes].map((text) => h("p.note", text)),
  ];
}

export function auditScreen() {
  const [audit, grid, bridge, accepted] = [h("div"), h("div"), h(".proposal"), h(".accepted")];
  const budget = h("input", { type: "number", min: 0, max: 10000, placeholder: "20 / cell", onchange: () => showBridge() });
  const limit = () => (budget.value ? budget.valueAsNumber : null);
  const show = (element, request, draw) => request.then(draw, (error) => warning(error.message)).then((content) => fill(element, content));

  function proposal({ add, planned, before, after, cautions, setUpS }) {
    const asked = limit();
    async function accept() {
      const done = await post("bridge", { add, planned, budget: asked });
      if (done) toast(`Added ${count(done.added, "demo")} to the plan.`);
      budget.value = "";
      load();
    }
    if (!add.length) return h("p", `✓ There is nothing to add. With the plan recorded, the worst NMI is ${before.nmi.toFixed(2)}. For a lower one, give a budget.`);
    return [
      add.map((each) => h(".row.addition", h("strong", `+${each.count}`), chips(each.factors))),
      h("p.grade", `NMI ${before.nmi.toFixed(2)} → ${after.nmi.toFixed(2)}`),
      h("p", before.components > after.components && `It joins ${before.components} components into ${after.components}. `, `Only trials can show whether the lower NMI removes the shortcut.`),
      setUpS > 0 && h("p.set-up", `It needs ${(setUpS / 60).toFixed(1)} min of changes to the set-up.`),
      cautions.map(warning),
      changeButton(`Accept: add ${count(after.demos, "demo")} to the plan`, accept, "primary"),
    ];
  }

  function acceptedBridges(bridges) {
    const latest = bridges.at(-1);
    if (!latest) return null;
    const what = `the ${bridges.length > 1 ? "latest " : ""}bridge of ${count(latest.size, "demo")}`;
    async function withdraw() {
      if (await post("bridge/withdraw", { bridge: latest.id })) toast(`Withdrew ${what}.`);
      load();
    }
    return [
      h("p.note", `The plan has ${count(bridges.length, "accepted bridge")}. If you withdraw one, the demos that were recorded for it still count.`),
      changeButton(`↶ Withdraw ${what}`, withdraw, "undo"),
    ];
  }

  function showBridge() {
    const asked = limit();
    fill(bridge, h("p.note", "Planning…"));
    get("bridge", { budget: asked }).then(proposal, (error) => warning(error.message)).then((content) => asked === limit() && fill(bridge, content));
  }

  function load() {
    show(audit, get("audit"), findings);
    show(grid, get("coverage"), (found) => h(".row", coverageGrid(found), nmiGauge(found)));
    show(accepted, get("bridge/accepted"), acceptedBridges);
    showBridge();
  }

  load();
  return h(".columns",
    h("div", h("section.card", h("h2", "Findings"), audit), h("section.card", h("h2", "Coverage"), grid)),
    h("section.card.bridge", h(".toolbar", h("h2", "Bridge"), h("label", "At most ", budget, " demos")), bridge, accepted));
}
