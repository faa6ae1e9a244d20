// The sensor's health.
import { empty, fill, h, meter, table, tile } from "./dom.js";
import { duration, number, percent, period, title, visible, whole } from "./format.js";

/** The tone and the words of the header's pill. */
export function pulse({ sensor, failing, members }) {
  if (Object.keys(failing).length) return ["bad", "Needs attention"];
  if (!sensor) return ["idle", members?.length ? "Cluster" : "Stored data"];
  if (sensor.phase === "starting") return ["warn", "Starting"];
  if (sensor.phase === "finished") return ["idle", sensor.live ? "Stopped" : "Replay finished"];
  const coldest = Math.min(1, ...Object.values(sensor.warm_up));
  const doing = sensor.live ? `Live on ${sensor.source}` : "Replaying";
  if (sensor.dropped > sensor.read / 1000) return ["warn", `${doing} · dropping packets`];
  return ["good", doing + (coldest < 1 ? ` · warm-up ${percent(coldest)}` : "")];
}

function card(heading, advice, content) {
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, heading), h("p", { class: "muted" }, advice)), content);
}

function sensorCards(sensor, shed) {
  const ignored = Object.entries(sensor.ignored).map(([reason, count]) => [title(reason), whole(count)]);
  const warmUp = Object.entries(sensor.warm_up).map(([stage, share]) => [title(stage), meter(share), share < 1 ? percent(share) : "Ready"]);
  const longest = Math.max(...Object.values(sensor.stage_seconds)) || 1;
  const stages = Object.entries(sensor.stage_seconds).map(([stage, seconds]) =>
    [title(stage), meter(seconds / longest), `${number(seconds)} s`, whole(sensor.failures[stage] ?? 0)]);
  const tables = Object.keys({ ...sensor.tables, ...shed }).map((name) =>
    [title(name), name in sensor.tables ? whole(sensor.tables[name]) : "", whole(shed[name] ?? 0)]);
  return [
    card("Warm-up", "Known attacks are named from the first packet. These stages first learn what is usual.",
      table(["Stage", "", "Learned"], warmUp, [2])),
    card("Local networks", "Uploads that leave them can be exfiltration. The setting local_networks overrides them.",
      table(["Network", "Known as"], Object.entries(sensor.local_networks).map(([network, known]) => [network, title(known)]), [])),
    card("Packets", "Every packet is used, or ignored for a reason.",
      table(["", "Count"], [["Used", whole(sensor.used)], ...ignored], [1])),
    card("Stages", "Where the time goes.", table(["Stage", "", "Time", "Errors"], stages, [2, 3])),
    card("Tables", "Each sheds what is of least use. If one is too small for this site, a warning above says what can be missed.", table(["Table", "Entries", "Shed"], tables, [1, 2])),
  ];
}

function sensorTiles(sensor) {
  const clock = sensor.clock ? period(sensor.clock, sensor.clock) : "";
  const lost = `${percent(sensor.dropped / (sensor.dropped + sensor.read || 1))} of packets, by the kernel`;
  return [
    tile("Packets read", whole(sensor.read), `from ${visible(sensor.source)}`),
    tile("Dropped", whole(sensor.dropped), lost, sensor.dropped ? "high" : ""),
    tile("Flows", whole(sensor.flows), `${whole(sensor.tables.flows)} open`),
    sensor.live ? tile("Lag", duration(sensor.lag_seconds * 1000), "behind the wall clock") : tile("Replay", title(sensor.phase), clock),
  ];
}

function clusterCards(members) {
  const rows = (role, cells) => members.filter((each) => each.role === role)
    .map(({ name, silence_seconds, figures }) => [visible(name), `${duration(silence_seconds * 1000)} ago`, ...cells(figures).map((count) => whole(count ?? 0))]);
  return [
    card("Sensors", "A silent one holds nobody up for long.",
      table(["Sensor", "Heard", "Packets", "Dropped", "Rows shed"], rows("sensor", (f) => [f.packets, f.packets_dropped, f.shed_rows]), [2, 3, 4])),
    card("Partitions", "Lag is the messages that wait in Kafka.",
      table(["Partition", "Heard", "Lag", "Rows", "Late"], rows("partition", (f) => [f.lag_messages, f.rows, f.late_rows]), [2, 3, 4])),
  ];
}

export function sensorView() {
  const element = h("div", { class: "page" });

  function draw({ sensor, failing, shed, notifiers, members }) {
    const destinations = Object.entries(notifiers).filter(([name]) => name !== "console")
      .map(([name, sent]) => [name, visible(failing[`notifier ${name}`] ?? "Working"), whole(sent)]);
    const none = empty("Nothing leaves this machine", "Add ", h("code", {}, "--alertmanager"), ", ", h("code", {}, "--notify"), " or ", h("code", {}, "--eve-file"), " to be told of incidents.");
    fill(
      element,
      h("div", { class: "page-head" }, h("h1", { class: "grow" }, "Sensor"), h("a", { href: "metrics" }, "Metrics"), h("a", { href: "docs" }, "API")),
      sensor?.warnings.map((warning) => h("p", { class: "card warning" }, visible(warning))),
      sensor && h("div", { class: "tiles" }, sensorTiles(sensor)),
      h("div", { class: "columns" },
        sensor ? sensorCards(sensor, shed) : members.length ? clusterCards(members) : card("Capture", "", empty("Not capturing", "This process only serves what is stored.")),
        card("Notifiers", "What cannot be delivered waits in the store.", destinations.length ? table(["Notifier", "State", "Sent"], destinations, [2]) : none)),
    );
  }
  return { element, load: async (_, status) => () => draw(status), keys: {} };
}
