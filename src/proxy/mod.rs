//! What happens to a request between the client's connection and the upstream's. Start at `handler`.

mod activity;
mod admission;
mod client;
mod compiled;
mod compress;
mod compressor;
mod encoder;
mod eviction;
mod forward;
mod handler;
mod location;
mod normalise;
pub mod outbound;
mod own_reply;
mod relay;
mod reply_body;
mod request_body;
mod transaction;
mod worker;

pub use activity::{Held, Stall, State};
pub use client::Client;
pub use compiled::Compiled;
pub use handler::{decide, handle};
pub use normalise::normalise;
pub use relay::{Outcome, Relay};
pub use reply_body::ReplyBody;
pub use worker::{Phase, Worker};
