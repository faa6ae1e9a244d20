// Traffic over time, with the incidents above it.
import { api } from "./api.js";
import { ceiling, level, timeAxis } from "./axes.js";
import { fill, h, svg } from "./dom.js";
import { counted, number, period, scaled, title, visible } from "./format.js";
import { LANES, arrange } from "./lanes.js";
import { change, go, linkWith, route } from "./state.js";
import { switches } from "./widgets.js";

const RANGES = { "15m": 900, "1h": 3600, "24h": 86400, "7d": 604800, All: null };
const UNITS = {
  Bits: { of: (bar) => (bar.sent + bar.received) * 8, text: (rate) => scaled(rate, "b/s") },
  Packets: { of: (bar) => bar.packets, text: (rate) => `${number(rate)}/s` },
  Flows: { of: (bar) => bar.flows, text: (rate) => `${number(rate)}/s` },
};
const [LEFT, LANE, HEIGHT, BASELINE] = [68, 17, 160, 140];
const TOP = LANES * LANE + 8;

/** Ranges count back from the end of the data, so an old capture looks as a live link does. */
export function timeRange(params, status) {
  const seconds = Object.hasOwn(RANGES, params.last) && RANGES[params.last];
  const to = +params.to || Math.max(Date.parse(status.last) || 0, +params.from + 1000 || 0);
  const from = +params.from || (seconds ? to - seconds * 1000 : Date.parse(status.first) || 0);
  return { from: Math.max(0, Math.min(from, to - 1000)), to, chosen: Boolean(seconds || +params.from || +params.to) };
}

/** What a link needs to keep the time range. */
export const rangeParams = ({ from, to, last }) => ({ from, to, last });

// To whole seconds, so that what is counted is the period that the page names.
const zoom = (from, to) => ({ from: Math.floor(from / 1000) * 1000, to: Math.floor(to / 1000) * 1000 + 1000, last: null });

const asQuery = ({ from, to }) => ({ since: new Date(from).toISOString(), until: new Date(to).toISOString() });
export const timeFilter = (range) => (range.chosen ? asQuery(range) : {});

export function fetchTraffic(range, host) {
  return api("traffic", { query: { ...asQuery(range), host, bars: Math.min(400, Math.round(innerWidth / 4)) } });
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
    readout.textContent = event.target.closest("a") || traffic.kept === false ? "" : `${period(start, start)} · ${rate} · drag to zoom`;
    if (dragStart === null) return;
    selection.setAttribute("x", Math.min(dragStart, across(event)));
    selection.setAttribute("width", Math.abs(dragStart - across(event)));
    plot.firstChild.append(selection);
  });
  plot.addEventListener("pointerup", (event) => {
    const [start, end] = [dragStart ?? across(event), across(event)].sort((a, b) => a - b);
    if (end - start > 6) go(zoom(timeAt(start), timeAt(end)));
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
        go({ last: RANGES[last] && last, from: null, to: null }),
      ),
    );
    const right = Math.max(plot.clientWidth, LEFT + 50);
    const { x, marks } = timeAxis(range.from, range.to, LEFT, right, 0, BASELINE);
    const inside = (time) => Math.max(LEFT, Math.min(right, x(time)));
    const { placed, crowds } = arrange(alerts, inside, right);
    const incidents = [placed.map((each) => mark(each, linkTo(each.alert), each.alert.id === selected)), crowds.map(crowd)];
    const label = alerts.length > 0 && svg("text", { x: LEFT - 8, y: 13, "text-anchor": "end" }, "Incidents");
    const unkept = svg("text", { x: LEFT + 8, y: BASELINE - 20 }, "Its traffic was not kept.");
    fill(plot, svg("svg", { width: right, height: HEIGHT }, svg("g", {}, marks, label, traffic.kept === false ? unkept : bars(shown, inside, right)), incidents));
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

const pill = ({ start, end, lane }) => svg("rect", { x: start, width: end - start, y: 2 + lane * LANE, height: LANE - 3, rx: 4, class: "pill" });

function mark(place, href, isSelected) {
  const { alert, start, end, lane, named } = place;
  return svg(
    "a",
    { href, class: `mark ${alert.severity}${isSelected ? " selected" : ""}`, tabindex: -1, "data-key": alert.id },
    svg("title", {}, `${title(alert.kind)}, ${alert.severity}: ${visible(alert.summary)}`),
    isSelected && svg("rect", { class: "band", x: start, width: end - start, y: 0, height: BASELINE }),
    pill(place),
    named && svg("text", { class: named, x: named === "inside" ? start + 6 : end + 4, y: 13 + lane * LANE }, title(alert.kind)),
  );
}

function crowd(place) {
  const { alerts, start, end, lane } = place;
  const starts = alerts.map((alert) => Date.parse(alert.first_seen));
  return svg(
    "a",
    { href: linkWith(zoom(Math.min(...starts), Math.max(...starts))), class: "mark crowd", tabindex: -1 },
    svg("title", {}, `${counted(alerts.length, "more incident")} began here. Click to zoom.`),
    pill(place),
    svg("text", { class: "inside", x: (start + end) / 2, y: 13 + lane * LANE, "text-anchor": "middle" }, `+${alerts.length}`),
  );
}
