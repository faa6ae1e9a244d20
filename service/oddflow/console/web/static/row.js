// An incident as a row of a list.
import { h } from "./dom.js";
import { duration, stamp, title, visible } from "./format.js";
import { named } from "./names.js";
import { VERDICTS } from "./triage.js";
import { badge, muted, tag } from "./widgets.js";

export const lasted = (alert) => duration(Date.parse(alert.last_seen) - Date.parse(alert.first_seen));

/** `host` draws an address and its name. */
export function parties(alert, host) {
  const many = (addresses, noun) => muted(addresses?.length > 1 && addresses.length < 10 ? `${addresses.length} ${noun}` : `many ${noun}`);
  const source = alert.src ? host(alert.src, alert.src_name) : many(alert.sources, "sources");
  const target = alert.dst ? host(alert.dst, alert.dst_name) : !alert.domain && (alert.network ? muted(alert.network) : many(alert.targets, "hosts"));
  const domain = alert.domain && alert.domain !== alert.dst_name && `${alert.dst ? " · " : ""}${visible(alert.domain)}`;
  return h("span", { class: "parties" }, source, alert.src_network && muted(` of ${alert.src_network}`), muted(" → "), target, alert.dst_port > 0 && ` port\u00a0${alert.dst_port}`, domain);
}

export function incidentRow(alert, href, selected) {
  const tags = [
    alert.note && h("span", { class: "tag", title: alert.note }, "Note"),
    alert.status === "open" && tag("Ongoing", "toned"),
    alert.verdict && tag(VERDICTS[alert.verdict].state),
    alert.suppressed_by && alert.verdict !== "false" && tag("Suppressed"),
  ];
  return h("li", { "data-key": alert.id },
    h("a", { href, class: `row ${alert.severity}`, "aria-current": selected && "true" },
      h("span", { class: "what" }, badge(alert.severity), h("strong", {}, title(alert.kind)), tags),
      parties(alert, named),
      h("span", { class: "when" }, h("time", { datetime: alert.first_seen }, stamp(alert.first_seen)), `, for ${lasted(alert)}`)));
}
