//! Access logs, other messages, counters and traces.

mod attempt;
mod calendar;
pub mod counters;
mod custom_line;
pub mod debug_log;
mod escape;
pub mod http2_refusals;
mod latency;
mod line;
pub mod mask;
pub mod messages;
pub mod output;
pub mod recent;
mod record;
mod recorder;
mod redact;
mod route_label;
mod secret;
mod span;
mod stopwatch;
mod tally;
pub mod traces;
mod webhook_note;

pub use attempt::{Attempt, ConnectionUse, UpstreamLabel};
pub(crate) use debug_log::debug_line;
pub use escape::write_hex_escaped;
pub use record::{Custody, Record, UploadProgress};
pub use recorder::Recorder;
pub use redact::redact;
pub use route_label::RouteLabel;
pub use tally::Tally;
pub use webhook_note::{Fate, Stage, WebhookNote};
