//! A queue for relays that have used up their turn.
//!
//! The runtime serves its tasks in order, so behind thousands of busy relays each step of a small request would wait for
//! all of them. This lets only a few back in at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::{Context, Waker};

const AT_A_TIME: usize = 32;

thread_local! {
    /// `None` while no task is letting relays in.
    static WAITING: RefCell<Option<VecDeque<Waker>>> = const { RefCell::new(None) };
}

/// Has the task woken when its next turn has come.
pub fn queue(cx: &Context<'_>) {
    WAITING.with_borrow_mut(|waiting| {
        let start = || {
            tokio::task::spawn_local(let_in());
            VecDeque::new()
        };
        waiting.get_or_insert_with(start).push_back(cx.waker().clone());
    });
}

async fn let_in() {
    while let Some(next) = WAITING.with_borrow_mut(take_next) {
        next.into_iter().for_each(Waker::wake);
        tokio::task::yield_now().await;
    }
}

fn take_next(waiting: &mut Option<VecDeque<Waker>>) -> Option<Vec<Waker>> {
    waiting.take_if(|queue| queue.is_empty());
    waiting.as_mut().map(|queue| queue.drain(..queue.len().min(AT_A_TIME)).collect())
}
