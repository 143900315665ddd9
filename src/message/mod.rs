//! Requests and replies, whichever protocol carries them.
//!
//! A head keeps the bytes that it came as, with the position of each field. Routes, logs and the outgoing head borrow from
//! those, and names keep their case. HTTP/2 converts to and from hyper's header map at its own edge.

mod body;
mod cookie;
mod fields;
pub mod name;
mod reply;
mod request;
mod request_id;
mod webhook_identity;

pub use body::{Body, Frames, Piece, Transfer, next_piece, poll_frame};
pub use cookie::{Attribute, rewrite_cookie};
pub use fields::{ConnectionOptions, Fields, http_date, tokens, write_field};
pub use name::{Name, NameSet};
pub use reply::Reply;
pub use request::{RequestHead, escape_target};
pub use request_id::RequestId;
pub use webhook_identity::{Identity, is_retried_by_sender};
