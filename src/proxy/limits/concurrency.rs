//! `concurrency`: the places at an upstream, and the queue for them. All workers share both, and they outlive reloads.

use std::sync::{Arc, LazyLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Concurrency;
use crate::failure::Cause;
use crate::weak_map::WeakMap;

/// By key and size. An entry lasts only while a request holds or awaits a place in it, which bounds these.
type Places = LazyLock<WeakMap<(u64, u32), Semaphore>>;
static RUNNING: Places = LazyLock::new(WeakMap::default);
static WAITING: Places = LazyLock::new(WeakMap::default);

fn places(kind: &Places, key: u64, size: u32) -> Arc<Semaphore> {
    kind.get_or_insert_with((key, size), || Semaphore::new(size as usize))
}

/// Those who wait get their turns in the order that they came.
pub async fn enter(rule: &Concurrency, key: u64) -> Result<OwnedSemaphorePermit, Cause> {
    let running = places(&RUNNING, key, rule.max.get());
    if let Ok(permit) = running.clone().try_acquire_owned() {
        return Ok(permit);
    }
    let _in_queue = places(&WAITING, key, rule.queue).try_acquire_owned().map_err(|_| Cause::QueueFull)?;
    let turn = tokio::time::timeout(rule.wait.0, running.acquire_owned()).await;
    turn.ok().and_then(Result::ok).ok_or(Cause::QueueTimeout)
}
