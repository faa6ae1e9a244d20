// One incident in full: what happened, its triage, where to look next, and the evidence.
import { fill, h } from "./dom.js";
import { evidence } from "./evidence.js";
import { period, title, visible } from "./format.js";
import { incidentLeads } from "./leads.js";
import { hostLink } from "./names.js";
import { noteField } from "./note.js";
import { lasted, parties } from "./row.js";
import { linkWith } from "./state.js";
import { triageBar } from "./triage.js";
import { badge, empty, muted, tag } from "./widgets.js";

export function incidentPane(moveOnFrom) {
  const [head, body] = [h("div"), h("div", { class: "evidence" })];
  const [note, leadsOf] = [noteField(), incidentLeads()];
  const triage = triageBar((id) => note.isFocused() || moveOnFrom(id));
  const work = h("div", {}, triage.element, note.element, body);
  const element = h("article", { class: "card incident", "aria-label": "Incident" }, head, work);
  let shownId = null;

  function show(alert) {
    if (alert?.id !== shownId) [element.scrollTop, shownId] = [0, alert?.id];
    work.hidden = !alert;
    element.className = `card incident ${alert?.severity ?? ""}`;
    triage.show(alert);
    const back = h("a", { class: "back", href: linkWith({ id: null }) }, "← All incidents");
    if (!alert) return fill(head, back, empty("No such incident", "It may have passed the retention period, or be in another state folder."));
    fill(
      head,
      back,
      h("div", { class: "heading" }, badge(alert.severity), h("h2", {}, title(alert.kind)), alert.status === "open" && tag("Ongoing", "toned")),
      h("p", { class: "summary" }, visible(alert.summary)),
      h("p", { class: "facts" },
        parties(alert, hostLink),
        muted(`${period(alert.first_seen, alert.last_seen)} (${lasted(alert)})`),
        alert.sensors?.length > 0 && muted(`Seen by ${visible(alert.sensors.join(", "))}`)),
    );
    note.show(alert);
    const leads = leadsOf(alert);
    fill(body, h("div", { "data-key": alert.id }, leads.sections, evidence(alert, Math.max(body.clientWidth, 200), leads.nameOf)));
  }

  const follow = (lead) => () => body.querySelector(`[data-key="${lead}"]`)?.click();
  const keys = { ...triage.keys, n: note.focus, l: follow("flows"), h: () => head.querySelector(".parties a")?.click() };
  return { element, show, keys, isBeingEdited: note.isFocused };
}
