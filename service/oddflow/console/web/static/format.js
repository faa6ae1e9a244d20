export const SEVERITIES = ["critical", "high", "medium", "low"];
export const usesLocalTime = () => localStorage.zone === "local";
export const zoneOffset = (time) => (usesLocalTime() ? -new Date(time).getTimezoneOffset() * 60000 : 0);

/** As 2015-01-22 11:50:14, in the chosen zone. */
export function stamp(time) {
  const shifted = new Date(new Date(time).getTime() + zoneOffset(time));
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** The time of a stamp in the chosen zone. */
export const fromStamp = (text) => Date.parse(usesLocalTime() ? text : `${text}Z`);

export function period(from, to) {
  const [start, end] = [stamp(from), stamp(to)];
  const rest = start === end ? "" : ` to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
  return `${start}${rest}${usesLocalTime() ? "" : " UTC"}`;
}

export function duration(milliseconds) {
  const units = [[86400000, "days"], [3600000, "h"], [60000, "min"]];
  const [size, name] = units.find(([size]) => milliseconds >= 2 * size) ?? (milliseconds < 1000 ? [1, "ms"] : [1000, "s"]);
  return `${Math.round(milliseconds / size)} ${name}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const whole = (value) => Math.round(value).toLocaleString("en");
export const number = (value) => (Math.abs(value) >= 100 && Math.abs(value) < 1e5 ? whole(value) : compact.format(value));
export const percent = (share) => `${share > 0 && share < 0.01 ? +(share * 100).toPrecision(1) : Math.floor(share * 100)}%`;
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function scaled(value, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(value || 1) / 3)));
  return `${+(value / 1000 ** power).toPrecision(3)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

export const bytes = (count) => scaled(count, "B");

/** Characters that would reorder or hide text are spelt out. */
export const visible = (text) => text.replace(/\p{C}/gu, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);

export function title(name) {
  const words = visible(name).replaceAll("_", " ").replace(/\b(arp|dga|dhcp|dns|icmp|ip|ntlm|ga-ldof)\b/g, (word) => word.toUpperCase());
  const spelt = words.replace(/\b(dos|mdns|netbios)\b/, (word) => ({ dos: "DoS", mdns: "Multicast DNS", netbios: "NetBIOS" })[word]);
  return spelt.charAt(0).toUpperCase() + spelt.slice(1);
}

export const protocol = (value) => ({ 1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6" })[value] ?? `IP ${value}`;
export const hasPorts = (value) => [6, 17, 132].includes(value);
export const service = (value, port) => (hasPorts(value) ? `${protocol(value)} ${port}` : protocol(value));
export const endpoint = (address, port) => (address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`);
