//! What happens to a request between the client's connection and the upstream's. Start at `handler`.

mod activity;
mod admission;
mod auth;
mod client;
mod compiled;
mod compress;
mod compressor;
mod detour;
mod encoder;
mod eviction;
mod files;
mod forward;
mod handler;
mod location;
mod normalise;
mod on_error;
pub mod outbound;
mod own_reply;
mod relay;
mod reply_body;
mod request_body;
mod transaction;
mod unparsed;
mod webhook;
mod worker;

pub use activity::{Held, Stall, State};
pub use client::Client;
pub use compiled::Compiled;
pub use handler::{decide, handle};
pub use normalise::{escape_target, normalise};
pub use on_error::head_for;
pub use relay::{Outcome, Relay};
pub use reply_body::ReplyBody;
pub use unparsed::Unparsed;
pub use webhook::Webhooks;
pub use worker::{Phase, Worker};
