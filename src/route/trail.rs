//! What a request picks up on its way through steps, sign-in and other routes. Most requests have no trail.

use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};

use super::path::Path;
use super::reply::ReplyHeader;
use super::request::Request;
use super::scope::{Key, Value};
use crate::config::FieldName;
use crate::failure::Cause;

/// How often one request may be routed again.
const MAX_HOPS: u8 = 10;

#[derive(Clone, Default)]
pub struct Trail<'t> {
    pub(super) errand: Errand,
    /// The path and query, if they are no longer the client's.
    pub(super) target: Option<PathAndQuery>,
    /// Whether the path has changed since its route was found, so that it no longer has that route's prefix.
    pub(super) has_left_prefix: bool,
    /// A later entry hides an earlier one.
    pub(super) captures: Vec<(Key<'t>, Vec<u8>)>,
    pub(super) values: Vec<(&'t str, Value<'t>)>,
    /// Those of a step, which replace the route's.
    pub(super) reply_headers: Option<&'t [ReplyHeader]>,
    /// The headers that only an auth service may supply, on whichever route the request ends.
    pub(super) vouched: Vec<&'t FieldName>,
    pub(super) auth: Option<AuthAnswer>,
    /// Whether a route's limits have counted it. Those of later routes do not, or it could wait for its own place.
    pub(super) is_counted: bool,
    hops: u8,
}

/// Why a request is being routed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Errand {
    #[default]
    Serve,
    /// To find what answers in place of an error. A second error is not handed on.
    ReplaceError,
    /// To find the service that is asked about it. No access rule applies, since the client never sees the route.
    Authorize,
}

/// The head of an auth service's reply.
#[derive(Clone, Default)]
pub struct AuthAnswer {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

impl<'t> Trail<'t> {
    pub fn target(&self) -> Option<&str> {
        self.target.as_ref().map(PathAndQuery::as_str)
    }

    /// Counts one more routing.
    pub(super) fn hop(&mut self) -> Result<(), Cause> {
        self.hops += 1;
        if self.hops > MAX_HOPS { Err(Cause::RewriteLoop) } else { Ok(()) }
    }

    /// As in nginx, a match replaces the numbered groups of the one before.
    pub(super) fn keep(&mut self, captures: Vec<(Key<'t>, Vec<u8>)>) {
        if captures.iter().any(|(key, _)| matches!(key, Key::Group(_))) {
            self.captures.retain(|(key, _)| matches!(key, Key::Named(_)));
        }
        self.captures.extend(captures);
    }
}

/// The path that a request has now, given its trail's target.
pub fn current_path<'a>(request: Request<'a>, target: Option<&'a PathAndQuery>) -> Result<Path<'a>, Cause> {
    Path::parse(target.map_or(request.head.uri.path(), PathAndQuery::path)).ok_or(Cause::BadPath)
}
