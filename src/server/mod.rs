//! Listeners, workers and the process's life: start, reload, drain.
//!
//! The main thread runs `Server`, with signals, reloads, DNS and the admin port. Each worker is a thread with a runtime
//! of its own. The first worker accepts, and gives each connection to the worker that has the fewest.

mod accept;
mod command;
mod connection;
mod ending;
mod http1;
mod http1_reply;
mod http2;
mod http2_body;
mod hyper_io;
mod inbound;
mod lifecycle;
mod load;
mod proxy_protocol;
mod seen_through;
mod sockets;
mod state;
mod ticker;
mod tls;
mod trim;
mod watcher;
mod worker;

pub use self::tls::install_issuer;
pub use lifecycle::Server;
pub use load::{Loader, compile};
pub use state::ServerState;
