//! Lost and stored webhooks, as the status page shows them.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::proxy::WebhookServices;
use crate::spool::store::{State, Tally};
use crate::spool::{Source, Spool};

pub fn report(webhooks: &WebhookServices) -> Value {
    let losses = webhooks.ledger.snapshot();
    json!({
        "lostTotal": losses.counts.values().sum::<u64>(),
        "lost": losses.latest,
        "spool": webhooks.spool.as_deref().map(spool_report),
    })
}

fn spool_report(spool: &Spool) -> Value {
    let holdings = holdings(spool);
    let describe = |(source, tally): &(Arc<Source>, Tally)| {
        json!({
            "source": source.name,
            "pending": tally.backlog(),
            "uncertain": tally.count(State::Uncertain),
            "failed": tally.count(State::Failed),
            "bytes": tally.bytes,
            "oldestMs": tally.oldest_us.map(|time| time / 1000),
            "error": source.trouble().map(|failure| failure.to_string()),
        })
    };
    let total: Tally = holdings.iter().map(|(_, tally)| tally).sum();
    json!({
        "error": spool.problem().map(|error| error.to_string()),
        "bytes": total.bytes,
        "limitBytes": spool.settings().max_size.0,
        "pending": total.backlog(),
        "uncertain": total.count(State::Uncertain),
        "failed": total.count(State::Failed),
        "sources": holdings.iter().filter(|(_, tally)| tally.bytes > 0).map(describe).collect::<Value>(),
    })
}

/// What each source has in the spool, by name.
pub fn holdings(spool: &Spool) -> Vec<(Arc<Source>, Tally)> {
    let mut holdings: Vec<_> = spool.sources().into_iter().map(|source| (source.clone(), source.stored())).collect();
    holdings.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    holdings
}
