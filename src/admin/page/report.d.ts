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
  latencyBoundsMs: number[];
  routes: Route[];
  recentFailures: Failure[];
}

export interface Route {
  name: string;
  match: string;
  action: string;
  hasUpstream: boolean;
  limits?: string[];
  hosts: Host[];
  lastFailure: Failure | null;
  counts: Counts | null;
}

export interface Counts {
  /** From 1xx to 5xx. */
  byClass: number[];
  /** One for each of `latencyBoundsMs`, and one for all that took longer. */
  byLatency: number[];
  openRequests: number;
  openWebsockets: number;
}

export interface Host {
  host: string;
  addresses: string[];
  /** By address, once a request or a check has gone there. */
  conditions: Record<string, string>;
  staleSeconds: number | null;
  cause: string | null;
  error: string | null;
}

export interface Failure {
  timeMs: number;
  requestId: string;
  route: string;
  method: string;
  target: string;
  status: number;
  cause: string;
  failed: "client" | "router" | "upstream";
  message: string;
  upstream: string | null;
  address: string | null;
  count: number;
}
