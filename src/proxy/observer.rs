//! Where `dev`'s inspector watches requests. `serve` installs no observer, so nothing there can capture a body.

use std::sync::OnceLock;

use futures_util::future::LocalBoxFuture;
use http::StatusCode;

use crate::message::{Fields, Piece};
use crate::route::Request;
use crate::telemetry::Record;
use crate::upstream::RequestBody;

static INSTALLED: OnceLock<Box<dyn Observer>> = OnceLock::new();

pub trait Observer: Send + Sync {
    /// Called before the request is routed. It may wrap the body, to see it pass.
    fn on_request(&self, request: Request<'_>, body: &mut Option<RequestBody>) -> Box<dyn Observation>;
}

/// One request that is being watched. The methods are called in this order, and only `on_end` is called for certain.
pub trait Observation {
    /// The reply is ready and waits for this: the last chance to read a request body that nobody has wanted.
    fn before_reply(&mut self) -> LocalBoxFuture<'_, ()>;

    fn on_reply(&self, status: StatusCode, fields: &Fields, record: &Record);

    /// A part of the reply's body, as the client gets it.
    fn on_piece(&self, piece: &Piece);

    fn on_end(&self, record: &mut Record);
}

/// Takes effect for the workers that start afterwards. There is one observer in a process.
pub fn install(observer: impl Observer + 'static) {
    INSTALLED.get_or_init(|| Box::new(observer));
}

pub(super) fn installed() -> Option<&'static dyn Observer> {
    INSTALLED.get().map(Box::as_ref)
}

/// Holds a reply back until `before_reply` is done. `unsent` is the request's body, if no upstream has taken it.
pub(super) async fn hold<R>(reply: R, observation: &mut dyn Observation, unsent: &mut Option<RequestBody>) -> R {
    *unsent = None;
    observation.before_reply().await;
    reply
}
