//! The metrics of lost and stored webhooks.

use super::families::{Families, series};
use crate::admin::webhooks::tallies;
use crate::route::Table;
use crate::telemetry::Fate;
use crate::webhook::WebhookServices;
use crate::webhook::spool::Spool;
use crate::webhook::spool::store::{EntryState, Tally};

impl Families {
    pub fn add_webhooks(&mut self, webhooks: &WebhookServices, table: &Table) {
        let mut counts = webhooks.ledger.counts();
        // A dashboard should show 0, and not the absence of data.
        for route in table.config.routes.iter().filter(|route| route.takes_webhooks()) {
            counts.losses.entry((route.name.clone(), String::new())).or_default();
            counts.fates.entry(route.name.clone()).or_default();
        }
        let fates = counts.fates.iter().flat_map(|(route, counts)| {
            Fate::ALL.map(|fate| series(&[("route", route), ("fate", fate.name())], counts[fate as usize] as f64))
        });
        self.counters("webhooks_total", "Webhooks that have come to each fate.", fates);
        let losses = counts.losses.iter();
        let lost =
            losses.map(|((route, source), count)| series(&[("route", route), ("source", source)], *count as f64));
        self.counters("webhooks_lost_total", "Webhooks that are refused or lost, and safe to send again.", lost);
        if let Some(spool) = &webhooks.spool {
            self.add_spool(spool);
        }
    }

    fn add_spool(&mut self, spool: &Spool) {
        let (tallies, settings, now_us) = (tallies(spool), spool.settings(), crate::webhook::spool::now_us());
        let each = |value: &dyn Fn(&Tally) -> f64| -> Vec<_> {
            tallies.iter().map(|(source, tally)| series(&[("source", &source.name)], value(tally))).collect()
        };
        let age = |tally: &Tally| tally.oldest_us.map_or(0, |time| now_us.saturating_sub(time).max(0)) as f64 / 1e6;
        self.gauges("spool_backlog", "Stored webhooks that wait for their source.", each(&|it| it.backlog() as f64));
        self.gauges("spool_oldest_age_seconds", "How long the first of those has waited.", each(&age));
        self.gauges("spool_source_bytes", "What a source's stored webhooks take.", each(&|it| it.bytes as f64));
        self.gauge("spool_source_limit_bytes", "What they may take.", settings.share() as f64);

        let total: Tally = tallies.iter().map(|(_, tally)| tally).sum();
        let states = [
            ("pending", total.backlog()),
            ("uncertain", total.count(EntryState::Uncertain)),
            ("failed", total.count(EntryState::Failed)),
        ];
        let states = states.map(|(state, count)| series(&[("state", state)], count as f64));
        self.gauges("spool_webhooks", "Stored webhooks.", states);
        self.gauge("spool_bytes", "What all stored webhooks take.", total.bytes as f64);
        self.gauge("spool_limit_bytes", "What they may take.", settings.max_size.0 as f64);
        self.gauge("spool_available", "0 while the store takes nothing.", spool.problem().is_none().into());
        self.counter("spool_stored_total", "Webhooks stored.", spool.stored.get());
        self.counter("spool_delivered_total", "Stored webhooks delivered.", spool.delivered.get());
    }
}
