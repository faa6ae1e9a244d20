// Traffic over time, with the incidents above it.
import { ceiling, level, timeAxis } from "./axes.js";
import { fill, h, svg } from "./dom.js";
import { number, period, scaled, title, visible } from "./format.js";
import { api, change, route } from "./state.js";

const RANGES = { "15m": 900, "1h": 3600, "24h": 86400, "7d": 604800, All: null };
const UNITS = {
  Bits: { of: (bar) => (bar.sent + bar.received) * 8, text: (rate) => scaled(rate, "b/s") },
  Packets: { of: (bar) => bar.packets, text: (rate) => `${number(rate)}/s` },
  Flows: { of: (bar) => bar.flows, text: (rate) => `${number(rate)}/s` },
};
const [LEFT, LANES, LANE, HEIGHT, BASELINE] = [68, 3, 17, 152, 132];
const MOST_NAMED = 15; // with more incidents than this, names beside the short ones would crowd the rest out
const TOP = LANES * LANE + 8;

/** Ranges count back from the end of the data, so an old capture looks as a live link does. */
export function timeRange(params, status) {
  if (+params.from < +params.to) return { from: +params.from, to: +params.to, chosen: true };
  const to = Date.parse(status.last) || 0;
  const seconds = RANGES[params.last];
  const from = seconds ? to - seconds * 1000 : Date.parse(status.first) || 0;
  return { from: Math.max(0, Math.min(from, to - 1000)), to, chosen: Boolean(seconds) };
}

const asQuery = ({ from, to }) => ({ since: new Date(from).toISOString(), until: new Date(to).toISOString() });
export const timeFilter = (range) => (range.chosen ? asQuery(range) : {});

export function fetchTraffic(range, host) {
  return api("traffic", { query: { ...asQuery(range), host, bars: Math.min(400, Math.round(innerWidth / 4)) } });
}

function switches(label, names, current, choose) {
  const button = (name) =>
    h("button", { "aria-pressed": String(name === current), "data-key": name, onclick: () => choose(name) }, name);
  return h("div", { class: "switches", role: "group", "aria-label": label }, names.map(button));
}

export function timeline(linkTo) {
  const head = h("div", { class: "card-head" });
  const plot = h("div", { class: "plot zoomable" });
  const readout = h("span", { class: "readout" });
  const element = h("section", { class: "card timeline", "aria-label": "Traffic and incidents" }, head, plot, readout);
  const selection = svg("rect", { class: "selection", y: 0, height: BASELINE, width: 0 });
  let shown = null;
  let dragStart = null;

  const across = (event) => Math.max(LEFT, Math.min(plot.clientWidth, event.clientX - plot.getBoundingClientRect().left));
  const timeAt = (x) => Math.round(shown.from + ((x - LEFT) / (plot.clientWidth - LEFT)) * (shown.to - shown.from));

  plot.addEventListener("pointerdown", (event) => {
    if (event.target.closest("a") || event.button) return;
    dragStart = across(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const { traffic, unit } = shown;
    const start = Math.floor(timeAt(across(event)) / traffic.width) * traffic.width;
    const bar = traffic.bars.find((each) => each.time === start);
    const rate = unit.text(bar ? (unit.of(bar) / traffic.width) * 1000 : 0);
    readout.textContent = event.target.closest("a") ? "" : `${period(start, start)} · ${rate} · drag to zoom`;
    if (dragStart === null) return;
    selection.setAttribute("x", Math.min(dragStart, across(event)));
    selection.setAttribute("width", Math.abs(dragStart - across(event)));
    plot.firstChild.append(selection);
  });
  plot.addEventListener("pointerup", (event) => {
    const [start, end] = [dragStart ?? across(event), across(event)].sort((a, b) => a - b);
    if (end - start > 6) change({ from: timeAt(start), to: Math.max(timeAt(end), timeAt(start) + 1000), last: null });
  });
  plot.addEventListener("lostpointercapture", () => ((dragStart = null), selection.remove()));
  plot.addEventListener("pointerleave", () => (readout.textContent = ""));

  function show(range, traffic, alerts, selected) {
    element.hidden = !range.to;
    if (element.hidden || dragStart !== null) return;
    const { params } = route();
    const unitName = Object.hasOwn(UNITS, params.unit) ? params.unit : "Packets";
    shown = { ...range, traffic, unit: UNITS[unitName] };
    fill(
      head,
      h("h2", {}, "Traffic"),
      h("span", { class: "muted grow" }, period(range.from, range.to)),
      switches("Unit", Object.keys(UNITS), unitName, (unit) => change({ unit })),
      switches("Time range", Object.keys(RANGES), params.from ? null : (params.last ?? "All"), (last) =>
        change({ last: RANGES[last] && last, from: null, to: null }),
      ),
    );
    const right = Math.max(plot.clientWidth, LEFT + 50);
    const { x, marks } = timeAxis(range.from, range.to, LEFT, right, 0, BASELINE);
    const inside = (time) => Math.max(LEFT, Math.min(right, x(time)));
    const incidents = lanes(alerts, inside, right).map(({ alert, start, end, lane, named }) =>
      svg(
        "a",
        { href: linkTo(alert), class: `mark ${alert.severity}${alert.id === selected ? " selected" : ""}`, tabindex: -1 },
        svg("title", {}, `${title(alert.kind)}, ${alert.severity}: ${visible(alert.summary)}`),
        alert.id === selected && svg("rect", { class: "band", x: start, width: end - start, y: 0, height: BASELINE }),
        svg("rect", { x: start, width: end - start, y: 2 + lane * LANE, height: LANE - 3, rx: 4, class: "pill" }),
        named && svg("text", { class: named, x: named === "inside" ? start + 6 : end + 4, y: 13 + lane * LANE }, title(alert.kind)),
      ),
    );
    const label = alerts.length > 0 && svg("text", { x: LEFT - 8, y: 13, "text-anchor": "end" }, "Incidents");
    fill(plot, svg("svg", { width: right, height: HEIGHT }, marks, bars(shown, inside, right), label, incidents.reverse()));
  }
  return { element, show };
}

/** On a square-root scale, so that ordinary traffic still shows beside a flood. */
function bars({ traffic, unit }, x, right) {
  const rates = traffic.bars.map((bar) => (unit.of(bar) / traffic.width) * 1000);
  const most = ceiling(Math.max(...rates, 0));
  const y = (rate) => BASELINE - Math.sqrt(rate / most) * (BASELINE - TOP);
  const outline = traffic.bars.map((bar, at) => {
    const [start, end] = [x(bar.time), x(bar.time + traffic.width)];
    return `M${start} ${BASELINE}V${Math.min(y(rates[at]), BASELINE - 1)}H${end - (end - start > 3 ? 1 : 0)}V${BASELINE}z`;
  });
  const levels = [most, most / 4, 0].map((rate) => level(y(rate), LEFT, right, rate ? unit.text(rate) : "0"));
  return [levels, svg("path", { class: "bars", d: outline.join("") })];
}

/** Each incident takes the first lane with room for it, and for its name if it can. The first listed go first. */
function lanes(alerts, x, right) {
  const placed = [];
  const freeLane = (start, end) =>
    [...Array(LANES).keys()].find((lane) => !placed.some((each) => each.lane === lane && each.start < end + 2 && start < each.reach + 2));
  for (const alert of alerts) {
    const start = Math.min(x(Date.parse(alert.first_seen)), right - 9);
    const end = Math.max(x(Date.parse(alert.last_seen)), start + 9);
    const name = 6.5 * alert.kind.length + 10;
    const fits = end - start > name;
    const beside = !fits && alerts.length <= Math.min(MOST_NAMED, right / 80) && end + name < right && freeLane(start, end + name) !== undefined;
    const reach = beside ? end + name : end;
    const lane = freeLane(start, reach);
    placed.push({ alert, start, end, reach, lane: lane ?? LANES - 1, named: lane !== undefined && (fits ? "inside" : beside && "beside") });
  }
  return placed;
}
