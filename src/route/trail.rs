//! What a request picks up on its way through steps, sign-in and other routes. Most requests have no trail.

use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};

use super::capture::Key;
use super::path::Path;
use super::reply_header::ReplyHeader;
use super::request::Request;
use crate::config::FieldName;
use crate::failure::Cause;

/// How often one request may be routed again.
const MAX_HOPS: u8 = 10;

#[derive(Clone, Default)]
pub struct Trail<'t> {
    pub(super) purpose: Purpose,
    /// The path and query, if they are no longer the client's.
    pub(super) target: Option<PathAndQuery>,
    /// Whether the path has changed since its route was found, so that it no longer has that route's prefix.
    pub(super) has_left_prefix: bool,
    /// The captures of the routes and steps so far. A later entry hides an earlier one.
    pub(super) captures: Vec<(Key<'t>, Vec<u8>)>,
    /// The variables that steps have set.
    pub(super) values: Vec<(&'t str, Value<'t>)>,
    /// The reply headers of a step, which replace the route's.
    pub(super) reply_headers: Option<&'t [ReplyHeader]>,
    /// The headers that only an auth service may supply, on whichever route the request ends.
    pub(super) auth_only_headers: Vec<&'t FieldName>,
    pub(super) auth: Option<AuthAnswer>,
    /// Whether a route's limits have counted the request. Later routes do not count it again, because it could then
    /// wait for the slot that it already holds.
    pub(super) is_counted: bool,
    hops: u8,
}

/// The value of a `{var.NAME}`.
#[derive(Clone)]
pub enum Value<'t> {
    /// The configuration spells it out, so it may name any host.
    Listed(&'t str),
    /// The request may have had a part in it.
    Computed(Vec<u8>),
    /// It holds part of a path, which reads otherwise once it is decoded.
    Escaped { sent: Vec<u8>, decoded: Vec<u8> },
}

/// How a template spells the path and its captures.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Spelling {
    /// With the client's escapes, as a URL needs them.
    #[default]
    Sent,
    /// One spelling for each path, as whatever judges by it needs. Otherwise `/%61dmin` would pass a test for `/admin`.
    Decoded,
}

impl Value<'_> {
    pub fn spelt(&self, spelling: Spelling) -> &[u8] {
        match (self, spelling) {
            (Self::Listed(text), _) => text.as_bytes(),
            (Self::Computed(bytes), _) => bytes,
            (Self::Escaped { sent, .. }, Spelling::Sent) => sent,
            (Self::Escaped { decoded, .. }, Spelling::Decoded) => decoded,
        }
    }
}

/// Why a request is being routed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Purpose {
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

impl AuthAnswer {
    /// Why the request is not let in, if it is not.
    pub fn refusal(&self) -> Option<Cause> {
        match self.status.as_u16() {
            200..300 => None,
            401 => Some(Cause::AuthRequired),
            403 => Some(Cause::AuthDenied),
            _ => Some(Cause::AuthFailed),
        }
    }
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

    /// Adds captures. As in nginx, a match replaces the numbered groups of the one before.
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
