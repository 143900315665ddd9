//! What the cache asks of a source of addresses.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::failure::{Cause, Failure};

/// At least one address, and for how long they may be cached.
pub struct Answer {
    pub addresses: Vec<SocketAddr>,
    pub ttl: Duration,
}

/// A way to find a host. `Cause::NameNotFound` says that it is gone; any other failure leaves the last answer in use.
pub trait Lookup: Send + Sync {
    fn lookup<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Answer, Failure>>;

    /// How long a request waits for a new answer when it has an old one.
    fn refresh_wait(&self) -> Duration {
        Duration::from_millis(250)
    }
}

/// The operating system's resolver, which knows a laptop's VPNs and local names.
pub struct SystemLookup;

impl Lookup for SystemLookup {
    fn lookup<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            let found = tokio::net::lookup_host((host, port)).await;
            let addresses = found.map_err(|error| Cause::NameNotFound.because(&error))?.collect();
            Ok(Answer { addresses, ttl: Duration::from_secs(10) })
        })
    }
}
