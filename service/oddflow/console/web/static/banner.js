// The sensor's state, on every view: the header's pill, and the banner of faults and warnings.
import { fill, h } from "./dom.js";
import { counted, percent, title, visible } from "./format.js";
import { refresh } from "./state.js";
import { folded } from "./widgets.js";

const [pill, banner, warnings] = ["pulse", "banner", "warnings"].map((id) => document.getElementById(id));

/** The pill's tone and words. */
function pulse({ sensor, failing, members, warnings: all }) {
  if (Object.keys(failing).length) return ["bad", "Needs attention"];
  if (!sensor && all.length) return ["warn", `Stored data · ${counted(all.length, "warning")}`];
  if (!sensor) return ["idle", members?.length ? "Cluster" : "Stored data"];
  if (sensor.phase === "starting") return ["warn", "Starting"];
  const isFinished = sensor.phase === "finished";
  const [going, ended] = sensor.live ? [`Live on ${sensor.source}`, "Stopped"] : ["Replaying", "Replay finished"];
  const doing = isFinished ? ended : going;
  if (!isFinished && sensor.dropped > sensor.read / 1000) return ["warn", `${doing} · dropping packets`];
  if (sensor.warnings.length) return ["warn", `${doing} · ${counted(sensor.warnings.length, "warning")}`];
  const coldest = Math.min(1, ...Object.values(sensor.warm_up));
  return isFinished ? ["idle", doing] : ["good", doing + (coldest < 1 ? ` · warm-up ${percent(coldest)}` : "")];
}

const line = (what, why) => h("p", {}, h("strong", {}, what), " ", visible(why));

function show([tone, words], faults) {
  pill.className = tone;
  fill(pill, visible(words));
  fill(banner, faults);
}

/** Above the incidents, which they may leave incomplete. The Sensor view shows even those that were dismissed. */
function showWarnings(all, view) {
  const gist = (warning) => warning.replace(/[\d,]+/g, ""); // its counts and times may grow
  const isSensorView = view === "sensor";
  const shown = all.filter((warning) => isSensorView || (view === "incidents" && !sessionStorage.getItem(gist(warning))));
  function dismiss() {
    for (const warning of shown) sessionStorage.setItem(gist(warning), "dismissed");
    refresh();
  }
  fill(warnings, shown.length > 0 && [
    h("div", { class: "grow" }, folded(shown, 2, "warning", (some) => some.map((warning) => line("Warning:", warning)))),
    !isSensorView && h("button", { class: "plain", "data-once": true, onclick: dismiss }, "Dismiss"),
  ]);
}

export function showStatus(status, view) {
  show(pulse(status), Object.entries(status.failing).map(([part, why]) => line(`${title(part)} is failing:`, why)));
  showWarnings(status.warnings, view);
}

export const showLost = (what, why) => show(["bad", "Disconnected"], line(what, why));
