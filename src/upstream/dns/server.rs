//! Asking DNS servers, in their order, for both address families of a name.
//!
//! hickory's pool is not used for the failover. By default it races two servers and prefers the faster. Told to keep
//! the order, it has one deadline for them all, which a silent first server uses up, and it stops at REFUSED.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{Either, select};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Resolver, TokioResolver};
use tokio::time::{Instant, timeout};

use crate::failure::{Cause, Failure};
use crate::sync::lock;

/// How long a server may take before the next one is asked.
const FAILOVER: Duration = Duration::from_secs(1);
/// A server that was silent lately gets less time. It keeps its place, but a search list must not wait long for it at
/// every candidate.
const QUICK_FAILOVER: Duration = Duration::from_millis(200);
const SILENCE_REMEMBERED: Duration = Duration::from_secs(10);
/// How long to wait for the second address family, once the first has settled the question.
const SECOND_FAMILY: Duration = Duration::from_millis(100);

/// Addresses, each with its time to live.
pub type Records = Vec<(IpAddr, Duration)>;

/// What DNS says of one absolute name.
pub enum Reply {
    Found(Records),
    Absent,
    /// One question was denied and another failed. That is enough to go on through the search list, as glibc does,
    /// but not enough to drop an answer that is in use.
    Unconfirmed(Failure),
}

/// What a server says of one address family.
enum Family {
    Found(Records),
    /// The name exists, without addresses of this family.
    NoData,
    NxDomain,
    Failed(Failure),
}

pub struct Servers {
    pub addresses: Vec<SocketAddr>,
    servers: Vec<Server>,
}

impl Servers {
    pub fn new(addresses: Vec<SocketAddr>) -> Result<Self, Failure> {
        let servers = addresses.iter().copied().map(Server::new).collect::<Result<_, _>>()?;
        Ok(Self { addresses, servers })
    }

    pub async fn ask(&self, name: &Name) -> Result<Reply, Failure> {
        let mut first_failure = None;
        for (position, server) in self.servers.iter().enumerate() {
            let is_last = position + 1 == self.servers.len();
            let outcome = if is_last { server.ask(name).await } else { server.ask_until_failover(name).await };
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

struct Server {
    address: SocketAddr,
    resolver: TokioResolver,
    silent_at: Mutex<Option<Instant>>,
}

impl Server {
    fn new(address: SocketAddr) -> Result<Self, Failure> {
        let mut server = NameServerConfig::udp_and_tcp(address.ip());
        server.connections.iter_mut().for_each(|connection| connection.port = address.port());
        let config = ResolverConfig::from_name_servers(vec![server]);
        let mut builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
        let options = builder.options_mut();
        // Caching, the search list and the hosts file follow our own rules, above this.
        options.cache_size = 0;
        options.use_hosts_file = ResolveHosts::Never;
        options.timeout = Duration::from_secs(2);
        options.attempts = 1;
        options.max_active_requests = 1024;
        let resolver = builder.build().map_err(|error| Cause::DnsUnavailable.because(&error))?;
        Ok(Self { address, resolver, silent_at: Mutex::default() })
    }

    async fn ask_until_failover(&self, name: &Name) -> Result<Reply, Failure> {
        let was_silent = lock(&self.silent_at).is_some_and(|at| at.elapsed() < SILENCE_REMEMBERED);
        let limit = if was_silent { QUICK_FAILOVER } else { FAILOVER };
        if let Ok(outcome) = timeout(limit, self.ask(name)).await {
            *lock(&self.silent_at) = None;
            return outcome;
        }
        // Missing the short wait proves nothing, so a server that is only slow gets the full wait again.
        if !was_silent {
            *lock(&self.silent_at) = Some(Instant::now());
        }
        Err(self.failure(name, "timed out"))
    }

    /// Asks for both families at once.
    async fn ask(&self, name: &Name) -> Result<Reply, Failure> {
        let (ipv4, ipv6) = (pin!(self.ask_for(name, RecordType::A)), pin!(self.ask_for(name, RecordType::AAAA)));
        // Some servers mishandle AAAA questions alone, so only an NXDOMAIN for A is believed by itself.
        let families = match select(ipv4, ipv6).await {
            Either::Left((ipv4 @ (Family::Found(_) | Family::NxDomain), ipv6)) => (ipv4, briefly(ipv6).await),
            Either::Left((ipv4, ipv6)) => (ipv4, ipv6.await),
            Either::Right((ipv6 @ Family::Found(_), ipv4)) => (briefly(ipv4).await, ipv6),
            Either::Right((ipv6, ipv4)) => (ipv4.await, ipv6),
        };
        match families {
            (Family::Found(ipv4), Family::Found(ipv6)) => Ok(Reply::Found([ipv4, ipv6].concat())),
            (Family::Found(records), _) | (_, Family::Found(records)) => Ok(Reply::Found(records)),
            (Family::NxDomain, _) | (Family::NoData, Family::NoData | Family::NxDomain) => Ok(Reply::Absent),
            (Family::NoData, Family::Failed(failure)) | (Family::Failed(failure), Family::NxDomain) => {
                Ok(Reply::Unconfirmed(failure))
            }
            // An empty AAAA reply is what every IPv4 Service gives, so it is no reason to look elsewhere.
            (Family::Failed(failure), Family::NoData | Family::Failed(_)) => Err(failure),
        }
    }

    async fn ask_for(&self, name: &Name, kind: RecordType) -> Family {
        match self.resolver.lookup(name.clone(), kind).await.map(|found| records(&found)) {
            Ok(records) if records.is_empty() => Family::NoData,
            Ok(records) => Family::Found(records),
            Err(error) if error.is_nx_domain() => Family::NxDomain,
            Err(error) if error.is_no_records_found() => Family::NoData,
            Err(error) => Family::Failed(self.failure(name, error)),
        }
    }

    fn failure(&self, name: &Name, cause: impl std::fmt::Display) -> Failure {
        Cause::DnsUnavailable.with(format!("asking {} for {name}: {cause}", self.address))
    }
}

async fn briefly(second_family: impl Future<Output = Family>) -> Family {
    timeout(SECOND_FAMILY, second_family).await.unwrap_or(Family::NoData)
}

pub fn records(found: &hickory_resolver::lookup::Lookup) -> Records {
    // An alias that expires first takes the addresses with it.
    let ttl = Duration::from_secs(found.answers().iter().map(|record| record.ttl).min().unwrap_or(0).into());
    found.answers().iter().filter_map(|record| Some((record.data.ip_addr()?, ttl))).collect()
}
