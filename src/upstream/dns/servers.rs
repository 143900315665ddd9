//! Asking a list of DNS servers in its order, with failover.
//!
//! hickory's pool is not used for this. By default it races two servers and prefers the faster. Told to keep the order,
//! it has one deadline for them all, which a silent first server uses up, and it stops at REFUSED.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use hickory_resolver::proto::rr::Name;
use tokio::time::{Instant, timeout};

use super::server::{Reply, Server};
use crate::failure::{Cause, Failure};
use crate::sync::lock;

/// How long a server may take before the next one is asked.
const FAILOVER: Duration = Duration::from_secs(1);
/// The same for a server that was silent lately. It keeps its place, but a search list must not wait long for it at
/// every candidate.
const QUICK_FAILOVER: Duration = Duration::from_millis(200);
const SILENCE_REMEMBERED: Duration = Duration::from_secs(10);

pub struct Servers {
    pub addresses: Vec<SocketAddr>,
    members: Vec<Member>,
}

struct Member {
    server: Server,
    silent_at: Mutex<Option<Instant>>,
}

impl Servers {
    pub fn new(addresses: Vec<SocketAddr>) -> Result<Self, Failure> {
        let member = |address: &SocketAddr| Ok(Member { server: Server::new(*address)?, silent_at: Mutex::default() });
        Ok(Self { members: addresses.iter().map(member).collect::<Result<_, Failure>>()?, addresses })
    }

    pub async fn ask(&self, name: &Name) -> Result<Reply, Failure> {
        let mut first_failure = None;
        for (position, member) in self.members.iter().enumerate() {
            let is_last = position + 1 == self.members.len();
            let outcome = if is_last { member.server.ask(name).await } else { member.ask_until_failover(name).await };
            match outcome {
                // A later server may be an outside one, which denies every name of the cluster.
                Ok(Reply::Absent) => return Ok(first_failure.map_or(Reply::Absent, Reply::Unconfirmed)),
                Ok(reply) => return Ok(reply),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        Err(first_failure.unwrap_or_else(|| Cause::DnsUnavailable.with("there is no DNS server to ask")))
    }
}

impl Member {
    async fn ask_until_failover(&self, name: &Name) -> Result<Reply, Failure> {
        let was_silent = lock(&self.silent_at).is_some_and(|at| at.elapsed() < SILENCE_REMEMBERED);
        let patience = if was_silent { QUICK_FAILOVER } else { FAILOVER };
        if let Ok(outcome) = timeout(patience, self.server.ask(name)).await {
            *lock(&self.silent_at) = None;
            return outcome;
        }
        // Missing the short wait proves nothing, so a server that is only slow gets the full wait again.
        if !was_silent {
            *lock(&self.silent_at) = Some(Instant::now());
        }
        Err(self.server.failure(name, "timed out"))
    }
}
