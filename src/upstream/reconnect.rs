//! Connecting to a host that has not accepted at once: waiting out its restart, without adding to its troubles.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::availability::{FailedAttempt, is_outage};
use super::endpoint::Endpoint;
use super::origin::Origin;
use super::race::{Opening, Reached, STAGGER, race};
use super::settings::{OnRefusal, Timeouts};
use crate::failure::{Cause, Failure};

/// How long a shared attempt waits for a host that has been refusing. It ends before a spare socket would be opened.
const SILENCE: Duration = Duration::from_millis(200);

/// Whether the route has other upstreams, which had better be tried than this one waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum Alternatives {
    None,
    Some,
}

/// Why a round of attempts has brought no connection.
enum Setback {
    Failed(Failure),
    /// The host has been refusing, but has said nothing to this request. nginx would still be waiting for it.
    Ignored(Failure),
}

/// One request's attempts at one host.
pub struct Reconnect<'a> {
    pub origin: &'a Origin,
    /// The address to try next.
    pub endpoint: Rc<Endpoint>,
    pub started: Instant,
    pub alternatives: Alternatives,
    /// For a caller that stops waiting.
    pub last_failure: &'a Cell<Option<Failure>>,
}

impl<'a> Reconnect<'a> {
    /// `opening` is the request's first socket, if it has one. The time that comes back is when the last round began.
    pub async fn run(mut self, mut opening: Option<Opening<'a>>) -> Result<(Reached, Instant), Failure> {
        let connect = self.origin.settings.timeouts.connect;
        let (mut round_begun, mut news_after, mut deadline) = (self.started, self.started, self.started + connect);
        loop {
            let setback = match self.round(opening.take(), deadline, news_after).await {
                Ok(reached) => return Ok((reached, round_begun)),
                Err(setback) => setback,
            };
            let (Setback::Failed(failure) | Setback::Ignored(failure)) = &setback;
            let mut until = retry_until(self.origin, failure, self.started);
            if let Setback::Ignored(_) = setback {
                until = until.max(self.outlast_silence_until());
            }
            let until = until.filter(|_| self.alternatives == Alternatives::None).ok_or_else(|| failure.clone())?;
            self.last_failure.set(Some(failure.clone()));
            news_after = Instant::now();
            pause_before_retry(until).await;
            round_begun = Instant::now();
            // An answer starts the time for a connect anew, and silence does not.
            deadline = if let Setback::Ignored(_) = setback { deadline.max(until) } else { round_begun + connect };
            self.endpoint = self.origin.untried(&[]).unwrap_or(self.endpoint);
        }
    }

    /// Where connects may take longer than a restart is waited for, as in nginx, only a refusal ends them sooner.
    /// `refused: 0s` asks for no wait at all.
    fn outlast_silence_until(&self) -> Option<Instant> {
        let Timeouts { connect, refused, .. } = self.origin.settings.timeouts;
        Some(self.started + connect).filter(|until| !refused.is_zero() && refused < connect && Instant::now() < *until)
    }

    /// Tries with sockets of its own, or takes part in the shared attempt for as long as the host is known to refuse.
    async fn round(
        &self,
        mut opening: Option<Opening<'a>>,
        deadline: Instant,
        news_after: Instant,
    ) -> Result<Reached, Setback> {
        let (origin, availability) = (self.origin, &self.origin.availability);
        loop {
            if opening.is_none()
                && let Some(mut last) = availability.take_turn().await
            {
                return self.share(&mut last, news_after).await;
            }
            let first = opening.take().unwrap_or_else(|| Opening::new(origin, self.endpoint.clone()));
            tokio::select! {
                biased;
                outcome = race(origin, first, deadline) => {
                    return outcome.inspect_err(|failure| availability.on_failed(failure)).map_err(Setback::Failed);
                }
                () = availability.until_refusing() => {}
            }
        }
    }

    /// Takes the result of an attempt that began after `news_after`, or else makes one. No request fails on older news,
    /// since the host may have come back.
    async fn share(&self, last: &mut Option<FailedAttempt>, news_after: Instant) -> Result<Reached, Setback> {
        if let Some(attempt) = last.as_ref().filter(|attempt| attempt.begun > news_after && attempt.speaks_for_all()) {
            return Err(Setback::of(attempt));
        }
        let (origin, begun) = (self.origin, Instant::now());
        // Each address gets its chance.
        let patience = STAGGER.saturating_mul(origin.address_count().saturating_sub(1) as u32) + SILENCE;
        let deadline = begun + patience.min(origin.settings.timeouts.connect);
        let attempt = match race(origin, Opening::new(origin, self.endpoint.clone()), deadline).await {
            Ok(reached) => {
                // This comes before the turn ends, so that those who wait for it go on to connect for themselves.
                origin.availability.on_connected();
                return Ok(reached);
            }
            Err(Failure { cause: Cause::ConnectTimeout, address, .. }) => FailedAttempt::ignored(begun, address),
            Err(failure) if is_outage(&failure) => FailedAttempt::refused(begun, failure.address, last.as_ref()),
            Err(failure) => return Err(Setback::Failed(failure)),
        };
        Err(Setback::of(last.insert(attempt)))
    }
}

impl Setback {
    fn of(attempt: &FailedAttempt) -> Self {
        let failure = Failure { address: attempt.address, ..Cause::Refused.into() };
        if attempt.was_ignored() { Self::Ignored(failure) } else { Self::Failed(failure) }
    }
}

pub async fn pause_before_retry(until: Instant) {
    sleep_until(until.min(Instant::now() + Duration::from_millis(fastrand::u64(50..150)))).await;
}

/// Until when to try again. While a Service has no ready pod, connections to it are refused.
pub fn retry_until(origin: &Origin, failure: &Failure, started: Instant) -> Option<Instant> {
    let since = match origin.settings.on_refusal {
        _ if !is_outage(failure) => return None,
        OnRefusal::WaitOutRestart => started.min(origin.availability.restarting_since()?),
        OnRefusal::AlwaysWait => started,
    };
    Some(since + origin.settings.timeouts.refused).filter(|until| Instant::now() < *until)
}
