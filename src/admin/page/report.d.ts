// status.json, as src/admin/status.rs writes it. Only the type checker reads this file.

export interface Report {
  version: string;
  nowMs: number;
  startedMs: number;
  draining: boolean;
  listening: string[];
  workers: number;
  connections: number;
  cpuSeconds: number | null;
  residentBytes: number | null;
  memory: { limitBytes: number; pressure: string };
  droppedLogLines: number;
  config: { source: string; loadedMs: number; reloads: number; error: string | null };
  certificates: Certificate[];
  /** Every request since the start, answered or not. */
  requests: number;
  /** Every reply since the start, from 1xx to 5xx. */
  byClass: number[];
  routes: Route[];
  unlistedRoutes: number;
  routesInTrouble: number;
  /** The latest of each kind. */
  recentFailures: Request[];
  webhooks?: { lostTotal: number; uncertainTotal: number; lost: Webhook[]; spool: Spool | null };
  /** Only in `dev`. */
  inspector: boolean;
}

export interface Certificate {
  file: string;
  role: string;
  expiresMs: number;
  lifetimeMs: number;
}

export interface Route {
  name: string;
  match: string;
  hosts: string[];
  action: string;
  hasUpstream: boolean;
  limits: string[];
  health: Health;
  upstreams: Upstream[];
  unlistedUpstreams: number;
  /** Null until its first request. */
  counts: Counts | null;
}

export interface Health {
  state: "idle" | "healthy" | "recovered" | "slow" | "degraded" | "hung" | "failing";
  /** What is wrong or, where all is well, what last was. */
  reason: { cause: string; title: string; message: string; advice: string; ageMs: number } | null;
}

export interface Counts {
  /** Counts of different series have nothing to do with each other. */
  series: number;
  /** Answered or not. */
  requests: number;
  /** Replies, from 1xx to 5xx. */
  byClass: number[];
  /** Milliseconds in rising order, each with its number of replies. */
  latencies: [number, number][];
  openRequests: number;
  openWebsockets: number;
}

export interface Upstream {
  name: string;
  health: Health;
  addresses: Address[];
  unlistedAddresses: number;
}

export interface Address {
  address: string;
  health: Health;
  /** Whether the balancer uses it. */
  condition: "up" | "failing" | "unreachable" | "set_aside" | "down";
}

export interface Request {
  timeMs: number;
  requestId: string;
  route: string;
  method: string;
  target: string;
  status: number;
  cause: string;
  title: string;
  failed: "client" | "router" | "upstream";
  message: string;
  upstream: string | null;
  address: string | null;
  responseMs: number;
  count: number;
}

export interface Webhook {
  fate: "delivered" | "waiting" | "refused" | "uncertain" | "lost";
  timeMs: number;
  requestId: string;
  route: string;
  source: string;
  delivery: string | null;
  event: string | null;
  hookId: string | null;
  repositoryId: string | null;
  spoolId: number | null;
  status: number;
  cause: string | null;
  message: string;
}

/** requests.json */
export interface FoundRequests {
  found: number;
  requests: Request[];
}

/** webhooks.json */
export interface FoundWebhooks {
  found: number;
  webhooks: Webhook[];
  /** Why the spool could not be searched. */
  error: string | null;
}

interface Backlog {
  error: string | null;
  bytes: number;
  pending: number;
  uncertain: number;
  failed: number;
}

export interface Spool extends Backlog {
  limitBytes: number;
  sources: SpoolSource[];
}

export interface SpoolSource extends Backlog {
  source: string;
  /** When the oldest webhook came. */
  oldestMs: number | null;
}
