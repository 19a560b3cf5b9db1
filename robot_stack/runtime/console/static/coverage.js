// The grid of demos per cell, and the NMI of the most confounded pair of factors.

import { h, humanize } from "./dom.js";

export const NMI = "Normalised mutual information: how well a nuisance, such as the viewpoint, predicts the task. At 0 it tells nothing, and at 1 it gives the task away.";

function cell(found) {
  if (!found) return h("td", "·");
  const { role, recorded, planned } = found;
  if (role === "held_out") return h("td.held_out", recorded ? `${recorded}, held out` : "held out");
  const element = h(`td.${role}`, planned ? `${recorded} / ${planned}` : recorded, planned > 0 && recorded >= planned && " ✓", role === "bridge" && h("small", "bridge"));
  element.style.setProperty("--full", `${planned ? Math.min(100, (100 * recorded) / planned) : 100}%`);
  return element;
}

export function coverageGrid({ corner, columns, rows }) {
  return h(".scroll", h("table.coverage",
    h("tr", h("th.note", humanize(corner)), columns.map((values) => h("th", { scope: "col" }, humanize(values.join(", "))))),
    rows.map((row) => h("tr", h("th", { scope: "row" }, humanize(row.name)), row.cells.map(cell)))));
}

export function nmiGauge({ now, whenComplete }) {
  const pair = now ?? whenComplete;
  if (!pair) return null;
  const notes = [now?.components > 1 && `${now.components} separate groups`, whenComplete && `${whenComplete.nmi.toFixed(2)} when the plan is done`];
  return h(".nmi", { title: NMI },
    h("p.grade", "NMI ", now ? now.nmi.toFixed(2) : "–"),
    h("meter", { value: now?.nmi ?? 0, "aria-label": "NMI" }),
    h("p.note", `How well ${humanize(pair.nuisance)} predicts ${humanize(pair.task)}; 0 is best`),
    h("p.note", notes.filter(Boolean).join(" · ")));
}
