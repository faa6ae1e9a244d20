// Where an incident leads: its hosts as they were at the time, its flows, what answered it, its report and packets.
import { alertPath, api, slowQuestion } from "./api.js";
import { h } from "./dom.js";
import { section } from "./evidence.js";
import { service, visible } from "./format.js";
import { facts, hostLink, named, namesOf } from "./names.js";
import { link } from "./state.js";
import { folded, missing, muted } from "./widgets.js";

const FRESH_MS = 10000; // of an incident that is still growing
const PROBING = ["port_scan", "host_sweep"];
const MOST_SERVICES = 1000;

const party = (role, host) => [h("dt", {}, role), h("dd", {}, hostLink(host.address, host.name), " ", muted(facts(host)))];

function answered(alert, services, nameOf) {
  const chip = ({ address, port, protocol: number, application, last_seen }) =>
    h("a", { class: "part", "data-key": `${address} ${port} ${number}`, href: link("flows", { alert: alert.id, dst: address, dst_port: port }) },
      alert.dst ? h("code", {}, service(number, port)) : named(address, nameOf(address, last_seen), port || null),
      application && h("small", {}, visible(application)));
  const inOrder = services.toSorted((a, b) => a.address.localeCompare(b.address, "en", { numeric: true }) || a.port - b.port);
  return section(alert.kind === "port_scan" ? "Ports that answered" : "Hosts that answered",
    inOrder.length ? folded(inOrder, 24, "answer", (some) => h("p", {}, some.map(chip))) : muted("None, in the stored flows."),
    inOrder.length === MOST_SERVICES && muted("Its flows have the rest."));
}

async function fetchLeads(alert) {
  const path = alertPath(alert.id);
  const [hosts, history, hasPackets] = await Promise.all([
    api(`${path}/hosts`), api("flows/stored"), api(`${path}/packets`, { method: "HEAD" }).catch(() => false),
  ]);
  const nameOf = await namesOf(alert.evidence.flows.flatMap(({ src, dst, time }) => [[src, time], [dst, time]]));
  return { hosts, history, hasPackets, nameOf };
}

async function fetchAnswers(alert) {
  const { services } = await api("flows/top", { query: { alert: alert.id, by: "services", limit: MOST_SERVICES } });
  return { services, nameOf: await namesOf(alert.dst ? [] : services.map(({ address, last_seen }) => [address, last_seen])) };
}

function whyNoFlows(alert, { enabled, since }) {
  if (!enabled) return "History is off, so its flows are not stored.";
  return since && Date.parse(since) > Date.parse(alert.last_seen) && "It is older than the stored flows.";
}

function links(alert, { history, hasPackets }) {
  const flows = (part, text, title) => h("a", { class: "button", "data-key": part ?? "flows", title, href: link("flows", { alert: alert.id, part }) }, text);
  const file = (name, text, title) => h("a", { class: "button", "data-key": name, title, download: true, href: `${alertPath(alert.id)}/${name}` }, text);
  const why = whyNoFlows(alert, history);
  return [
    h("div", { class: "buttons" },
      !why && [
        flows(null, "Its flows"),
        flows("before", "Just before", "What its hosts did in the 15 minutes before it"),
        flows("after", "Just after", "What its hosts did in the 15 minutes after it"),
      ],
      file("report", "Report", "One HTML page to hand over"),
      hasPackets && file("packets", "Packets", "As pcapng, for Wireshark")),
    why && h("p", { class: "muted" }, why),
  ];
}

/** Gives a function from an incident to its {sections}, and {nameOf} for the addresses in its evidence. */
export function incidentLeads() {
  const [askLeads, askAnswers] = [slowQuestion(), slowQuestion()];
  return function leadsOf(alert) {
    const { value, problem } = askLeads(alert.id, () => fetchLeads(alert), FRESH_MS);
    if (!value) return { sections: section("Investigate", h("div", { class: "leads" }, problem && missing(problem))), nameOf: () => null };
    const { src, dst } = value.hosts;
    const isProbing = PROBING.includes(alert.kind) && !whyNoFlows(alert, value.history);
    const answers = isProbing && askAnswers([alert.id, alert.status], () => fetchAnswers(alert), FRESH_MS).value;
    const sections = [
      section("Investigate", h("div", { class: "leads" }, links(alert, value), h("dl", {}, src && party("Source", src), dst && party("Target", dst)))),
      answers && answered(alert, answers.services, answers.nameOf),
    ];
    return { sections, nameOf: value.nameOf };
  };
}
