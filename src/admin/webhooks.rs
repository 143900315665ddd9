//! What has become of webhooks, as the status page shows them.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::telemetry::Fate;
use crate::webhook::WebhookServices;
use crate::webhook::spool::store::{EntryState, Tally};
use crate::webhook::spool::{Source, Spool};

const MAX_RESULTS: usize = 100;

pub fn report(webhooks: &WebhookServices) -> Value {
    let counts = webhooks.ledger.counts();
    json!({
        "lostTotal": counts.losses.values().sum::<u64>(),
        "uncertainTotal": counts.fates.values().map(|fates| fates[Fate::Uncertain as usize]).sum::<u64>(),
        "lost": webhooks.ledger.problems(),
        "spool": webhooks.spool.as_deref().map(spool_report),
    })
}

pub async fn search(webhooks: &WebhookServices, query: &str) -> Value {
    let (found, problem) = webhooks.search(query).await;
    json!({"found": found.len(), "webhooks": found[..found.len().min(MAX_RESULTS)], "error": problem})
}

fn spool_report(spool: &Spool) -> Value {
    let tallies = tallies(spool);
    let describe = |(source, tally): &(Arc<Source>, Tally)| {
        json!({
            "source": source.name,
            "pending": tally.backlog(),
            "uncertain": tally.count(EntryState::Uncertain),
            "failed": tally.count(EntryState::Failed),
            "bytes": tally.bytes,
            "oldestMs": tally.oldest_us.map(|time| time / 1000),
            "error": source.blocked_by().map(|failure| failure.to_string()),
        })
    };
    let total: Tally = tallies.iter().map(|(_, tally)| tally).sum();
    json!({
        "error": spool.problem().map(|error| error.to_string()),
        "bytes": total.bytes,
        "limitBytes": spool.settings().max_size.0,
        "pending": total.backlog(),
        "uncertain": total.count(EntryState::Uncertain),
        "failed": total.count(EntryState::Failed),
        "sources": tallies.iter().filter(|(_, tally)| tally.bytes > 0).map(describe).collect::<Value>(),
    })
}

/// What each source has in the spool, by name.
pub fn tallies(spool: &Spool) -> Vec<(Arc<Source>, Tally)> {
    let mut tallies: Vec<_> = spool.sources().into_iter().map(|source| (source.clone(), source.stored())).collect();
    tallies.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    tallies
}
