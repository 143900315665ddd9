// What the inspector's API gives. The source of these is view.rs.

interface ExchangeSummary {
  id: number;
  replayOf: number | null;
  timeMs: number;
  method: string;
  target: string;
  route: string;
  requestId: string | null;
  /** The sender's id for a webhook, and its name for the event. */
  delivery: string | null;
  event: string | null;
  status: number | null;
  waitMs: number | null;
  /** Null while the request is open. */
  durationMs: number | null;
  failure: string | null;
  requestBytes: number;
  replyBytes: number;
}

interface CapturedMessage {
  headers: [string, string][];
  body: { bytes: number; text: string; notes: string[] };
  trailers: [string, string][];
}

interface ExchangeDetail {
  summary: ExchangeSummary;
  target: string;
  protocol: string;
  tls: boolean;
  upstream: string | null;
  request: CapturedMessage;
  reply: CapturedMessage | null;
  reason: string | null;
  /** Why the request cannot be made again. */
  obstacle: string | null;
  revealed: boolean;
  curl: { command: string; bodyMasked: boolean } | null;
}
