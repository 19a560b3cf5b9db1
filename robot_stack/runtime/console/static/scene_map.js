// A top view of the scene with coordinates, for placing objects without a calibrated camera.

import { h, svg, humanize } from "./dom.js";

const PLATE_CM = 7;
const MARGIN_CM = 11;

export function sceneMap(scene) {
  if (!scene) return [];
  const items = [["plate", scene.plate], ...Object.entries(scene.objects)].map(([name, place], number) => ({
    name, number, ahead: 100 * place.x_m, left: 100 * place.y_m, degrees: (place.yaw_rad * 180) / Math.PI,
  }));
  const side = Math.max(18, ...items.map((each) => Math.abs(each.left))) + MARGIN_CM;
  const reach = Math.max(...items.map((each) => each.ahead)) + MARGIN_CM;
  const isTarget = ({ name, number }) => number > 0 && name === scene.target;
  const shape = (item) =>
    svg(isTarget(item) ? "g.target" : "g", { transform: `translate(${-item.left} ${-item.ahead})` },
      item.number
        ? [svg("rect", { x: -2.8, y: -4, width: 5.6, height: 8, rx: 1, transform: `rotate(${-item.degrees})` }), svg("text", item.number)]
        : svg("circle", { r: PLATE_CM }));
  const line = (item) =>
    h(isTarget(item) ? "tr.target" : "tr",
      h("th", item.number ? `${item.number} ` : "○ ", humanize(item.name), isTarget(item) && " ★"),
      h("td", Math.round(item.ahead) + 0), h("td", Math.round(item.left) + 0));
  return [
    svg("svg", { viewBox: `${-side} ${-reach} ${2 * side} ${reach + 1}`, role: "img", "aria-label": "The table from above" },
      items.map(shape), svg("g.base", svg("path", { d: "M-7 0a7 7 0 0 1 14 0z" }), svg("text", { y: -2.6 }, "arm"))),
    h("table", h("tr", h("th", "cm"), h("td", "ahead"), h("td", "left")), items.map(line)),
  ];
}
