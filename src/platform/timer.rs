//! A timer that wakes its thread once.
//!
//! tokio keeps its timers in a wheel, and wakes once more for each level that one moves down. That doubles the cost of a
//! tick, so Linux gets a timer of the kernel's.

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::Timer;
#[cfg(target_os = "linux")]
pub use self::linux::Timer;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::time::Duration;

    use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    pub struct Timer(AsyncFd<OwnedFd>);

    impl Timer {
        #[expect(deprecated, reason = "its successor is unsafe, and asks only for what an `OwnedFd` ensures")]
        pub fn new() -> io::Result<Self> {
            let timer =
                time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
            AsyncFd::with_interest(timer, Interest::READABLE).map(Self)
        }

        /// Replaces the earlier setting.
        pub fn set(&self, wait: Duration) {
            // Zero would switch the timer off.
            let wait = wait.clamp(Duration::from_nanos(1), super::LONGEST_WAIT);
            let it_value = Timespec { tv_sec: wait.as_secs().cast_signed(), tv_nsec: wait.subsec_nanos().into() };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            // It fails only for a time or a descriptor that is not valid.
            let _ = time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once);
        }

        /// Each expiry is an event of its own, so the descriptor is never read.
        pub async fn expired(&self) {
            match self.0.readable().await {
                Ok(mut event) => event.clear_ready(),
                Err(_runtime_is_ending) => std::future::pending().await,
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::cell::RefCell;
    use std::io;
    use std::pin::Pin;
    use std::time::Duration;

    use tokio::time::{Instant, Sleep, sleep};

    pub struct Timer(RefCell<Pin<Box<Sleep>>>);

    impl Timer {
        pub fn new() -> io::Result<Self> {
            Ok(Self(RefCell::new(Box::pin(sleep(super::LONGEST_WAIT)))))
        }

        pub fn set(&self, wait: Duration) {
            self.0.borrow_mut().as_mut().reset(Instant::now() + wait.min(super::LONGEST_WAIT));
        }

        pub async fn expired(&self) {
            std::future::poll_fn(|cx| self.0.borrow_mut().as_mut().poll(cx)).await;
        }
    }
}

/// A longer wait ends after this time, so that no sum of times overflows.
const LONGEST_WAIT: std::time::Duration = std::time::Duration::from_secs(24 * 60 * 60);
