//! Reaching upstreams: DNS, connecting, each worker's pools, and the exchange itself. Start at `send`.
//!
//! A route has an `Upstream`, which has an `Origin` for each host name, which has an `Endpoint` for each address, which
//! holds the idle connections. None of these is shared between workers, so a request takes no lock.

mod body;
mod connect;
pub mod dns;
mod endpoint;
mod error;
mod hosts;
pub mod http1;
mod http2;
mod network;
mod origin;
mod outage;
mod probe;
mod request;
mod send;
mod settings;
mod tls;

pub use body::ResponseBody;
pub use endpoint::Endpoint;
pub use error::{Delivery, SendError};
pub use hosts::Upstream;
pub use network::Network;
pub use origin::Origin;
pub use probe::probe;
pub use request::{Protocol, Request, RequestBody};
pub use send::Sender;
pub use settings::Settings;
