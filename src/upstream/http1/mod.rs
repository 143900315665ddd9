//! HTTP/1.1 to an upstream, in the request's own task. Start at `exchange`.
//!
//! `head` and `decoder` read a reply without any I/O. `upload` writes the request, `body` streams the rest of a reply
//! that did not come with its head, and `pool` keeps the connection afterwards, if `unread` allows that.

mod body;
mod connection;
mod decoder;
mod download;
mod duplex;
mod exchange;
mod head;
mod pool;
mod unread;
mod upload;

pub use body::Streaming;
pub use connection::Connection;
pub use decoder::{Decoded, Decoder};
pub use download::Download;
pub use exchange::{Received, exchange};
pub use head::{Head, HeadReader, Reuse};
pub use pool::{Checkout, Pool};
pub use upload::{CHUNK_END, LAST_CHUNK, chunk_size_line};
