//! Timeouts that cost a request no clock read and no timer.
//!
//! Each worker keeps a coarse clock and a flat list of deadlines. Setting an alarm stores a number; ten times a second
//! the worker advances the clock and wakes whoever is overdue. An alarm rings at most two ticks late.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;

pub const TICK: Duration = Duration::from_millis(100);
/// The limit of a wait that has none.
pub const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

/// A time on this worker's coarse clock, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        NOW.get()
    }

    /// Zero for a moment that has yet to come.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Duration::from_millis(Self::now().0.saturating_sub(self.0))
    }

    /// The end of a wait that began now. The clock may be a tick behind, and a timeout must not come early.
    #[inline]
    pub fn deadline(self, limit: Duration) -> Self {
        self + limit + TICK
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(millis(time)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(millis(time)))
    }
}

#[inline]
fn millis(time: Duration) -> u64 {
    time.as_secs() * 1000 + u64::from(time.subsec_millis())
}

struct Entry {
    due: Moment,
    waker: Option<Waker>,
}

thread_local! {
    static NOW: Cell<Moment> = const { Cell::new(Moment(0)) };
    static ALARMS: RefCell<Slab<Entry>> = const { RefCell::new(Slab::new()) };
}

/// Sets this worker's clock, and wakes the tasks whose alarms are due. All workers count from the same start.
pub fn advance() {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    NOW.set(Moment(0) + START.elapsed());
    wake(Moment::now());
}

/// Wakes every task that waits on an alarm, so that it looks at the world again.
pub fn wake_all() {
    wake(Moment::NEVER);
}

fn wake(until: Moment) {
    let due = |(_, entry): (usize, &mut Entry)| entry.waker.take_if(|_| entry.due <= until);
    let wakers: Vec<Waker> = ALARMS.with_borrow_mut(|alarms| alarms.iter_mut().filter_map(due).collect());
    wakers.into_iter().for_each(Waker::wake);
}

/// Wakes one task at one deadline. It belongs to the thread that made it.
pub struct Alarm(usize, PhantomData<*const ()>);

impl Default for Alarm {
    fn default() -> Self {
        Self(ALARMS.with_borrow_mut(|alarms| alarms.insert(Entry { due: Moment::NEVER, waker: None })), PhantomData)
    }
}

impl Alarm {
    /// Ready once `due` has come. The deadline replaces that of the last poll.
    #[inline]
    pub fn poll_at(&self, due: Moment, cx: &Context<'_>) -> Poll<()> {
        if due <= Moment::now() {
            return Poll::Ready(());
        }
        // As in `drop`, the waker that is replaced must outlive the borrow.
        let _replaced = ALARMS.with_borrow_mut(|alarms| {
            let entry = &mut alarms[self.0];
            entry.due = due;
            match &entry.waker {
                Some(known) if known.will_wake(cx.waker()) => None,
                _ => entry.waker.replace(cx.waker().clone()),
            }
        });
        Poll::Pending
    }

    /// Runs `work` until it ends or `limit` has passed.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, due) = (std::pin::pin!(work), Moment::now().deadline(limit));
        std::future::poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.poll_at(due, cx).map(|()| None),
        })
        .await
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // The waker is dropped outside the borrow: that can free a task, and with it other alarms.
        let _entry = ALARMS.try_with(|alarms| alarms.borrow_mut().try_remove(self.0));
    }
}
