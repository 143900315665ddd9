//! Whether an address gets requests, by what requests and checks have shown of it.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::history::{History, Outcome};
use super::stats::HealthStats;
use crate::clock::Moment;
use crate::sync::lock;

const FAILED_CHECKS_IN_A_ROW: u8 = 2;
/// An unreachable address is tried often. A failed trial loses no request, since another address takes it.
const UNREACHABLE_PAUSE: Duration = Duration::from_secs(2);
/// A trial of an address that answers badly may lose a request, so each pause is twice as long as the last.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// An address's state, as choosing and reporting need it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Up,
    /// Its last request failed, but it still gets its share.
    Failing,
    Unreachable,
    SetAside,
    /// It fails its `healthCheck`.
    Down,
}

impl Condition {
    pub const ALL: [Self; 5] = [Self::Up, Self::Failing, Self::Unreachable, Self::SetAside, Self::Down];

    pub fn name(self) -> &'static str {
        ["up", "failing", "unreachable", "set_aside", "down"][self as usize]
    }

    #[inline]
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::Up | Self::Failing)
    }
}

/// One address of one route.
#[derive(Default)]
pub struct AddressHealth {
    /// Requests that wait for the head of their reply.
    pub in_flight: AtomicU32,
    /// A summary of `findings`, so that a request to an address that is well takes no lock.
    condition: AtomicU8,
    findings: Mutex<Findings>,
    /// What the operator is told. Unlike `findings`, it counts a 500 as a failure, and the balancer does not read it.
    pub stats: Arc<HealthStats>,
}

#[derive(Default)]
struct Findings {
    rotation: Rotation,
    /// How many health checks in a row have failed. Requests never change this count.
    failed_checks: u8,
}

#[derive(Clone, Copy)]
enum Rotation {
    /// A reply begins its history anew, so that further ones need not be recorded.
    InUse(History),
    Unreachable {
        trial_at: Instant,
    },
    SetAside {
        trial_at: Instant,
        pause: Duration,
    },
    Down,
}

impl Default for Rotation {
    fn default() -> Self {
        Self::InUse(History::after_reply(Moment::now()))
    }
}

impl AddressHealth {
    #[inline]
    pub fn condition(&self) -> Condition {
        Condition::ALL[usize::from(self.condition.load(Ordering::Relaxed))]
    }

    fn change<T>(&self, change: impl FnOnce(&mut Findings) -> T) -> T {
        let mut findings = lock(&self.findings);
        let outcome = change(&mut findings);
        let condition = match findings.rotation {
            Rotation::InUse(history) if history.is_steady() => Condition::Up,
            Rotation::InUse(_) => Condition::Failing,
            Rotation::Unreachable { .. } => Condition::Unreachable,
            Rotation::SetAside { .. } => Condition::SetAside,
            Rotation::Down => Condition::Down,
        };
        self.condition.store(condition as u8, Ordering::Relaxed);
        outcome
    }

    /// Whether it is time to send one request to an address that is not in use.
    pub fn is_trial_due(&self, now: Instant) -> bool {
        self.change(|Findings { rotation, .. }| match *rotation {
            Rotation::Unreachable { trial_at } => trial_at <= now,
            // While an earlier request still hangs there, another would show nothing new.
            Rotation::SetAside { trial_at, .. } => trial_at <= now && self.in_flight.load(Ordering::Relaxed) == 0,
            Rotation::InUse(_) | Rotation::Down => false,
        })
    }

    /// Says whether a trial is due and, if so, puts the next one off, so that only one caller gets it.
    pub fn claim_trial(&self, now: Instant) -> bool {
        self.is_trial_due(now)
            && self.change(|Findings { rotation, .. }| match rotation {
                Rotation::Unreachable { trial_at } if *trial_at <= now => {
                    *trial_at = now + UNREACHABLE_PAUSE;
                    true
                }
                Rotation::SetAside { trial_at, pause } if *trial_at <= now => {
                    *pause = (*pause * 2).min(LONGEST_PAUSE);
                    *trial_at = now + *pause;
                    true
                }
                _ => false,
            })
    }

    pub fn on_unreachable(&self, now: Instant) {
        self.change(|Findings { rotation, .. }| {
            if matches!(rotation, Rotation::InUse(_) | Rotation::Unreachable { .. }) {
                *rotation = Rotation::Unreachable { trial_at: now + UNREACHABLE_PAUSE };
            }
        });
    }

    pub fn on_connected(&self) {
        if self.condition() == Condition::Unreachable {
            self.on_answered();
        }
    }

    #[inline]
    pub fn on_answered(&self) {
        if self.condition() != Condition::Up {
            self.change(|Findings { rotation, .. }| {
                if !matches!(rotation, Rotation::Down) {
                    *rotation = Rotation::default();
                }
            });
        }
    }

    /// Says whether this has set the address aside. When all fail alike, the fault is not with any one of them.
    pub fn on_failed(&self, waited: Duration, do_others_answer: bool, now: Instant) -> bool {
        self.change(|Findings { rotation, .. }| {
            let Rotation::InUse(history) = rotation else { return false };
            history.record(Outcome::Error, waited, Moment::now());
            let is_sick = history.is_down() && do_others_answer;
            if is_sick {
                *rotation = Rotation::SetAside { trial_at: now + FIRST_PAUSE, pause: FIRST_PAUSE };
            }
            is_sick
        })
    }

    /// Says whether this has brought the address down, or back.
    pub fn on_checked(&self, has_passed: bool) -> bool {
        self.change(|Findings { rotation, failed_checks }| {
            *failed_checks = if has_passed { 0 } else { failed_checks.saturating_add(1) };
            let (was_down, is_down) = (matches!(rotation, Rotation::Down), *failed_checks >= FAILED_CHECKS_IN_A_ROW);
            if is_down != was_down {
                *rotation = if is_down { Rotation::Down } else { Rotation::default() };
            }
            is_down != was_down
        })
    }

    /// Brings the address back when a reload has removed its check, since nothing else would.
    pub fn forget_checks(&self) {
        self.on_checked(true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_of_a_sick_address_come_ever_more_seldom_until_one_passes() {
        let (health, start) = (AddressHealth::default(), Instant::now());
        assert_eq!([(); 3].map(|()| health.on_failed(Duration::ZERO, true, start)), [false, false, true]);
        let trials: Vec<u64> = (0..100).filter(|at| health.claim_trial(start + Duration::from_secs(*at))).collect();
        assert_eq!(trials, [5, 15, 35, 65, 95]);
        health.on_connected();
        assert_eq!(health.condition(), Condition::SetAside);
        health.on_answered();
        assert_eq!(health.condition(), Condition::Up);
    }

    #[test]
    fn only_a_check_brings_back_what_checks_have_brought_down() {
        let health = AddressHealth::default();
        assert_eq!([false, true, false, false].map(|passed| health.on_checked(passed)), [false, false, false, true]);
        health.on_answered();
        assert!(!health.claim_trial(Instant::now() + LONGEST_PAUSE));
        assert!(health.on_checked(true));
        assert_eq!(health.condition(), Condition::Up);
    }
}
