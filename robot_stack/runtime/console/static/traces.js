// An episode's joints over time, one under the other, with a cursor across all of them.

import { h, svg } from "./dom.js";

const MIN_SPAN = 0.02;

export function traces({ columns, states, commands, durationS }, seek) {
  const width = durationS || 1;
  const rows = columns.map((name, column) => {
    const all = [states, commands].flatMap((series) => series?.values[column] ?? []);
    const [low, high] = [Math.min(...all), Math.max(...all)];
    const span = Math.max(high - low, MIN_SPAN);
    const line = (selector, series) =>
      series?.values[column] && svg(selector, {
        points: series.timesS.map((time, row) => `${time / width},${((high + low) / 2 - series.values[column][row]) / span}`).join(" "),
      });
    const [cursor, value] = [svg("line.cursor", { y1: -1, y2: 1 }), h("output")];
    const onclick = (event) => {
      const box = event.currentTarget.getBoundingClientRect();
      seek(((event.clientX - box.left) / box.width) * width);
    };
    const plot = svg("svg", { viewBox: "0 -0.6 1 1.2", preserveAspectRatio: "none", onclick }, line("polyline.command", commands), line("polyline", states), cursor);
    return { cursor, value, cells: [h("span", name), plot, value] };
  });

  function moveTo(time) {
    const row = Math.max(0, states.timesS.findLastIndex((each) => each <= time));
    rows.forEach(({ cursor, value }, column) => {
      cursor.setAttribute("transform", `translate(${time / width})`);
      value.textContent = states.values[column][row].toFixed(3);
    });
  }

  const legend = h("p.note", "Solid: measured. Dashed: commanded. A PIPER's joints are in radians, and its gripper in metres.");
  return { moveTo, element: h("div", h(".traces", rows.map((row) => row.cells)), legend) };
}
