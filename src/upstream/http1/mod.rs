//! HTTP/1.1 to an upstream, in the request's own task. Start at `exchange`.
//!
//! `upload` writes the request, `body` streams the rest of a reply that did not come with its head, and `pool` keeps the
//! connection afterwards, if `unread` allows that.

mod body;
mod connection;
mod download;
mod duplex;
mod exchange;
mod pool;
mod unread;
mod upload;

pub use connection::Connection;
pub use download::Download;
pub use exchange::exchange;
pub use pool::{Checkout, Pool};
