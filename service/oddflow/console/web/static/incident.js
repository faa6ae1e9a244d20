// One incident: as a row of a list, and in full with its triage.
import { empty, fill, h, toast } from "./dom.js";
import { evidence } from "./evidence.js";
import { duration, period, shortStamp, title, visible } from "./format.js";
import { alertPath, api, link, linkWith, refresh } from "./state.js";
import { askForSuppression } from "./suppressions.js";

const VERDICTS = {
  acknowledged: { action: "Acknowledge", state: "Acknowledged", key: "a", hint: "Seen, and being looked into" },
  resolved: { action: "Resolve", state: "Resolved", key: "r", hint: "It was real, and is dealt with" },
  false: { action: "Mark false", state: "Marked false", key: "f", hint: "Harmless: quiet this behaviour of this host, and learn it" },
};
const lasted = (alert) => duration(Date.parse(alert.last_seen) - Date.parse(alert.first_seen));

function tags(alert) {
  return [
    alert.status === "open" && h("span", { class: "tag ongoing" }, "Ongoing"),
    alert.verdict && h("span", { class: "tag" }, VERDICTS[alert.verdict].state),
    alert.suppressed_by && alert.verdict !== "false" && h("span", { class: "tag" }, "Suppressed"),
  ];
}

function parties(alert, address) {
  const many = (text) => h("span", { class: "muted" }, text);
  const target = alert.dst ? address(alert.dst) : !alert.domain && many(alert.network ?? "many hosts");
  const rest = [alert.dst_port > 0 && ` port\u00a0${alert.dst_port}`, alert.domain && `${alert.dst ? " · " : ""}${visible(alert.domain)}`];
  return h("span", { class: "parties" }, alert.src ? address(alert.src) : many("many sources"), many(" → "), target, rest);
}

export function incidentRow(alert, href, selected) {
  return h(
    "li",
    {},
    h(
      "a",
      { href, class: `row ${alert.severity}`, "aria-current": selected && "true", "data-key": alert.id },
      h("span", { class: "badge" }, alert.severity),
      h("span", { class: "what" }, h("strong", {}, title(alert.kind)), tags(alert)),
      h("time", { datetime: alert.first_seen }, shortStamp(alert.first_seen)),
      h("span", { class: "whom" }, parties(alert, (address) => address), h("span", { class: "lasted" }, lasted(alert))),
    ),
  );
}

export function incidentPane(afterDismissal) {
  const head = h("div");
  const buttons = h("div", { class: "buttons" });
  const note = h("input", { name: "note", maxlength: 2000, placeholder: "Note, saved with the verdict", "aria-label": "Note", autocomplete: "off" });
  const triage = h("form", { class: "triage", onsubmit: saveNote }, buttons, note);
  const body = h("div", { class: "evidence" });
  const element = h("article", { class: "card incident", "aria-label": "Incident" }, head, triage, body);
  let alert = null;

  const send = (id, verdict, text) => api(`${alertPath(id)}/verdict`, { method: "PUT", body: { verdict, note: text ?? "" } });

  async function saveNote(event) {
    event.preventDefault();
    await send(alert.id, alert.verdict, note.value);
    note.blur();
    toast("Note saved.");
  }

  async function judge(word) {
    if (!alert) return;
    const before = alert;
    const verdict = word === before.verdict ? null : word;
    await send(before.id, verdict, note.value);
    const said = verdict ? VERDICTS[verdict].state : "Verdict taken back";
    const more = verdict === "false" ? " The same from this host will stay quiet." : "";
    toast(`${said}: ${title(before.kind)}.${more}`, () => send(before.id, before.verdict, before.note).then(refresh));
    if (verdict === "false" || verdict === "resolved") afterDismissal(before.id);
    refresh();
  }

  async function suppress() {
    const before = alert;
    if (before && (await askForSuppression({ ...before, dst: before.dst ?? before.network }))) afterDismissal(before.id);
  }

  function show(next, whenMissing) {
    if (next?.id !== alert?.id || (next?.note !== alert?.note && document.activeElement !== note)) note.value = next?.note ?? "";
    alert = next;
    triage.hidden = body.hidden = !alert;
    element.className = `card incident ${alert?.severity ?? ""}`;
    const back = h("a", { class: "back", href: linkWith({ id: null }) }, "← All incidents");
    if (!alert) return fill(head, back, empty(...whenMissing));
    fill(
      head,
      back,
      h("div", { class: "heading" }, h("span", { class: "badge" }, alert.severity), h("h2", {}, title(alert.kind)), tags(alert)),
      h("p", { class: "summary" }, visible(alert.summary)),
      h("p", { class: "facts" },
        parties(alert, (address) => h("a", { href: link("hosts", { address }), "data-key": address }, address)),
        h("span", { class: "muted" }, `${period(alert.first_seen, alert.last_seen)} (${lasted(alert)})`),
        alert.sensors?.length > 0 && h("span", { class: "muted" }, `Seen by ${visible(alert.sensors.join(", "))}`)),
    );
    fill(
      buttons,
      Object.entries(VERDICTS).map(([word, { action, state, key, hint }]) =>
        h("button", { type: "button", title: hint, "data-key": word, "aria-pressed": String(alert.verdict === word), onclick: () => judge(word) },
          alert.verdict === word ? state : action, h("kbd", { "aria-hidden": "true" }, key))),
      h("button", { type: "button", "data-key": "suppress", onclick: suppress }, "Suppress…", h("kbd", { "aria-hidden": "true" }, "s")),
    );
    fill(body, evidence(alert, Math.max(body.clientWidth, 200)));
  }

  const verdictKeys = Object.entries(VERDICTS).map(([word, { key }]) => [key, () => judge(word)]);
  return { element, show, keys: { ...Object.fromEntries(verdictKeys), s: suppress, n: () => note.focus() } };
}
