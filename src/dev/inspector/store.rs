//! The recent exchanges, within a fixed amount of memory. Open ones count too, and can be dropped like any other.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::exchange::Exchange;
use crate::sync::lock;

/// The limits of each of the two queues.
const MAX_EXCHANGES: usize = 250;
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Store {
    last_id: AtomicU64,
    /// Requests with a safe method have a queue of their own, so that the hundreds of GETs of one page load cannot
    /// push a webhook out.
    queues: Mutex<[Queue; 2]>,
}

#[derive(Default)]
struct Queue {
    exchanges: BTreeMap<u64, Exchange>,
    bytes: usize,
}

impl Queue {
    fn trim(&mut self) {
        while (self.exchanges.len() > MAX_EXCHANGES || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.exchanges.pop_first()
        {
            self.bytes -= oldest.size();
        }
    }
}

impl Store {
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn insert(&self, exchange: Exchange) {
        let queue = &mut lock(&self.queues)[usize::from(exchange.method.is_safe())];
        queue.bytes += exchange.size();
        queue.exchanges.insert(exchange.id, exchange);
        queue.trim();
    }

    /// Changes an exchange, if it is still there.
    pub fn update(&self, id: u64, change: impl FnOnce(&mut Exchange)) {
        for queue in lock(&self.queues).iter_mut() {
            if let Some(exchange) = queue.exchanges.get_mut(&id) {
                queue.bytes -= exchange.size();
                change(exchange);
                queue.bytes += exchange.size();
                queue.trim();
                return;
            }
        }
    }

    pub fn get(&self, id: u64) -> Option<Exchange> {
        lock(&self.queues).iter().find_map(|queue| queue.exchanges.get(&id)).cloned()
    }

    /// What `read` makes of each exchange, newest first. The workers wait meanwhile, so it must be quick.
    pub fn list<T>(&self, read: impl Fn(&Exchange) -> T) -> Vec<T> {
        let queues = lock(&self.queues);
        let mut all: Vec<&Exchange> = queues.iter().flat_map(|queue| queue.exchanges.values()).collect();
        all.sort_by_key(|exchange| std::cmp::Reverse(exchange.id));
        all.into_iter().map(read).collect()
    }

    pub fn clear(&self) {
        *lock(&self.queues) = Default::default();
    }
}
