//! Reaching upstreams: DNS, connecting, each worker's pools, and the exchange itself. Start at `send`.
//!
//! A route has an `Upstream`, which has an `Origin` for each host name, which has an `Endpoint` for each address, which
//! holds the idle connections. None of these is shared between workers, so a request takes no lock. Only what is known
//! of an address's health is.

mod assessor;
mod availability;
mod body;
mod connect;
mod connect_deadline;
mod dial;
pub mod dns;
mod endpoint;
mod error;
mod failover;
mod health_check;
mod hosts;
pub mod http1;
mod http2;
mod members;
mod network;
mod origin;
mod outcome;
mod probe;
mod race;
mod reconnect;
mod replay;
mod request;
mod reserve;
mod send;
mod settings;
mod starting_source;
mod tls;

pub use assessor::Assessor;
pub use body::ReplyBody;
pub use connect_deadline::ConnectDeadline;
pub use endpoint::Endpoint;
pub use error::{Delivery, SendError};
pub use failover::Failover;
pub use health_check::check_health;
pub use hosts::Upstream;
pub use network::Network;
pub use origin::Origin;
pub use probe::probe;
pub use request::{Protocol, Request, RequestBody, is_read_only, is_repeatable};
pub use send::Sender;
pub use settings::{Settings, literal_address};
