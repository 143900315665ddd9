//! How many webhooks have met each fate, and the records of the latest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use super::record::WebhookRecord;
use crate::failure::Cause;
use crate::sync::lock;
use crate::telemetry::Fate;

/// The records that need an operator are kept apart, so that those that went well cannot push them out.
const KEPT_PROBLEMS: usize = 200;
const KEPT_OTHERS: usize = 1000;
/// Beyond so many pairs of route and source, a loss is counted under its route alone.
const MAX_SERIES: usize = 1000;

#[derive(Clone, Default)]
pub struct Counts {
    /// By route, and then in the order of `Fate::ALL`. A stored webhook counts once as waiting, and again at its end.
    pub fates: BTreeMap<String, [u64; Fate::ALL.len()]>,
    /// The webhooks that need sending again, by route and source.
    pub losses: BTreeMap<(String, String), u64>,
}

#[derive(Default)]
pub struct Ledger {
    counts: Mutex<Counts>,
    latest: Mutex<Latest>,
}

/// Both lists have the newest record first.
#[derive(Default)]
struct Latest {
    problems: VecDeque<WebhookRecord>,
    others: VecDeque<WebhookRecord>,
}

impl Ledger {
    pub fn counts(&self) -> Counts {
        lock(&self.counts).clone()
    }

    /// The latest webhooks that are refused, uncertain or lost.
    pub fn problems(&self) -> Vec<WebhookRecord> {
        lock(&self.latest).problems.iter().cloned().collect()
    }

    pub(super) fn search(&self, query: &str) -> Vec<WebhookRecord> {
        let query = query.to_lowercase();
        let has_words = |text: String| query.split_whitespace().all(|word| text.contains(word));
        // The texts are made outside the lock, which the workers take too.
        let mut all: Vec<_> = lock(&self.latest).iter().cloned().collect();
        all.retain(|record| has_words(record.searched_text()));
        all
    }

    /// The records of the webhooks that are in the spool, as far as the ledger knows.
    pub(super) fn stored(&self) -> Vec<WebhookRecord> {
        let is_stored = |record: &&WebhookRecord| record.spool_id.is_some() && record.fate != Fate::Delivered;
        lock(&self.latest).iter().filter(is_stored).cloned().collect()
    }

    pub(super) fn add(&self, record: WebhookRecord) {
        // An error that the configuration injects must fire no alert.
        if record.cause != Some(Cause::Injected.code()) {
            lock(&self.counts).add(&record);
        }
        // A delivery worker on another thread may have been quicker than the request that stored the webhook.
        let is_outdated =
            record.fate == Fate::Waiting && lock(&self.latest).iter().any(|known| known.is_same_webhook(&record));
        if !is_outdated {
            self.correct(record);
        }
    }

    /// Adds a webhook whose loss shows only after its request was logged, so that it needs a log line of its own.
    pub(super) fn add_and_log(&self, record: WebhookRecord) {
        record.log(if record.fate.needs_resending() { "lost a webhook" } else { "a webhook may not have arrived" });
        self.add(record);
    }

    /// Replaces a stored webhook's record, and counts nothing.
    pub(super) fn correct(&self, record: WebhookRecord) {
        let Latest { problems, others } = &mut *lock(&self.latest);
        if record.spool_id.is_some() {
            problems.retain(|known| !known.is_same_webhook(&record));
            others.retain(|known| !known.is_same_webhook(&record));
        }
        if record.fate.needs_operator() {
            if problems.len() == KEPT_PROBLEMS {
                forget_one(problems);
            }
            problems.push_front(record);
        } else {
            others.truncate(KEPT_OTHERS - 1);
            others.push_front(record);
        }
    }
}

impl Latest {
    fn iter(&self) -> impl Iterator<Item = &WebhookRecord> {
        self.problems.iter().chain(&self.others)
    }
}

impl Counts {
    fn add(&mut self, record: &WebhookRecord) {
        self.fates.entry(record.route.clone()).or_default()[record.fate as usize] += 1;
        if record.fate.needs_resending() {
            let mut key = (record.route.clone(), record.source.clone());
            if self.losses.len() >= MAX_SERIES && !self.losses.contains_key(&key) {
                key.1.clear();
            }
            *self.losses.entry(key).or_default() += 1;
        }
    }
}

/// Forgets the oldest record of the source that has the most, so that a flood on one does not hide the others.
pub(super) fn forget_one(latest: &mut VecDeque<WebhookRecord>) {
    let mut by_source = foldhash::HashMap::<&str, (usize, usize)>::default();
    for (position, record) in latest.iter().enumerate() {
        let (count, oldest) = by_source.entry(&record.source).or_default();
        (*count, *oldest) = (*count + 1, position);
    }
    if let Some((_, oldest)) = by_source.into_values().max() {
        latest.remove(oldest);
    }
}
