//! Lost and stored webhooks, as the status page and the metrics show them.

use std::sync::Arc;

use prometheus::proto::MetricType::{COUNTER, GAUGE};
use serde_json::{Value, json};

use super::metrics::{Families, series};
use crate::proxy::Webhooks;
use crate::route::Table;
use crate::spool::store::{State, Tally};
use crate::spool::{Source, Spool};

pub fn report(webhooks: &Webhooks) -> Value {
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
fn holdings(spool: &Spool) -> Vec<(Arc<Source>, Tally)> {
    let mut holdings: Vec<_> = spool.sources().into_iter().map(|source| (source.clone(), source.stored())).collect();
    holdings.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    holdings
}

impl Families {
    pub(super) fn add_webhooks(&mut self, webhooks: &Webhooks, table: &Table) {
        let mut counts = webhooks.ledger.snapshot().counts;
        // A dashboard should show 0, and not the absence of data.
        for route in table.config.routes.iter().filter(|route| route.takes_webhooks()) {
            counts.entry((route.name.clone(), String::new())).or_default();
        }
        let lost = counts
            .iter()
            .map(|((route, source), count)| series(&[("route", route), ("source", source)], *count as f64));
        self.add(COUNTER, "webhooks_lost_total", "Webhooks that a real source has not answered with a 2xx.", lost);
        if let Some(spool) = &webhooks.spool {
            self.add_spool(spool);
        }
    }

    fn add_spool(&mut self, spool: &Spool) {
        let (holdings, settings, now_us) = (holdings(spool), spool.settings(), jiff::Timestamp::now().as_microsecond());
        let each = |value: &dyn Fn(&Tally) -> f64| -> Vec<_> {
            holdings.iter().map(|(source, tally)| series(&[("source", &source.name)], value(tally))).collect()
        };
        let age = |tally: &Tally| tally.oldest_us.map_or(0, |time| now_us.saturating_sub(time).max(0)) as f64 / 1e6;
        self.add(
            GAUGE,
            "spool_backlog",
            "Stored webhooks that wait for their source.",
            each(&|it| it.backlog() as f64),
        );
        self.add(GAUGE, "spool_oldest_age_seconds", "How long the first of those has waited.", each(&age));
        self.add(GAUGE, "spool_source_bytes", "What a source's stored webhooks take.", each(&|it| it.bytes as f64));
        self.add_one(GAUGE, "spool_source_limit_bytes", "What they may take.", settings.share() as f64);

        let total: Tally = holdings.iter().map(|(_, tally)| tally).sum();
        let states = [
            ("pending", total.backlog()),
            ("uncertain", total.count(State::Uncertain)),
            ("failed", total.count(State::Failed)),
        ];
        let states = states.map(|(state, count)| series(&[("state", state)], count as f64));
        self.add(GAUGE, "spool_webhooks", "Stored webhooks.", states);
        self.add_one(GAUGE, "spool_bytes", "What all stored webhooks take.", total.bytes as f64);
        self.add_one(GAUGE, "spool_limit_bytes", "What they may take.", settings.max_size.0 as f64);
        self.add_one(GAUGE, "spool_available", "0 while the store takes nothing.", spool.problem().is_none().into());
        self.add_one(COUNTER, "spool_stored_total", "Webhooks stored.", spool.stored.get() as f64);
        self.add_one(COUNTER, "spool_delivered_total", "Stored webhooks delivered.", spool.delivered.get() as f64);
    }
}
