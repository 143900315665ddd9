//! What a request picks up on its way through steps, sign-in and other routes, for templates to read.

use std::cell::RefCell;

use http::StatusCode;
use http::uri::PathAndQuery;

use super::capture::{Capture, Key};
use super::reply_header::ReplyHeader;
use super::value::{Spelling, Value};
use crate::config::UpstreamUrl;
use crate::failure::Cause;
use crate::message::{Fields, Name};

#[derive(Clone, Default)]
pub struct Trail<'t> {
    pub purpose: Purpose,
    /// The path and query, if they are no longer the client's.
    pub target: Option<PathAndQuery>,
    /// Whether the path has changed since its route was found, so that it no longer has that route's prefix.
    pub(super) has_left_prefix: bool,
    /// Whether the path of an error page has made a GET of the request. The reply's headers see only the client's head.
    pub(super) has_become_get: bool,
    /// Whether `bodySizeByPath` has let the body's length pass, so that a route that is reached by name takes it too.
    pub(super) is_length_accepted: bool,
    /// The captures of the routes and steps so far. A later entry hides an earlier one.
    pub(super) captures: Vec<Capture<'t>>,
    /// The variables that steps have set, and those of maps that are looked up only once.
    pub(super) values: RefCell<Vec<(&'t str, Value<'t>)>>,
    /// The reply headers of a step, which replace the route's.
    pub(super) reply_headers: Option<&'t [ReplyHeader]>,
    /// The headers that only an auth service may supply, on whichever route the request ends. A later entry wins.
    pub(super) auth_headers: Vec<(Name<'t>, Option<Vec<u8>>)>,
    pub auth: Option<Box<AuthAnswer>>,
    /// These two are the present route's.
    pub(super) upstream: Option<&'t UpstreamUrl>,
    pub(super) spelling: Spelling,
}

/// Why a request is being routed. It never goes back to an earlier one of these.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    #[default]
    Serve,
    /// To find what a folder has sent it on to. The log keeps the folder's route.
    Substitute,
    /// To find what answers in place of an error. A second error is not handed on.
    ReplaceError,
    /// To find the service that is asked about it. Nobody is turned away by who they are, since
    /// the client never sees the route.
    Authorize,
}

/// The head of an auth service's reply.
#[derive(Clone, Default)]
pub struct AuthAnswer {
    pub status: StatusCode,
    pub fields: Fields,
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
    /// Adds the groups of a regex. As in nginx, they replace the numbered groups of the match before.
    pub(super) fn keep_groups(&mut self, groups: impl Iterator<Item = Capture<'t>>) {
        self.captures.retain(|capture| matches!(capture.key, Key::Named(_)));
        // `extend` would ask for one group at a time, which is slow for nested iterators.
        groups.for_each(|capture| self.captures.push(capture));
    }
}
