//! The rule that judges an upstream by its recent outcomes.
//!
//! It is down when, since its last good reply, it has been unreachable, has failed three requests, or has kept clients
//! waiting for too long. Only a good reply ends that. While it is up, the shares of failed and slow requests decide.

use std::time::Duration;

use super::verdict::Health;
use crate::clock::{Moment, TICK};

/// A reply that takes this long to begin is slow.
pub const SLOW: Duration = Duration::from_secs(1);
/// A client that leaves after waiting this long has most likely given up on the upstream. One that leaves sooner has
/// changed its mind, which says nothing of the upstream.
pub const GIVEN_UP_AFTER: Duration = Duration::from_millis(400);
const SLOW_SHARE: f64 = 0.25;
/// The alert rules use the same share.
const FAILED_SHARE: f64 = 0.05;
/// So many failures or slow replies in a row are no accident.
const IN_A_ROW: u64 = 3;
/// Where failures come and go, a run of them is an outage only once it has lasted this long.
const OUTAGE: Duration = Duration::from_secs(2);
/// An upstream is hung once clients have waited this long in all, and given up.
const HUNG_ONCE_GIVEN_UP: Duration = Duration::from_secs(3);
/// It takes longer while the client still waits, since that client may know that its request is slow.
const HUNG_WHILE_WAITING: Duration = Duration::from_secs(10);
/// Shares are taken over the last one or two periods before the latest request, so a quiet spell changes nothing.
const PERIOD: Duration = Duration::from_secs(10);
/// For how long a recovery is shown, and how long after its last request an upstream that is up counts as idle.
const LATELY: Duration = Duration::from_secs(300);

/// What has come of one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Reply,
    /// It has failed, which may be that request's own doing.
    Error,
    /// No request can get there.
    Unreachable,
    Timeout,
    /// Its reply began well, and did not end so.
    Cut,
    GaveUp,
    StillWaiting,
}

#[derive(Clone, Copy, Default)]
pub struct History {
    phase: Phase,
    last_reply: Option<Moment>,
    streak: Streak,
    slow_in_a_row: u64,
    /// The current period, and the one before it.
    periods: [Counts; 2],
    period_began: Moment,
    last_request: Option<Moment>,
    /// How many slow requests are waiting now.
    pub waiting: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Up,
    Hung,
    Failing,
    BackSince(Moment),
}

/// What has gone wrong since the last good reply.
#[derive(Clone, Copy, Default, PartialEq)]
struct Streak {
    failures: u64,
    last_failure: Moment,
    /// For how long clients have waited before they gave up, and up to when that is counted.
    silence: Duration,
    silent_until: Moment,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub requests: u64,
    pub failed: u64,
    pub slow: u64,
    slowest_reply: Duration,
}

impl History {
    /// The history of an upstream whose only known outcome is one good reply.
    pub fn after_reply(at: Moment) -> Self {
        Self { last_reply: Some(at), ..Self::default() }
    }

    /// Records an outcome, and says whether it is now the best explanation of what is wrong.
    pub fn record(&mut self, outcome: Outcome, waited: Duration, now: Moment) -> bool {
        // The workers' clocks may be a tick apart, so a shorter wait cannot be put in order.
        let began_before = |moment| waited > TICK && now - waited < moment;
        if outcome == Outcome::Reply {
            self.on_reply(waited, now);
            return false;
        }
        if matches!(self.phase, Phase::BackSince(at) if began_before(at)) {
            return false;
        }
        // A wait that began before the last good reply says nothing of now. It is only weighed against the others.
        let is_outdated = self.last_reply.is_some_and(began_before);
        let outage = if is_outdated { None } else { self.extend_streak(outcome, waited, now) };
        self.phase = outage.unwrap_or(self.phase);

        let has_failed = !matches!(outcome, Outcome::GaveUp | Outcome::StillWaiting);
        let was_slow = outcome == Outcome::GaveUp && waited >= SLOW;
        if has_failed || was_slow {
            let period = if is_outdated { &mut self.periods[0] } else { self.period_at(now) };
            // The head of a reply that is cut has been counted already.
            period.requests += u64::from(outcome != Outcome::Cut);
            period.failed += u64::from(has_failed);
            period.slow += u64::from(was_slow);
        }
        outage.is_some() || (has_failed && !self.is_down())
    }

    /// Adds prompt replies that a worker reports late. They may be older than the last failure, so they end no outage.
    pub fn add_replies(&mut self, count: u64, latest: Moment) {
        self.periods[0].requests += count;
        self.last_reply = self.last_reply.max(Some(latest));
    }

    fn on_reply(&mut self, waited: Duration, now: Moment) {
        if self.is_down() {
            // What happened during an outage says nothing of the time after it.
            *self = Self { phase: Phase::BackSince(now), waiting: self.waiting, ..Self::default() };
        }
        let (period, is_slow) = (self.period_at(now), waited >= SLOW);
        period.requests += 1;
        period.slow += u64::from(is_slow);
        period.slowest_reply = period.slowest_reply.max(waited);
        self.slow_in_a_row = if is_slow { self.slow_in_a_row + 1 } else { 0 };
        (self.last_reply, self.streak) = (self.last_reply.max(Some(now)), Streak::default());
    }

    /// Gives the outage that the streak amounts to with this outcome, if any.
    fn extend_streak(&mut self, outcome: Outcome, waited: Duration, now: Moment) -> Option<Phase> {
        let (recent, began, streak) = (self.recent(), now - waited, &mut self.streak);
        let hung_if =
            |silence, limit: Duration| (silence >= limit.max(recent.slowest_reply.mul_f32(1.5))).then_some(Phase::Hung);
        match outcome {
            Outcome::Reply | Outcome::Cut => None,
            // A request that waits out a restart is waiting for a reason that is known.
            Outcome::GaveUp | Outcome::StillWaiting if self.phase == Phase::Failing && streak.last_failure >= began => {
                None
            }
            Outcome::StillWaiting => hung_if(waited, HUNG_WHILE_WAITING),
            Outcome::GaveUp => {
                // Waits that overlap count once.
                streak.silence += now.since(began.max(streak.silent_until));
                streak.silent_until = now;
                hung_if(streak.silence, HUNG_ONCE_GIVEN_UP)
            }
            Outcome::Error | Outcome::Unreachable | Outcome::Timeout => {
                let comes_and_goes = recent.failed > streak.failures;
                *streak = Streak { failures: streak.failures + 1, last_failure: now, ..Streak::default() };
                let is_run = |reply| streak.failures >= IN_A_ROW && (!comes_and_goes || reply + OUTAGE <= now);
                match outcome {
                    Outcome::Timeout => Some(Phase::Hung),
                    Outcome::Error if !self.last_reply.is_none_or(is_run) && !self.is_down() => None,
                    _ => Some(Phase::Failing),
                }
            }
        }
    }

    fn period_at(&mut self, now: Moment) -> &mut Counts {
        let age = now.since(self.period_began);
        if age >= PERIOD || self.last_request.is_none() {
            self.periods = [Counts::default(), if age < 2 * PERIOD { self.periods[0] } else { Counts::default() }];
            self.period_began = now;
        }
        self.last_request = Some(now);
        &mut self.periods[0]
    }

    pub fn recent(&self) -> Counts {
        let [current, previous] = self.periods;
        let failed = current.failed + previous.failed;
        // One or two may be long polls.
        let waiting = if self.waiting >= IN_A_ROW { self.waiting } else { 0 };
        Counts {
            requests: failed.max(current.requests + previous.requests) + waiting,
            failed,
            slow: current.slow + previous.slow + waiting,
            slowest_reply: current.slowest_reply.max(previous.slowest_reply),
        }
    }

    /// Whether a wait that is going on counts as a slow request. One from before a recovery does not.
    pub fn is_slow_wait(&self, start: Moment, now: Moment) -> bool {
        now.since(start) >= SLOW && !matches!(self.phase, Phase::BackSince(at) if start < at)
    }

    pub fn last_reply(&self) -> Option<Moment> {
        self.last_reply
    }

    pub fn last_request(&self) -> Option<Moment> {
        self.last_request
    }

    pub fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Hung | Phase::Failing)
    }

    /// Whether one more prompt reply would change nothing but the counts.
    pub fn is_steady(&self) -> bool {
        !self.is_down() && self.streak == Streak::default() && self.slow_in_a_row == 0
    }

    pub fn health(&self, now: Moment) -> Health {
        let Counts { requests, failed, slow, .. } = self.recent();
        let is_share = |part: u64, share: f64| part > 0 && part as f64 >= requests as f64 * share;
        match self.phase {
            Phase::Failing => Health::Failing,
            Phase::Hung => Health::Hung,
            _ if self.last_request.is_none_or(|at| at + LATELY <= now) => Health::Idle,
            _ if is_share(failed, FAILED_SHARE) => Health::Degraded,
            _ if self.slow_in_a_row >= IN_A_ROW || is_share(slow, SLOW_SHARE) => Health::Slow,
            Phase::BackSince(at) if now < at + LATELY => Health::Recovered,
            Phase::Up | Phase::BackSince(_) => Health::Healthy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays events, one each `step`, and gives the first letter of the state after each, or `.` for healthy.
    fn play(events: &str, step: Duration) -> String {
        let (mut history, mut now) = (History::default(), Moment::default() + LATELY);
        let after = |event| {
            now = now + step;
            let mut record = |outcome, waited_ms| _ = history.record(outcome, Duration::from_millis(waited_ms), now);
            match event {
                '.' => record(Outcome::Reply, 0),
                's' => record(Outcome::Reply, 2000),
                'S' => record(Outcome::Reply, 11_000),
                'e' => record(Outcome::Error, 0),
                'r' => record(Outcome::Unreachable, 0),
                't' => record(Outcome::Timeout, 5000),
                'c' => record(Outcome::Cut, 0),
                'g' => record(Outcome::GaveUp, 5000),
                'l' => record(Outcome::GaveUp, 800),
                'w' => record(Outcome::StillWaiting, 12_000),
                'W' => record(Outcome::StillWaiting, 100_000),
                'T' => record(Outcome::Timeout, 100_000),
                '0'..='9' => history.waiting = event.to_digit(10).unwrap().into(),
                '*' => history.add_replies(50, now),
                '-' => now = now + Duration::from_secs(25),
                _ => now = now + 2 * LATELY,
            }
            match history.health(now) {
                Health::Healthy => '.',
                health => health.name().chars().next().unwrap(),
            }
        };
        events.chars().map(after).collect()
    }

    #[test]
    fn states_follow_what_the_upstream_last_did() {
        let [busy, brisk, steady, seldom] = [10, 200, 1000, 12_000].map(Duration::from_millis);
        let cases = [
            ("an outage outlasts any quiet", ".r_._", steady, ".ffri"),
            ("error replies in a row are an outage", "..eee.", busy, "..ddfr"),
            ("and so are errors from the start", "e.", busy, "fr"),
            ("errors that come and go are none", ".e.eeee.e.", busy, ".ddddddddd"),
            ("unless they stay", ".e.eee", steady, ".ddddf"),
            ("one error among many replies", ".*e", busy, "..."),
            ("one error after a pause is no outage", ".*-e", busy, "...d"),
            ("nor after a long one, but three are", "._eee", busy, ".iddf"),
            ("a cut stream is no outage", "c_", steady, "di"),
            ("one client gives up", ".g_.", seldom, ".hhr"),
            ("impatient clients add up", ".llll", steady, "....h"),
            ("but not if they waited together", ".llllll", brisk, "......."),
            ("a client still waits", ".w", seldom, ".h"),
            ("a wait from before the last reply is no hang", ".-W-W", steady, "....."),
            ("even if that reply was reported late", ".-*w", steady, "...."),
            ("nor does it undo a recovery", "w.-WT", seldom, "hrrrr"),
            ("it counts only among the others", "....g.t", busy, "......d"),
            ("however late it ends", ".*-T", steady, "...."),
            ("a new hang after a recovery", "w.w", seldom, "hrh"),
            ("a timeout", ".t.", seldom, ".hr"),
            ("slow, and then no longer", "ss.......", busy, "ssssssss."),
            ("slow after a long good time", ".*sss", busy, "....s"),
            ("many wait while a few get replies", ".23.0", busy, "..ss."),
            ("a few wait among many replies", ".*9", busy, "..."),
            ("what is known to be slow is not hung", "SwSw", seldom, "ssss"),
            ("waiting out a restart is not hanging", "rg", steady, "ff"),
            ("but hanging after it is", "rg", seldom, "fh"),
        ];
        for (what, events, step, expected) in cases {
            assert_eq!(play(events, step), expected, "{what}");
        }
    }
}
