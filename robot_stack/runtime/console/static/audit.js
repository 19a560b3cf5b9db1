// The audit's findings, and the bridge that it proposes.

import { get, post } from "./api.js";
import { coverageGrid, nmiGauge } from "./coverage.js";
import { button, chips, count, fill, h, toast, warning, humanize } from "./dom.js";

const SEVERITIES = { shortcut: "✕ Shortcut", leaning: "⚠ Leaning", unsure: "? Unsure" };

function findings({ findings: found, cautions, scope, notes, pairs }) {
  const row = (pair) => h("tr", h("th", `${humanize(pair.task)} with ${humanize(pair.nuisance)}`), h("td", pair.nmi.toFixed(2)), h("td", pair.components), h("td", pair.weakest_link ?? "–"));
  return [
    found.map(({ severity, text }) => h(`.finding.${severity}`, h("strong", SEVERITIES[severity]), h("p", text))),
    !found.length && h(".finding", h("strong", "✓ Nothing found"), h("p", "None of the checked nuisance factors predicts the task.")),
    cautions.map(warning),
    h("table.figures", h("tr.note", h("th", "Pair"), h("td", "NMI"), h("td", "Components"), h("td", "Weakest link")), pairs.map(row)),
    [scope, ...notes].map((text) => h("p.note", text)),
  ];
}

export function auditScreen() {
  const [audit, grid, bridge] = [h("div"), h("div"), h("div")];
  const budget = h("input", { type: "number", min: 0, max: 10000, placeholder: "20 / cell", onchange: () => showBridge() });
  const limit = () => (budget.value ? budget.valueAsNumber : null);
  const show = (element, request, draw) => request.then(draw, (error) => warning(error.message)).then((content) => fill(element, content));

  function proposal({ add, planned, before, after, cautions, setUpS }) {
    const asked = limit();
    async function accept(event) {
      event.currentTarget.disabled = true;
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
      button(`Accept: add ${count(after.demos, "demo")} to the plan`, null, accept, "primary"),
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
    showBridge();
  }

  load();
  return h(".columns",
    h("div", h("section.card", h("h2", "Findings"), audit), h("section.card", h("h2", "Coverage"), grid)),
    h("section.card.bridge", h(".toolbar", h("h2", "Bridge"), h("label", "At most ", budget)), bridge));
}
