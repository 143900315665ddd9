//! What requests and checks have shown of a host's addresses. All workers share it, and it outlives reloads.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::health::Conduct;
use crate::telemetry::counters::Count;

const FAILURES_IN_A_ROW: u8 = 3;
const FAILED_CHECKS_IN_A_ROW: u8 = 2;
/// A trial of an address that takes no connection costs nobody a request, since another address steps in.
const UNREACHABLE_PAUSE: Duration = Duration::from_secs(2);
/// A trial of one that answers badly may cost one, so each waits twice as long as the last.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// One host of one route.
#[derive(Default)]
pub struct HostHealth {
    addresses: Mutex<Vec<(SocketAddr, Arc<Health>)>>,
    /// Of all its addresses, past and present.
    pub(super) conduct: Arc<Conduct>,
    /// These count only while the route has more than one address to choose from.
    pub answered: Count,
    pub failed: Count,
}

impl HostHealth {
    /// Forgets all other addresses, and gives the health of these.
    pub(super) fn track(&self, addresses: &[SocketAddr]) -> Vec<Arc<Health>> {
        let mut known = self.addresses.lock().unwrap_or_else(PoisonError::into_inner);
        let health = |address| known.iter().find(|(it, _)| it == address).map(|(_, it)| it.clone()).unwrap_or_default();
        let list: Vec<Arc<Health>> = addresses.iter().map(health).collect();
        *known = addresses.iter().copied().zip(list.iter().cloned()).collect();
        list
    }

    pub(super) fn tracked(&self) -> Vec<(SocketAddr, Arc<Health>)> {
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn addresses(&self) -> Vec<(SocketAddr, Condition)> {
        self.tracked().iter().map(|(address, health)| (*address, health.condition())).collect()
    }
}

/// An address's state, as choosing and reporting need it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Up,
    /// Its last request failed, but it still gets its share.
    Failing,
    Unreachable,
    SetAside,
    /// By its `healthCheck`.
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

/// One address.
#[derive(Default)]
pub struct Health {
    /// Requests that wait for the head of their reply.
    pub(super) in_flight: AtomicU32,
    /// A summary of `state`, so that a request to an address that is well takes no lock.
    condition: AtomicU8,
    state: Mutex<State>,
    /// For reports. The choice of an address does not depend on it.
    pub(super) conduct: Arc<Conduct>,
}

#[derive(Clone, Copy)]
enum State {
    InUse { failures: u8, failed_checks: u8 },
    Unreachable { trial_at: Instant, failed_checks: u8 },
    SetAside { trial_at: Instant, pause: Duration, failed_checks: u8 },
    Down,
}

impl Default for State {
    fn default() -> Self {
        Self::InUse { failures: 0, failed_checks: 0 }
    }
}

impl Health {
    #[inline]
    pub fn condition(&self) -> Condition {
        Condition::ALL[usize::from(self.condition.load(Ordering::Relaxed))]
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = change(&mut state);
        let condition = match *state {
            State::InUse { failures: 0, .. } => Condition::Up,
            State::InUse { .. } => Condition::Failing,
            State::Unreachable { .. } => Condition::Unreachable,
            State::SetAside { .. } => Condition::SetAside,
            State::Down => Condition::Down,
        };
        self.condition.store(condition as u8, Ordering::Relaxed);
        outcome
    }

    /// Whether it is time to send one request to an address that is not in use.
    pub(super) fn is_trial_due(&self, now: Instant) -> bool {
        self.change(|state| match *state {
            State::Unreachable { trial_at, .. } => trial_at <= now,
            // While an earlier request still hangs there, another would show nothing new.
            State::SetAside { trial_at, .. } => trial_at <= now && self.in_flight.load(Ordering::Relaxed) == 0,
            State::InUse { .. } | State::Down => false,
        })
    }

    /// The same, and if so the next trial is put off.
    pub(super) fn claim_trial(&self, now: Instant) -> bool {
        self.is_trial_due(now)
            && self.change(|state| match state {
                State::Unreachable { trial_at, .. } if *trial_at <= now => {
                    *trial_at = now + UNREACHABLE_PAUSE;
                    true
                }
                State::SetAside { trial_at, pause, .. } if *trial_at <= now => {
                    *pause = (*pause * 2).min(LONGEST_PAUSE);
                    *trial_at = now + *pause;
                    true
                }
                _ => false,
            })
    }

    pub(super) fn on_unreachable(&self, now: Instant) {
        self.change(|state| {
            if let State::InUse { failed_checks, .. } | State::Unreachable { failed_checks, .. } = *state {
                *state = State::Unreachable { trial_at: now + UNREACHABLE_PAUSE, failed_checks };
            }
        });
    }

    pub(super) fn on_connected(&self) {
        if self.condition() == Condition::Unreachable {
            self.on_answered();
        }
    }

    #[inline]
    pub(super) fn on_answered(&self) {
        if self.condition() != Condition::Up {
            self.change(|state| {
                if let Some(&mut failed_checks) = state.failed_checks() {
                    *state = State::InUse { failures: 0, failed_checks };
                }
            });
        }
    }

    /// Says whether this has set the address aside. When all fail alike, the fault is not with any one of them.
    pub(super) fn on_failed(&self, do_others_answer: bool, now: Instant) -> bool {
        self.change(|state| {
            let State::InUse { failures, failed_checks } = state else { return false };
            *failures = failures.saturating_add(1);
            let is_sick = *failures >= FAILURES_IN_A_ROW && do_others_answer;
            if is_sick {
                *state =
                    State::SetAside { trial_at: now + FIRST_PAUSE, pause: FIRST_PAUSE, failed_checks: *failed_checks };
            }
            is_sick
        })
    }

    /// Says whether this has brought the address down, or back.
    pub(super) fn on_checked(&self, has_passed: bool) -> bool {
        self.change(|state| {
            let was_down = matches!(state, State::Down);
            match (state.failed_checks(), has_passed) {
                (None, true) => *state = State::default(),
                (None, false) => {}
                (Some(count), true) => *count = 0,
                (Some(count), false) if *count + 1 < FAILED_CHECKS_IN_A_ROW => *count += 1,
                (Some(_), false) => *state = State::Down,
            }
            was_down != matches!(state, State::Down)
        })
    }

    /// A reload has removed the check, so nothing else would bring the address back.
    pub(super) fn forget_checks(&self) {
        self.on_checked(true);
    }
}

impl State {
    fn failed_checks(&mut self) -> Option<&mut u8> {
        match self {
            Self::InUse { failed_checks, .. }
            | Self::Unreachable { failed_checks, .. }
            | Self::SetAside { failed_checks, .. } => Some(failed_checks),
            Self::Down => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_of_a_sick_address_come_ever_more_seldom_until_one_passes() {
        let (health, start) = (Health::default(), Instant::now());
        assert_eq!([(); 3].map(|()| health.on_failed(true, start)), [false, false, true]);
        let trials: Vec<u64> = (0..100).filter(|at| health.claim_trial(start + Duration::from_secs(*at))).collect();
        assert_eq!(trials, [5, 15, 35, 65, 95]);
        health.on_connected();
        assert_eq!(health.condition(), Condition::SetAside);
        health.on_answered();
        assert_eq!(health.condition(), Condition::Up);
    }

    #[test]
    fn only_a_check_brings_back_what_checks_have_brought_down() {
        let health = Health::default();
        assert_eq!([false, true, false, false].map(|passed| health.on_checked(passed)), [false, false, false, true]);
        health.on_answered();
        assert!(!health.claim_trial(Instant::now() + LONGEST_PAUSE));
        assert!(health.on_checked(true));
        assert_eq!(health.condition(), Condition::Up);
    }
}
