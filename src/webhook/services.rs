//! The parts of webhook handling that all workers share.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::ledger::Ledger;
use super::record::WebhookRecord;
use super::spool::Spool;
use super::unverified::UnverifiedLosses;
use crate::config::Config;
use crate::upstream::dns::Resolver;

/// How long a search waits for the spool's disk.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct WebhookServices {
    pub ledger: Arc<Ledger>,
    pub spool: Option<Arc<Spool>>,
    pub(super) unverified: Arc<UnverifiedLosses>,
    /// Whether webhooks that went straight through are recorded. Without an admin port nobody could read their records.
    pub(super) records_deliveries: bool,
}

impl WebhookServices {
    pub async fn start(config: &Config, resolver: Arc<Resolver>) -> std::io::Result<Self> {
        let ledger = Arc::new(Ledger::default());
        let spool = match &config.spool.dir {
            Some(folder) => Some(Spool::start(folder.clone(), config.spool.clone(), ledger.clone()).await?),
            None => None,
        };
        let unverified = UnverifiedLosses::new(resolver, ledger.clone());
        Ok(Self { ledger, spool, unverified, records_deliveries: config.admin.is_some() })
    }

    /// The recent webhooks that hold every word of `query`, and the stored ones whose id it is, the newest first. The
    /// second value says why the spool could not be searched.
    pub async fn search(&self, query: &str) -> (Vec<WebhookRecord>, Option<String>) {
        let stored = match &self.spool {
            Some(spool) => match timeout(SEARCH_TIMEOUT, spool.find(query.trim())).await {
                Ok(found) => found.map_err(|error| error.to_string()),
                Err(_) => Err("the spool's disk does not answer".into()),
            },
            None => Ok(Vec::new()),
        };
        let problem = stored.as_ref().err().cloned();
        let (mut found, mut recent) = (stored.unwrap_or_default(), self.ledger.search(query));
        recent.retain(|record| !found.iter().any(|stored| stored.is_same_webhook(record)));
        found.append(&mut recent);
        found.sort_by_key(|record| std::cmp::Reverse(record.time_ms));
        (found, problem)
    }
}
