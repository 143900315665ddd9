//! Which of a source's stored webhooks goes next, and when. It does no I/O.
//!
//! Webhooks go in the order of their arrival. A refusal may be about the source or about the webhook, and only the source's
//! answer to another webhook tells which. So one that is refused keeps its place for a while, then others are tried, and it
//! fails only if it is refused again after one of those was taken.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

/// A position before every webhook.
const START: i64 = i64::MIN;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The longest pause while the source is not ready. Its backlog grows until the router notices that it is back, so this
/// is short.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause may grow longer while no answer comes, since each such attempt leaves one more webhook uncertain.
const LONGEST_PAUSE_AFTER_SILENCE: Duration = Duration::from_secs(4);
/// The longest pause after a pass in which the source has rejected every webhook.
const LONGEST_PAUSE_AFTER_PASS: Duration = Duration::from_secs(60);
/// For how long a source that has begun to answer may reject webhooks because it is still starting.
const STARTING_TIME: Duration = Duration::from_secs(4);
/// How often a source must take another webhook and then not be ready for this one, before this one fails.
const MAX_STRIKES: u8 = 3;

/// What a source has made of a stored webhook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Acceptance {
    Taken,
    /// It says that it cannot take webhooks now.
    NotReady(StatusCode),
    /// It says that something is wrong with this one.
    Rejected,
}

/// What the delivery worker does next.
#[derive(Debug, PartialEq)]
pub enum NextAction {
    /// Go on at the configured pace.
    Proceed,
    /// Go on at once, or nearly so, since the source has had no work with the webhook.
    Skip,
    Pause(Duration),
    /// Give the webhook up, and skip.
    Fail,
}

/// Webhooks are known by the time of their arrival.
pub struct Schedule {
    /// The webhooks up to here have been rejected in this pass.
    passed: i64,
    /// The last webhook that has been rejected.
    rejected: i64,
    /// What `rejected` was at the last success. A webhook up to here that is rejected again fails. An outage resets it.
    rejected_before_success: i64,
    answering_since: Option<Instant>,
    stuck: Option<Stuck>,
    pause: Duration,
}

/// The source is not ready for the webhook whose turn it is.
struct Stuck {
    webhook: i64,
    since: Instant,
    /// The last of the later webhooks that have been tried in its place.
    probed: i64,
    next: NextTry,
    strikes: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum NextTry {
    /// The stuck webhook goes again.
    Retry,
    /// A later webhook goes in its place, to show whether the source takes others.
    Probe,
    /// The source has taken a probe, so another refusal is a strike against the stuck webhook.
    RetryAfterSuccess,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            passed: START,
            rejected: START,
            rejected_before_success: START,
            answering_since: None,
            stuck: None,
            pause: FIRST_PAUSE,
        }
    }
}

impl Schedule {
    /// The next webhook is the first that arrived after this.
    pub fn position(&self) -> i64 {
        self.stuck.as_ref().filter(|stuck| stuck.next == NextTry::Probe).map_or(self.passed, |stuck| stuck.probed)
    }

    pub fn on_answer(&mut self, webhook: i64, acceptance: Acceptance, now: Instant) -> NextAction {
        if let Some(stuck) = self.stuck.as_mut().filter(|stuck| stuck.next == NextTry::Probe) {
            stuck.probed = webhook;
            if acceptance == Acceptance::Taken {
                stuck.next = NextTry::RetryAfterSuccess;
                return NextAction::Proceed;
            }
            stuck.next = NextTry::Retry;
            return NextAction::Pause(self.back_off(LONGEST_PAUSE));
        }
        match acceptance {
            Acceptance::Taken => {
                let answering_since = self.answering_since.or(Some(now));
                let rejected = self.rejected;
                *self = Self { rejected, rejected_before_success: rejected, answering_since, ..Self::default() };
                NextAction::Proceed
            }
            Acceptance::NotReady(status) => self.on_not_ready(webhook, status, now),
            Acceptance::Rejected => self.on_rejected(webhook, now),
        }
    }

    fn on_rejected(&mut self, webhook: i64, now: Instant) -> NextAction {
        self.stuck = None;
        if webhook <= self.rejected_before_success {
            return NextAction::Fail;
        }
        if now < *self.answering_since.get_or_insert(now) + STARTING_TIME {
            return NextAction::Pause(FIRST_PAUSE);
        }
        (self.passed, self.rejected) = (webhook, self.rejected.max(webhook));
        NextAction::Skip
    }

    fn on_not_ready(&mut self, webhook: i64, status: StatusCode, now: Instant) -> NextAction {
        let earlier = self.stuck.take().filter(|stuck| stuck.webhook == webhook);
        self.on_outage();
        let mut stuck =
            earlier.unwrap_or(Stuck { webhook, since: now, probed: webhook, next: NextTry::Retry, strikes: 0 });
        stuck.strikes += u8::from(stuck.next == NextTry::RetryAfterSuccess);
        if stuck.strikes == MAX_STRIKES {
            return NextAction::Fail;
        }
        // A probe follows the refusal at once, so that a source which recovers nearly always gets the first webhook first.
        let is_overdue = now >= stuck.since + keeps_place_for(status);
        stuck.next = if is_overdue { NextTry::Probe } else { NextTry::Retry };
        self.stuck = Some(stuck);
        if is_overdue { NextAction::Skip } else { NextAction::Pause(self.back_off(LONGEST_PAUSE)) }
    }

    /// The source cannot be reached, has not answered, or is not ready. What it took before says nothing of it now.
    pub fn on_outage(&mut self) {
        (self.rejected_before_success, self.answering_since, self.stuck) = (START, None, None);
    }

    /// A webhook was sent and got no answer. Gives the pause before the next.
    pub fn on_silence(&mut self) -> Duration {
        self.on_outage();
        self.back_off(LONGEST_PAUSE_AFTER_SILENCE)
    }

    /// No webhook follows the position. Gives how long to wait for a new one, before calling `start_over`.
    pub fn on_end_of_queue(&mut self) -> Duration {
        // A retry finds nothing only if an operator has dropped its webhook.
        self.stuck.take_if(|stuck| stuck.next != NextTry::Probe);
        match &mut self.stuck {
            Some(stuck) => {
                (stuck.probed, stuck.next) = (stuck.webhook, NextTry::Retry);
                self.back_off(LONGEST_PAUSE)
            }
            None => self.back_off(LONGEST_PAUSE_AFTER_PASS),
        }
    }

    pub fn start_over(&mut self) {
        if self.stuck.is_none() {
            self.passed = START;
        }
    }

    fn back_off(&mut self, longest: Duration) -> Duration {
        let pause = self.pause.min(longest);
        self.pause = pause * 2;
        pause
    }
}

/// For how long a webhook keeps its place. Of the statuses that mean "not now", only 500 is often about one webhook.
fn keeps_place_for(status: StatusCode) -> Duration {
    Duration::from_secs(if status == StatusCode::INTERNAL_SERVER_ERROR { 4 } else { 60 })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const PACE: Duration = Duration::from_millis(20);

    /// The webhooks that were taken, each with its second, and those that failed. It gives up after an hour.
    fn deliver(count: i64, source: impl Fn(i64, f64) -> Acceptance) -> (Vec<(i64, f64)>, Vec<i64>) {
        let (mut schedule, mut pending) = (Schedule::default(), BTreeSet::from_iter(0..count));
        let (start, mut time, mut taken, mut failed) = (Instant::now(), Duration::ZERO, Vec::new(), Vec::new());
        while !pending.is_empty() && time.as_secs() < 3600 {
            let Some(&webhook) = pending.range(schedule.position() + 1..).next() else {
                time += schedule.on_end_of_queue();
                schedule.start_over();
                continue;
            };
            let acceptance = source(webhook, time.as_secs_f64());
            if acceptance == Acceptance::Taken {
                taken.extend(pending.take(&webhook).map(|webhook| (webhook, time.as_secs_f64())));
            }
            let action = schedule.on_answer(webhook, acceptance, start + time);
            if action == NextAction::Fail {
                failed.extend(pending.take(&webhook));
            }
            time += if let NextAction::Pause(pause) = action { pause } else { PACE };
        }
        (taken, failed)
    }

    fn refusing_until(end: f64, refusal: Acceptance) -> impl Fn(i64, f64) -> Acceptance {
        move |_, second| if second < end { refusal } else { Acceptance::Taken }
    }

    #[test]
    fn a_rejected_webhook_has_its_turn_again_when_the_one_that_was_stuck_behind_it_is_dropped() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        schedule.on_answer(1, Acceptance::Rejected, start);
        schedule.on_answer(1, Acceptance::Rejected, start + STARTING_TIME);
        schedule.on_answer(2, Acceptance::NotReady(StatusCode::SERVICE_UNAVAILABLE), start + STARTING_TIME);
        assert_eq!(schedule.position(), 1);
        schedule.on_end_of_queue();
        schedule.start_over();
        assert_eq!(schedule.position(), START);
    }

    #[test]
    fn a_backlog_keeps_its_order_through_a_start_and_through_45_seconds_of_503() {
        for (end, refusal) in
            [(3.0, Acceptance::Rejected), (45.0, Acceptance::NotReady(StatusCode::SERVICE_UNAVAILABLE))]
        {
            let (taken, _) = deliver(120, refusing_until(end, refusal));
            assert!(taken.iter().map(|(webhook, _)| *webhook).eq(0..120), "{refusal:?}");
        }
    }

    #[test]
    fn a_source_that_is_ready_again_gets_its_first_webhook_within_a_second() {
        for end in (0..50).map(|step| f64::from(step) * 0.7) {
            let (taken, _) = deliver(10, refusing_until(end, Acceptance::NotReady(StatusCode::NOT_FOUND)));
            assert!(taken[0].1 <= end + 1.0, "{taken:?} after {end} s");
        }
    }

    #[test]
    fn nothing_fails_however_long_the_source_refuses_everything() {
        for refusal in [Acceptance::Rejected, Acceptance::NotReady(StatusCode::INTERNAL_SERVER_ERROR)] {
            for end in (0..400).map(|step| f64::from(step) * 1.37) {
                assert_eq!(deliver(50, refusing_until(end, refusal)).0.len(), 50, "{refusal:?} for {end} s");
            }
        }
    }

    #[test]
    fn one_bad_webhook_holds_up_the_rest_for_5_seconds_at_most() {
        for refusal in [Acceptance::Rejected, Acceptance::NotReady(StatusCode::INTERNAL_SERVER_ERROR)] {
            let (taken, failed) = deliver(10, |webhook, _| if webhook == 0 { refusal } else { Acceptance::Taken });
            assert_eq!((taken.len(), failed), (9, vec![0]));
            assert!(refusal != Acceptance::Rejected || taken[8].1 < 5.0, "{taken:?}");
        }
    }

    #[test]
    fn bad_webhooks_of_both_kinds_do_not_take_turns_for_ever() {
        let refusals = [Acceptance::Rejected, Acceptance::NotReady(StatusCode::INTERNAL_SERVER_ERROR)];
        let (taken, failed) = deliver(10, |webhook, _| *refusals.get(webhook as usize).unwrap_or(&Acceptance::Taken));
        assert_eq!((taken.len(), failed.len()), (8, 2));
    }

    #[test]
    fn a_thousand_bad_ones_hold_up_the_rest_for_a_minute_at_most_wherever_they_are() {
        let layouts: [fn(i64) -> bool; 3] = [|it| it < 1000, |it| it % 2 == 0, |it| it % 200 < 100];
        for is_bad in layouts {
            let (taken, failed) =
                deliver(2000, |webhook, _| if is_bad(webhook) { Acceptance::Rejected } else { Acceptance::Taken });
            assert_eq!((taken.len(), failed.len()), (1000, 1000));
            assert!(taken.is_sorted() && taken[999].1 < 60.0 + 1000.0 * PACE.as_secs_f64());
        }
    }
}
