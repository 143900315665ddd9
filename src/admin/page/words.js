// Numbers, times and failure causes, as people read them.

/** Stands for a figure that is not known. */
export const NONE = "–";

/**
 * A title for each cause that an operator may have to repair, and where to look. The codes are those of failure.rs.
 * @type {Record<string, [string, string]>}
 */
const CAUSES = {
  dns_not_found: ["Name not in DNS", "Check the Service's name and namespace, and that it is installed."],
  dns_unavailable: ["DNS not answering", "Check the cluster's DNS pods, and any NetworkPolicy on port 53."],
  connection_refused: ["Connection refused", "The Service may have no ready pod, or nothing listens on this port."],
  unreachable: ["Unreachable", "There is no way from the router to this upstream."],
  connect_timeout: ["Connect timed out", "Packets are being dropped. Check the Service's port and any NetworkPolicy."],
  tls_failed: ["TLS failed", "Check that the port speaks TLS, and that the route trusts its certificate."],
  tls_timeout: ["TLS timed out", "The port accepts connections, but does not finish the handshake."],
  send_timeout: ["Upload timed out", "The service stopped reading the request."],
  response_timeout: ["Reply timed out", "The service took the request, but did not answer in time."],
  silence_timeout: ["Stream timed out", "The service began its reply, and then fell silent."],
  connection_closed: ["Closed without a reply", "The service may have crashed, or this port may expect TLS."],
  bad_response: ["Invalid reply", "This port may not speak HTTP, or may expect TLS."],
  reply_cut_short: ["Reply cut short", "The service may have restarted during its reply."],
  connection_lost: ["Upstream vanished", "Its pod or node went away without closing the connection."],
  queue_full: ["Queue full", "The service is slower than its traffic. Check it, or the route's concurrency."],
  queue_timeout: ["Waited too long", "The service is slower than its traffic. Check it, or the route's concurrency."],
  memory_exhausted: ["Short of memory", "Look for a flood in the log. If the traffic is real, add memory or replicas."],
  evicted: ["Closed to free memory", "Look for a flood in the log. If the traffic is real, add memory or replicas."],
  too_many_connections: ["Too many connections", "Check the limits on connections and descriptors, or add replicas."],
  injected: ["Injected error", "The route has a fault setting."],
  overloaded: ["Router overloaded", "Check the limit on file descriptors, and the number of replicas."],
  loop: ["Routing loop", "The upstream's address is the router's own."],
};

/** @param {string} code */
export function causeTitle(code) {
  return CAUSES[code]?.[0] ?? code.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
}

/** @param {string} code */
export function causeAdvice(code) {
  return CAUSES[code]?.[1] ?? "";
}

const twoDigits = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });
const threeDigits = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function number(value) {
  return (value < 100 ? twoDigits : threeDigits).format(value);
}

/** @param {number | undefined} value */
export function perSecond(value) {
  return value === undefined ? NONE : `${number(value)}/s`;
}

/** @param {number | undefined} share From 0 to 1. */
export function percent(share) {
  return share === undefined ? NONE : `${number(share * 100)}%`;
}

/** @param {number | undefined} ms */
export function latency(ms) {
  if (ms === undefined) return NONE;
  return ms < 1000 ? `${number(ms)} ms` : `${number(ms / 1000)} s`;
}

/** @param {number} ms */
export function period(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {number} ms */
export function ago(ms) {
  return ms < 2000 ? "just now" : `${period(ms)} ago`;
}

/** @param {number} epochMs */
export function clock(epochMs) {
  return new Date(epochMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
