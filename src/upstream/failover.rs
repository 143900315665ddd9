//! Going on to a route's other upstreams, when one has not taken a request.

use std::rc::Rc;

use tokio::time::Instant;

use super::hosts::Upstream;
use super::origin::Origin;
use super::reconnect::{pause_before_retry, retry_until};
use crate::failure::Failure;

/// One request's rounds over the members.
pub struct Failover {
    started: Instant,
    tried: Vec<Rc<Origin>>,
    /// Until when some member of this round is worth another.
    retry_until: Option<Instant>,
    /// How often all members have failed.
    pub failed_rounds: u32,
}

impl Default for Failover {
    fn default() -> Self {
        Self { started: Instant::now(), tried: Vec::new(), retry_until: None, failed_rounds: 0 }
    }
}

impl Failover {
    /// The member to try next. Once all have failed, it waits out a restart as a lone upstream would.
    pub async fn next(&mut self, upstream: &Upstream, failed: Rc<Origin>, failure: &Failure) -> Option<Rc<Origin>> {
        let Upstream::Several(members) = upstream else { return None };
        self.retry_until = self.retry_until.max(retry_until(&failed, failure, self.started));
        self.tried.push(failed);
        if let Some(untried) = members.choose(&self.tried) {
            return Some(untried);
        }
        pause_before_retry(self.retry_until.take()?).await;
        self.failed_rounds += 1;
        self.tried.clear();
        members.choose(&[])
    }
}
