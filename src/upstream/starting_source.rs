//! When a webhook that has waited for its source to come back goes again, where no spool takes it.
//!
//! An event source opens its port before all its endpoints are registered, and answers 404 until they are. Every webhook
//! that has waited reaches it in that very moment. A 404 says that nothing was done, so the webhook can go again.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::replay::Replay;
use super::request::{Request, RequestBody, is_read_only};
use super::settings::Settings;
use crate::budget::share;

/// For how long after its return a source's 404 is put down to its start. The sender waits for so long if the path is wrong.
const STARTING_TIME: Duration = Duration::from_secs(5);

/// A source that has just come back, as one webhook finds it.
pub struct StartingSource {
    back_since: Instant,
    body: Option<Replay>,
}

impl StartingSource {
    pub const PAUSE: Duration = Duration::from_millis(250);

    /// Begins to keep the body of a request that has waited out an outage, if it is such a webhook.
    ///
    /// One with a connect deadline is in the hands of the spool, which has its own rule for a 404. While memory is tight,
    /// there is no room for copies of a whole backlog.
    #[cold]
    pub fn meet(settings: &Settings, request: &Request<'_>, body: &mut Option<RequestBody>) -> Option<Box<Self>> {
        let is_webhook = settings.takes_webhooks && !is_read_only(&request.head.method);
        if !is_webhook || request.connect_deadline.is_some() || share::is_tight() {
            return None;
        }
        let source =
            Self { back_since: Instant::now(), body: body.take().map(|body| Replay::new(Some(body), u64::MAX)) };
        *body = source.next_body();
        Some(source.into())
    }

    /// Whether the webhook should go again after this answer.
    pub fn may_take_it_later(&self, status: StatusCode) -> bool {
        status == StatusCode::NOT_FOUND
            && self.back_since.elapsed() < STARTING_TIME
            && self.body.as_ref().is_none_or(Replay::can_repeat)
    }

    /// The body from its start. This ends an upload that is still under way.
    pub fn next_body(&self) -> Option<RequestBody> {
        self.body.as_ref().map(Replay::next_body)
    }
}
