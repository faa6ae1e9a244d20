// Why an incident was raised, and what to do next.
import { kinds } from "./api.js";
import { ceiling, level, timeAxis } from "./axes.js";
import { h, svg } from "./dom.js";
import { hasPorts, number, protocol, stamp, title, visible } from "./format.js";
import { hostLink } from "./names.js";
import { copyable, meter, table } from "./widgets.js";

export const section = (heading, ...content) => h("section", { "data-key": heading }, h("h3", {}, heading), content);

function seriesChart(series, width) {
  const [left, right, top, baseline] = [52, width - 6, 8, 112];
  const times = series.map((point) => Date.parse(point.time));
  const { x, marks } = timeAxis(times[0], Math.max(times.at(-1), times[0] + 1000), left, right, top, baseline);
  const values = series.flatMap((point) => [point.observed, point.usual ?? 0]);
  const [least, most] = [Math.min(0, ...values), ceiling(Math.max(0, ...values))];
  const y = (value) => baseline - ((value - least) / (most - least)) * (baseline - top);
  const line = (name) => series.flatMap((point, at) => (point[name] === null ? [] : `${x(times[at])},${y(point[name])}`));
  const dot = (point, at) =>
    svg("circle", { cx: x(times[at]), cy: y(point.observed), r: series.length > 30 ? 1.5 : 3 },
      svg("title", {}, `${stamp(point.time)}: ${number(point.observed)}`));
  return svg(
    "svg",
    { width, height: baseline + 20, role: "img", "aria-label": "Observed and usual values over time" },
    marks,
    [least, (least + most) / 2, most].map((value) => level(y(value), left, right, number(value))),
    svg("polygon", { class: "area", points: [`${left},${baseline}`, ...line("observed"), `${x(times.at(-1))},${baseline}`].join(" ") }),
    svg("polyline", { class: "usual", points: line("usual").join(" ") }),
    svg("polyline", { class: "observed", points: line("observed").join(" ") }),
    series.map(dot),
  );
}

function measureRow({ label, observed, usual }) {
  const most = Math.max(observed, usual ?? 0) || 1;
  const times = usual > 0 && observed >= 2 * usual && h("span", { class: "ratio" }, `${number(+(observed / usual).toPrecision(2))}×`);
  const bars = usual !== null && h("div", { class: "pair" }, meter(observed / most, "observed"), meter(usual / most, "usual"));
  const unknown = h("span", { class: "muted", title: "Nothing has been learned to compare with" }, "–");
  return [title(label), h("strong", {}, number(observed)), usual === null ? unknown : number(usual), bars, times];
}

function sampleFlows(flows, nameOf) {
  function row(flow) {
    const party = (address, port) => hostLink(address, nameOf(address, flow.time), { port: hasPorts(flow.protocol) ? port : null });
    const community = h("code", { class: "muted whole" }, flow.community_id);
    return [stamp(flow.time), party(flow.src, flow.src_port), party(flow.dst, flow.dst_port), protocol(flow.protocol), community];
  }
  const keys = flows.map((flow) => flow.time + flow.community_id);
  return h("div", { class: "unbroken" }, table(["Time", "Client", "Server", "Protocol", "Community ID"], flows.map(row), { keys }));
}

const shellWord = (text) => (/^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function evidence(alert, width, nameOf) {
  const { measures, series, flows, bpf, technique, scores } = alert.evidence;
  const key = (name) => h("span", { class: `key ${name}` }, name);
  const detector = (name) => title(name) + (Object.hasOwn(scores, name) ? ` (score ${number(scores[name])})` : "");
  const foreign = measures.find((measure) => measure.usual_from)?.usual_from;
  const attack = technique && `https://attack.mitre.org/techniques/${technique.id.split(".").map(encodeURIComponent).join("/")}/`;
  return [
    measures.length > 0 && section(
      "Observed against usual",
      series.length > 1 && [
        h("div", { class: "legend" }, h("span", { class: "grow" }, title(measures[0].label)), key("observed"),
          series.some((point) => point.usual !== null) && key("usual")),
        h("div", { class: "plot" }, seriesChart(series, width)),
      ],
      table(["Measure", "Observed", "Usual", "", ""], measures.map(measureRow), { numeric: [1, 2, 4] }),
      foreign && h("p", { class: "muted" }, `Usual is from ${visible(foreign)}, not from this site.`),
    ),
    kinds.has(alert.kind) && section("What to check", h("p", {}, kinds.get(alert.kind).advice)),
    flows.length > 0 && section("Sample flows", sampleFlows(flows, nameOf)),
    section("Its packets in a capture", bpf && copyable(bpf), copyable(`oddflow extract ${shellWord(alert.id)} CAPTURE -o incident.pcapng`)),
    h("p", { class: "muted" }, "Incident ", h("code", { class: "whole" }, alert.id), `, found by: ${alert.detectors.map(detector).join(", ")}. `,
      technique && ["ATT&CK: ", h("a", { href: attack, target: "_blank", rel: "noreferrer" }, visible(`${technique.id} ${technique.name}`))]),
  ];
}
