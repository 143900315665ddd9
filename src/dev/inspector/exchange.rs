//! A request and its reply, as far as they are kept. Nothing here is masked yet, so that a request can be sent again.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::{Method, StatusCode, Version};

use crate::message::{Fields, Identity, Name, name};

/// Enough for all but the rarest webhooks.
pub const REQUEST_BODY_LIMIT: usize = 1 << 20;
pub const REPLY_BODY_LIMIT: usize = 64 << 10;
/// What a field takes besides its line, at most.
const FIELD_OVERHEAD: usize = 32;

#[derive(Clone)]
pub struct Exchange {
    pub id: u64,
    /// The exchange whose request this one repeats.
    pub replay_of: Option<u64>,
    pub time_ms: i64,
    pub client: IpAddr,
    pub listener: SocketAddr,
    pub is_tls: bool,
    pub method: Method,
    pub target: String,
    pub version: Version,
    pub is_grpc: bool,
    pub webhook: Identity,
    pub request: Message,
    pub reply: Option<Reply>,
    pub handling: Handling,
}

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    /// From the request's head to the reply's.
    pub wait: Duration,
    pub message: Message,
}

/// What the router knows of the request. It is filled in when the reply begins, and again at the end.
#[derive(Clone, Default)]
pub struct Handling {
    pub route: String,
    pub upstream: Option<String>,
    pub failure: Option<String>,
    pub request_id: Option<String>,
    /// `None` while the request is open.
    pub duration: Option<Duration>,
}

#[derive(Clone)]
pub struct Message {
    pub headers: Fields,
    pub trailers: Fields,
    /// The body's first bytes.
    pub start: Vec<u8>,
    /// How much of the body has passed.
    pub length: u64,
    /// Whether the body's end has passed too.
    pub has_ended: bool,
}

impl Message {
    pub fn new(headers: &Fields, has_ended: bool) -> Self {
        Self { headers: headers.clone(), trailers: Fields::default(), start: Vec::new(), length: 0, has_ended }
    }

    pub fn append(&mut self, data: &[u8], limit: usize) {
        self.length += data.len() as u64;
        self.start.extend_from_slice(&data[..data.len().min(limit - self.start.len())]);
        self.start.shrink_to(limit);
    }

    fn size(&self) -> usize {
        let size_of_fields = |fields: &Fields| fields.size_hint() + fields.len() * FIELD_OVERHEAD;
        size_of_fields(&self.headers) + size_of_fields(&self.trailers) + self.start.capacity()
    }
}

impl Exchange {
    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        let reply = self.reply.as_ref().map_or(0, |reply| reply.message.size());
        size_of::<Self>() + self.method.as_str().len() + self.target.len() + self.request.size() + reply
    }

    /// Why the request cannot be made again exactly as it came, if it cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        let request = &self.request;
        let declared = request.headers.get(name::CONTENT_LENGTH).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
        if self.is_grpc {
            Some("It is a gRPC call.")
        } else if request.headers.get(name::UPGRADE).is_some_and(|it| it.eq_ignore_ascii_case(b"websocket")) {
            Some("It opens a WebSocket.")
        } else if request.length.max(declared.unwrap_or(0)) > REQUEST_BODY_LIMIT as u64 {
            Some("Its body was too large to keep: the limit is 1 MiB.")
        } else if !request.has_ended || declared.is_some_and(|length| length != request.length) {
            Some("Its body has not arrived in full.")
        } else if !request.trailers.is_empty() {
            Some("It has trailers.")
        } else {
            None
        }
    }

    /// The request's headers, but for those that describe how its first connection carried it.
    pub fn end_to_end_headers(&self) -> impl Iterator<Item = (Name<'_>, &[u8])> {
        self.request.headers.iter().filter(|(field, _)| !name::FRAMING.contains(*field) && *field != name::EXPECT)
    }

    /// Whether the request announced a body, even an empty one.
    pub fn has_request_body(&self) -> bool {
        self.request.length > 0 || self.request.headers.get(name::CONTENT_LENGTH).is_some()
    }
}
