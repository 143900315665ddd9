//! Sending a webhook that has waited for its source to come back, where no spool takes it.
//!
//! An event source opens its port before all its endpoints are registered, and answers 404 until they are. Every webhook
//! that has waited reaches it in that very moment. A 404 says that nothing was done, so the webhook can go again.

use std::rc::Rc;
use std::time::{Duration, Instant};

use http::StatusCode;

use super::endpoint::Endpoint;
use super::error::SendError;
use super::http1;
use super::outcome::Pending;
use super::replay::Replay;
use super::request::{RequestBody, is_repeatable};
use super::send::{Answer, Sender, note_outcome};
use crate::budget::share;
use crate::telemetry::ConnectionUse;

/// For how long after its return a source's 404 is put down to its start. The sender waits for so long if the path is wrong.
const STARTING_TIME: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(250);

impl<'a> Sender<'a, '_> {
    /// A webhook with a connect deadline is in the hands of the spool, which has its own rule for a 404.
    /// While memory is tight, there is no room for copies of a whole backlog.
    #[inline]
    pub(super) fn may_find_source_starting(&self, body: &Option<RequestBody>) -> bool {
        matches!(self.attempt.connection, Some(ConnectionUse::AfterOutage(_)))
            && self.origin.settings.takes_webhooks
            && self.request.connect_deadline.is_none()
            && !is_repeatable(&self.request.head.method, body)
            && !share::is_tight()
    }

    pub(super) async fn send_to_starting_source(
        &mut self,
        mut connection: Box<http1::Connection>,
        mut endpoint: Rc<Endpoint>,
        mut pending: Pending<'a>,
        body: &mut Option<RequestBody>,
    ) -> Result<Answer, Box<SendError>> {
        let replay = body.take().map(|body| Replay::new(Some(body)));
        *body = replay.as_ref().map(Replay::next_body);
        let (back_since, first_connection) = (Instant::now(), self.attempt.connection);
        let mut resends = 0;
        loop {
            self.log_sending(&endpoint);
            let (pool, wait) = (&endpoint.http1, pending.wait.as_ref());
            let outcome =
                http1::exchange(connection, pool, &self.origin.settings, self.request, body.take(), wait).await;
            self.log_outcome(&outcome);
            note_outcome(&endpoint, pending, &outcome);
            let goes_again = outcome.as_ref().is_ok_and(|reply| reply.status == StatusCode::NOT_FOUND)
                && back_since.elapsed() < STARTING_TIME
                && replay.as_ref().is_none_or(Replay::can_repeat);
            if !goes_again {
                // Only now, since a failed connect after a retry would say that the source may have acted.
                self.attempt.retried |= resends > 0;
                self.attempt.connection = first_connection;
                return outcome.map(|reply| (reply, endpoint));
            }
            drop(outcome);
            resends += 1;
            // This ends an upload that is still under way, and leaves the body to the caller if no connection comes.
            *body = replay.as_ref().map(Replay::next_body);
            tokio::time::sleep(PAUSE).await;
            self.resolve().await?;
            endpoint = self.choose()?;
            pending = Pending::begin(self.upstream, self.origin, &endpoint, self.request);
            connection = self.open_http1(&mut endpoint, &mut pending).await?;
        }
    }
}
