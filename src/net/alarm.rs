//! Timeouts that cost a request no clock read and no timer.
//!
//! Each worker keeps a flat list of deadlines. Setting an alarm stores a number, and the first tick after the earliest of
//! them wakes whoever is overdue. An alarm rings at most two ticks late.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slab::Slab;

pub use crate::clock::{Moment, TICK};

/// The limit of a wait that has none.
pub const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

struct Entry {
    due: Moment,
    waker: Option<Waker>,
}

thread_local! {
    /// No alarm is due before this. One that has been put off or dropped still counts, until the list is next gone through.
    static NEXT_DUE: Cell<Moment> = const { Cell::new(Moment::NEVER) };
    static ALARMS: RefCell<Slab<Entry>> = const { RefCell::new(Slab::new()) };
}

/// Wakes the tasks whose alarms are due.
pub fn ring() {
    if next_due() <= Moment::now() {
        wake(Moment::now());
    }
}

/// Until when the worker may go without a tick.
pub fn next_due() -> Moment {
    NEXT_DUE.get()
}

/// Keeps the worker from sleeping past `due`. This is for what a sweep leaves behind, and each sweep must ask anew.
#[inline]
pub fn tick_by(due: Moment) {
    NEXT_DUE.set(NEXT_DUE.get().min(due));
}

/// Wakes every task that waits on an alarm, so that it looks at the world again.
pub fn wake_all() {
    wake(Moment::NEVER);
}

fn wake(until: Moment) {
    NEXT_DUE.set(Moment::NEVER);
    let due = |(_, entry): (usize, &mut Entry)| {
        if entry.due <= until {
            return entry.waker.take();
        }
        tick_by(entry.due);
        None
    };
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
        tick_by(due);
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
