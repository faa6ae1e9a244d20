// An incident's note. What is typed belongs to the incident that was on screen, and is saved on leaving the field.
import { alertPath, api } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./state.js";
import { toast } from "./toast.js";

export function noteField() {
  const field = h("textarea", { name: "note", rows: 1, maxlength: 2000, placeholder: "Note", "aria-label": "Note" });
  const state = h("small", { class: "muted", "aria-live": "polite" });
  const drafts = new Map(); // by incident, until they are saved: {text, was, saving, problem}
  let shown = { id: null, note: "" };
  let fitted = null; // what the field's height was last fitted to
  const isFocused = () => document.activeElement === field;

  async function save(id, draft) {
    const { text, was } = draft;
    draft.saving = true;
    try {
      const saved = await api(`${alertPath(id)}/note`, { method: "PUT", body: { note: text, was } });
      if (draft.text === text) drafts.delete(id);
      Object.assign(draft, { was: text, problem: null });
      if (id === shown.id) shown = { id, note: text, isSaved: true };
      if ((saved.note ?? "") !== text) toast("Someone else has changed this note too. Both texts are kept.");
      refresh();
    } catch (error) {
      if (!draft.problem) toast(`The note is not saved yet: ${error.message}`);
      draft.problem = error.message;
    }
    draft.saving = false;
    showState();
  }

  function saveDrafts(wanted = () => true) {
    for (const [id, draft] of drafts) if (!draft.saving && wanted(id)) save(id, draft);
  }

  function showState() {
    const draft = drafts.get(shown.id);
    const unsaved = draft?.problem ? `Not saved: ${draft.problem}` : "Enter saves. Shift-Enter starts a line.";
    state.textContent = draft ? unsaved : shown.isSaved ? "Saved." : "";
    const content = `${field.clientWidth} ${field.value}`;
    if (content === fitted) return; // measuring shrinks it for a moment, which can scroll the page
    fitted = content;
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight + 2}px`;
  }

  function show({ id, note }) {
    shown = { id, note: note ?? "", isSaved: id === shown.id && shown.isSaved };
    const text = drafts.get(id)?.text ?? shown.note;
    if (field.value !== text) field.value = text;
    saveDrafts((each) => each !== id || !isFocused()); // those that failed before
    showState();
  }

  field.addEventListener("input", () => {
    drafts.set(shown.id, Object.assign(drafts.get(shown.id) ?? { was: shown.note }, { text: field.value }));
    showState();
  });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.blur();
  });
  field.addEventListener("blur", () => saveDrafts());
  for (const name of ["hashchange", "pagehide"]) addEventListener(name, () => saveDrafts());
  addEventListener("beforeunload", (event) => [...drafts.values()].some((draft) => draft.problem) && event.preventDefault());
  return { element: h("div", { class: "note" }, field, state), show, isFocused, focus: () => field.focus() };
}
