//! HTTP/1 as bytes, for both sides of the proxy. Nothing here does I/O.
//!
//! `head` collects a head, which `request` or `reply` parses with httparse. Either decides the body's `Framing` once, by
//! RFC 9112, and refuses whatever leaves a doubt. `decoder` then finds the body's data and its end. The other side gets
//! framing that `encoder` writes anew, and never the fields or chunk lines that came.

mod decoder;
pub mod encoder;
mod framing;
mod head;
mod refused;
mod reply;
mod request;

pub use decoder::{Decoded, Decoder};
pub use framing::Framing;
pub use refused::Refused;
pub use reply::{ReplyHead, ReplyReader, Reuse};
pub use request::RequestReader;
