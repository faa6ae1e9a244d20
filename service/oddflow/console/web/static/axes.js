import { svg } from "./dom.js";
import { stamp, zoneOffset } from "./format.js";

const DAY = 86400;
const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY];

export function timeAxis(from, to, left, right, top, baseline) {
  const x = (time) => left + ((time - from) / (to - from)) * (right - left);
  const least = (to - from) / 1000 / Math.max(2, (right - left) / 95);
  const step = (STEPS.find((seconds) => seconds >= least) ?? Math.ceil(least / 30 / DAY) * 30 * DAY) * 1000;
  const marks = [];
  const offset = zoneOffset(from);
  for (let time = Math.ceil((from + offset) / step) * step - offset; time <= to; time += step) {
    const text = stamp(time);
    const dated = step >= 60000 && text.endsWith("00:00:00") || step >= DAY * 1000;
    const label = dated ? text.slice(0, 10) : text.slice(11, step < 60000 ? 19 : 16);
    marks.push(svg("line", { class: "grid", x1: x(time), x2: x(time), y1: top, y2: baseline }));
    if (x(time) < right - 22) marks.push(svg("text", { x: x(time), y: baseline + 15, "text-anchor": "middle" }, label));
  }
  return { x, marks };
}

/** The next round number at or above a value. */
export function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= value);
}

export const level = (y, left, right, label) => [
  svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }),
  svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, label),
];
