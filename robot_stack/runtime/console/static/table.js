// The scene from above, for a rig with no calibration and for those who would rather measure.

import { h, svg, words } from "./dom.js";

const PLATE_CM = 7;
const MARGIN_CM = 11;

export function tableMap(scene) {
  if (!scene) return [];
  const things = [["plate", scene.plate], ...Object.entries(scene.objects)].map(([name, place], number) => ({
    name, number, ahead: 100 * place.x_m, left: 100 * place.y_m, degrees: (place.yaw_rad * 180) / Math.PI,
  }));
  const side = Math.max(18, ...things.map((each) => Math.abs(each.left))) + MARGIN_CM;
  const reach = Math.max(...things.map((each) => each.ahead)) + MARGIN_CM;
  const isTarget = ({ name, number }) => number > 0 && name === scene.target;
  const shape = (thing) =>
    svg(isTarget(thing) ? "g.target" : "g", { transform: `translate(${-thing.left} ${-thing.ahead})` },
      thing.number
        ? [svg("rect", { x: -2.8, y: -4, width: 5.6, height: 8, rx: 1, transform: `rotate(${-thing.degrees})` }), svg("text", thing.number)]
        : svg("circle", { r: PLATE_CM }));
  const line = (thing) =>
    h(isTarget(thing) ? "tr.target" : "tr",
      h("th", thing.number ? `${thing.number} ` : "○ ", words(thing.name), isTarget(thing) && " ★"),
      h("td", Math.round(thing.ahead) + 0), h("td", Math.round(thing.left) + 0));
  return [
    svg("svg", { viewBox: `${-side} ${-reach} ${2 * side} ${reach + 1}`, role: "img", "aria-label": "The table from above" },
      things.map(shape), svg("g.base", svg("path", { d: "M-7 0a7 7 0 0 1 14 0z" }), svg("text", { y: -2.6 }, "arm"))),
    h("table", h("tr", h("th", "cm"), h("td", "ahead"), h("td", "left")), things.map(line)),
  ];
}
