//! What an address, a host or a route has done lately, and the rules that make a state of that.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::trouble::{Kind, Trouble};
use super::verdict::{State, Verdict};
use crate::sync::lock;

/// A reply that takes this long to begin is slow.
pub const SLOW: Duration = Duration::from_secs(1);
const SLOW_SHARE: f64 = 0.25;
/// As in the alert rules.
const FAILED_SHARE: f64 = 0.05;
/// So many failures or slow replies in a row are no accident.
const IN_A_ROW: u32 = 3;
/// Where failures come and go, a run of them is an outage only once it has lasted this long.
const OUTAGE: Duration = Duration::from_secs(2);
const HUNG_ONCE_GIVEN_UP: Duration = Duration::from_secs(3);
/// A client that still waits may know that its request takes a while.
const HUNG_WHILE_WAITING: Duration = Duration::from_secs(10);
/// Shares are taken over the last one or two of these before the latest request, so a quiet spell changes nothing.
const PERIOD: Duration = Duration::from_secs(10);
/// For how long a recovery is shown, and how long after its last request an upstream that is up counts as idle.
const LATELY: Duration = Duration::from_secs(300);

/// All workers share it.
#[derive(Default)]
pub struct Conduct {
    /// Whether the next good answer would change something, so that it must be reported at once.
    awaits_answer: AtomicBool,
    history: Mutex<History>,
}

/// Requests since the start, by what became of them.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub answered: u64,
    pub error_replies: u64,
    pub failed: u64,
    pub abandoned: u64,
    pub waited: Duration,
}

#[derive(Default)]
struct History {
    phase: Phase,
    /// The current period, and the one before it.
    periods: [Period; 2],
    period_began: Option<Instant>,
    failures_in_a_row: u32,
    slow_in_a_row: u32,
    last_answer: Option<Instant>,
    last_event: Option<Instant>,
    /// For how long it has kept somebody waiting since its last answer, and up to when that is counted.
    silence: Duration,
    silent_until: Option<Instant>,
    last_trouble: Option<Trouble>,
    outcomes: Outcomes,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Up,
    /// These two end with a good answer, and never with time.
    Hung,
    Failing,
    BackSince(Instant),
}

#[derive(Clone, Copy, Default)]
struct Period {
    answers: u64,
    failures: u64,
    /// How often failures began after an answer.
    lapses: u64,
    slow: u64,
    /// Clients that left after a slow wait. They are among `slow` too.
    given_up: u64,
    slowest_answer: Duration,
}

/// Whether the client that a silence concerns is still there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Client {
    Waits,
    GaveUp,
}

impl Conduct {
    fn change(&self, change: impl FnOnce(&mut History)) {
        let mut history = lock(&self.history);
        change(&mut history);
        let is_steady = history.failures_in_a_row == 0 && history.slow_in_a_row == 0 && history.silence.is_zero();
        self.awaits_answer.store(history.is_down() || !is_steady, Ordering::Relaxed);
    }

    fn read<T>(&self, read: impl FnOnce(&History) -> T) -> T {
        read(&lock(&self.history))
    }

    #[inline]
    pub(super) fn awaits_answer(&self) -> bool {
        self.awaits_answer.load(Ordering::Relaxed)
    }

    pub(super) fn count(&self, count: impl FnOnce(&mut Outcomes)) {
        self.change(|history| count(&mut history.outcomes));
    }

    /// Prompt answers that a worker has kept to itself. They may be older than the last failure, so they end nothing.
    pub(super) fn add_answers(&self, count: u64, waited: Duration) {
        self.change(|history| {
            history.periods[0].answers += count;
            history.outcomes.answered += count;
            history.outcomes.waited += waited;
        });
    }

    pub(super) fn on_answered(&self, waited: Duration, now: Instant) {
        self.change(|history| history.on_answered(waited, now));
    }

    pub(super) fn on_failed(&self, trouble: &Trouble, waited: Duration) {
        self.change(|history| history.on_failed(trouble, waited));
    }

    pub(super) fn on_silence(&self, waited: Duration, client: Client, now: Instant) {
        self.change(|history| history.on_silence(waited, client, now));
    }

    /// A request has failed before it had an address.
    pub fn on_unresolved(&self, trouble: &Trouble) {
        self.count(|outcomes| outcomes.failed += 1);
        self.on_failed(trouble, Duration::ZERO);
    }

    /// A check shows that the upstream can be reached. It says nothing of what other paths answer.
    pub(super) fn on_check_passed(&self, now: Instant) {
        self.change(|history| {
            let was_unreachable = history.last_trouble.as_ref().is_some_and(|it| it.kind == Kind::Unreachable);
            if history.is_down() && was_unreachable {
                history.recover(now);
            } else if history.is_idle(now) {
                history.begin_event(now);
            }
        });
    }

    pub fn verdict(&self, now: Instant) -> Verdict {
        self.read(|history| history.verdict(now))
    }

    pub fn outcomes(&self) -> Outcomes {
        self.read(|history| history.outcomes)
    }

    pub fn last_event(&self) -> Option<Instant> {
        self.read(|history| history.last_event)
    }
}

impl History {
    fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Hung | Phase::Failing)
    }

    fn is_idle(&self, now: Instant) -> bool {
        !self.is_down() && self.last_event.is_none_or(|at| at + LATELY <= now)
    }

    fn recent(&self, count: impl Fn(&Period) -> u64) -> u64 {
        self.periods.iter().map(count).sum()
    }

    fn slowest_answer(&self) -> Duration {
        self.periods[0].slowest_answer.max(self.periods[1].slowest_answer)
    }

    /// Gives the period that an event of this moment belongs to.
    fn begin_event(&mut self, now: Instant) -> &mut Period {
        let age = self.period_began.map_or(Duration::MAX, |began| now.saturating_duration_since(began));
        if age >= PERIOD {
            self.periods = [Period::default(), if age < 2 * PERIOD { self.periods[0] } else { Period::default() }];
            self.period_began = Some(now);
        }
        self.last_event = Some(now);
        &mut self.periods[0]
    }

    /// What happened during an outage says nothing of the time after it.
    fn recover(&mut self, now: Instant) {
        (self.phase, self.periods) = (Phase::BackSince(now), Default::default());
        (self.failures_in_a_row, self.slow_in_a_row, self.silence) = (0, 0, Duration::ZERO);
        self.begin_event(now);
    }

    fn on_answered(&mut self, waited: Duration, now: Instant) {
        if self.is_down() {
            self.recover(now);
        }
        let (period, is_slow) = (self.begin_event(now), waited >= SLOW);
        period.answers += 1;
        period.slow += u64::from(is_slow);
        period.slowest_answer = period.slowest_answer.max(waited);
        self.slow_in_a_row = if is_slow { self.slow_in_a_row.saturating_add(1) } else { 0 };
        (self.failures_in_a_row, self.silence, self.last_answer) = (0, Duration::ZERO, Some(now));
    }

    fn on_failed(&mut self, trouble: &Trouble, waited: Duration) {
        let (now, is_lapse) = (trouble.at, self.failures_in_a_row == 0);
        let period = self.begin_event(now);
        period.failures += 1;
        if trouble.kind == Kind::Cut {
            // Its head has been counted as an answer.
            period.answers = period.answers.saturating_sub(1);
        }
        period.lapses += u64::from(is_lapse);
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.silence = Duration::ZERO;

        let has_answered_within = |time| self.last_answer.is_some_and(|at| at + time > now);
        let comes_and_goes = self.recent(|it| it.lapses) > 1 && has_answered_within(OUTAGE);
        let is_outage = self.is_down()
            || self.recent(|it| it.answers) == 0
            || (self.failures_in_a_row >= IN_A_ROW && !comes_and_goes);
        match trouble.kind {
            Kind::Unreachable => self.phase = Phase::Failing,
            Kind::Silent if is_outage || !has_answered_within(waited) => self.phase = Phase::Hung,
            Kind::Error if is_outage => self.phase = Phase::Failing,
            // The reason for an outage is worth more than what else went wrong in it.
            Kind::Cut if self.is_down() => return,
            Kind::Silent | Kind::Error | Kind::Cut => {}
        }
        self.last_trouble = Some(trouble.clone());
    }

    fn on_silence(&mut self, waited: Duration, client: Client, now: Instant) {
        let began = now.checked_sub(waited).unwrap_or(now);
        // A request that waits out a restart is waiting for a reason that is known.
        if self.phase == Phase::Failing && self.last_trouble.as_ref().is_some_and(|it| it.at >= began) {
            return;
        }
        // Waits that overlap count once, and only from the last answer on.
        let counted_from = began.max(self.last_answer.max(self.silent_until).unwrap_or(began));
        self.silence += now.saturating_duration_since(counted_from);
        self.silent_until = Some(now);

        let least = if client == Client::GaveUp { HUNG_ONCE_GIVEN_UP } else { HUNG_WHILE_WAITING };
        if self.silence >= least.max(self.slowest_answer().mul_f32(1.5)) {
            let message = format!("it has kept clients waiting for {} s, and answered none", self.silence.as_secs());
            self.last_trouble = Some(Trouble::new(Kind::Silent, "no_answer", message, now));
            (self.phase, self.last_event) = (Phase::Hung, Some(now));
        } else if client == Client::GaveUp && waited >= SLOW {
            let period = self.begin_event(now);
            period.slow += 1;
            period.given_up += 1;
        }
    }

    fn verdict(&self, now: Instant) -> Verdict {
        let (answers, failures) = (self.recent(|it| it.answers), self.recent(|it| it.failures));
        let (slow, waits) = (self.recent(|it| it.slow), answers + self.recent(|it| it.given_up));
        let is_share = |part: u64, whole: u64, share: f64| part > 0 && part as f64 >= whole as f64 * share;
        let state = match self.phase {
            Phase::Failing => State::Failing,
            Phase::Hung => State::Hung,
            _ if self.is_idle(now) => State::Idle,
            _ if is_share(failures, answers + failures, FAILED_SHARE) => State::Degraded,
            _ if self.slow_in_a_row >= IN_A_ROW || is_share(slow, waits, SLOW_SHARE) => State::Slow,
            Phase::BackSince(at) if now < at + LATELY => State::Recovered,
            Phase::Up | Phase::BackSince(_) => State::Healthy,
        };
        if state == State::Slow {
            let message = format!("{slow} of the last {waits} requests waited over {} s", SLOW.as_secs());
            return Trouble::new(Kind::Silent, "slow", message, self.last_event.unwrap_or(now)).verdict(state, now);
        }
        let mut verdict =
            self.last_trouble.as_ref().map_or(Verdict { state, reason: None }, |it| it.verdict(state, now));
        if let Some(reason) = verdict.reason.as_mut().filter(|_| state == State::Degraded) {
            reason.message += &format!("; {failures} of the last {} requests failed", answers + failures);
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays events, one each `step`, and gives the first letter of the state after each. `.` is a prompt answer, `s` one
    /// after 2 s, `S` one after 11 s, `e` an error reply, `r` a refusal, `t` a timeout, `c` a cut reply, `g` a client that
    /// gives up after 5 s, `l` one that leaves after 0.8 s, `w` one that has waited for 12 s, and `_` ten minutes.
    fn play(events: &str, step: Duration) -> String {
        let (conduct, mut now) = (Conduct::default(), Instant::now());
        let seconds = Duration::from_secs_f32;
        let after = |event| {
            now += if event == '_' { seconds(600.0) } else { step };
            let fail = |kind, waited| conduct.on_failed(&Trouble::new(kind, "", String::new(), now), seconds(waited));
            match event {
                '.' => conduct.on_answered(Duration::ZERO, now),
                's' => conduct.on_answered(seconds(2.0), now),
                'S' => conduct.on_answered(seconds(11.0), now),
                'e' => fail(Kind::Error, 0.0),
                'r' => fail(Kind::Unreachable, 0.0),
                't' => fail(Kind::Silent, 5.0),
                'c' => fail(Kind::Cut, 0.0),
                'g' => conduct.on_silence(seconds(5.0), Client::GaveUp, now),
                'l' => conduct.on_silence(seconds(0.8), Client::GaveUp, now),
                'w' => conduct.on_silence(seconds(12.0), Client::Waits, now),
                _ => {}
            }
            match conduct.verdict(now).state {
                State::Healthy => '.',
                state => state.name().chars().next().unwrap(),
            }
        };
        events.chars().map(after).collect()
    }

    #[test]
    fn states_follow_what_the_upstream_last_did() {
        let (busy, steady, seldom) = (Duration::from_millis(10), Duration::from_secs(1), Duration::from_secs(12));
        let cases = [
            ("an outage outlasts any quiet", ".r_._", steady, ".ffri"),
            ("error replies in a row are an outage", "..eee.", busy, "..ddfr"),
            ("errors that come and go are none", ".e.eeee.e.", busy, ".ddddddddd"),
            ("unless they stay", ".e.eee", steady, ".ddddf"),
            ("a cut stream is no outage", "c_", steady, "di"),
            ("one client gives up", ".g_.", seldom, ".hhr"),
            ("impatient clients add up", ".llll", steady, "....h"),
            ("but not if they waited together", ".llllll", busy, "......."),
            ("a client still waits", ".w", seldom, ".h"),
            ("others are answered meanwhile", "....g.t", busy, "......d"),
            ("a timeout", ".t.", seldom, ".hr"),
            ("slow, and then no longer", "ss.......", busy, "ssssssss."),
            ("slow after a long good time", "............sss", busy, "..............s"),
            ("what is known to be slow is not hung", "SwSw", seldom, "ssss"),
            ("waiting out a restart is not hanging", "rg", steady, "ff"),
        ];
        for (what, events, step, expected) in cases {
            assert_eq!(play(events, step), expected, "{what}");
        }
    }
}
