//! A limit on the wait for a connection, for a request that has somewhere else to go.

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub struct ConnectDeadline {
    pub deadline: Instant,
    /// Any change that it has not seen ends the wait at once.
    pub signal: Option<watch::Receiver<()>>,
}

impl ConnectDeadline {
    /// Ends when the request should stop waiting.
    pub(super) async fn reached(&self) {
        match self.signal.clone() {
            Some(mut signal) => drop(tokio::time::timeout_at(self.deadline, signal.changed()).await),
            None => sleep_until(self.deadline).await,
        }
    }
}
