//! Lookups as a pod needs them: the hosts file, the search list, the cluster's DNS Service, and resolv.conf behind it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hickory_resolver::Hosts;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::lookup::{Answer, Lookup};
use super::server::{Records, Reply, Servers, records};
use crate::config::{Config, ConfigError, Dns, DnsServer, Files};
use crate::failure::{Cause, Failure};

/// How long the Service may take before resolv.conf's servers are asked as well.
const HEAD_START: Duration = Duration::from_millis(500);
/// How often the Service's own address is looked up again.
const REDISCOVER: Duration = Duration::from_secs(30);
/// It is looked up more often while the Service is absent or silent.
const REDISCOVER_WHILE_MISSING: Duration = Duration::from_secs(3);

pub struct ClusterDns {
    settings: Dns,
    /// The cluster's domain, with a dot on either side.
    cluster_suffix: String,
    hosts: Hosts,
    search: Vec<String>,
    ndots: usize,
    fallback: Servers,
    service: Mutex<Service>,
    service_is_silent: AtomicBool,
    has_warned: Once,
}

#[derive(Default)]
struct Service {
    servers: Option<Arc<Servers>>,
    checked_at: Option<Instant>,
}

impl ClusterDns {
    /// Reads resolv.conf and the hosts file. They may be missing, unless the configuration names them.
    pub fn new(config: &Config, files: &mut Files) -> Result<Self, ConfigError> {
        let (settings, usual) = (config.dns.clone(), Dns::default());
        let mut read = |path, usual| {
            files.read_text(path).or_else(|error| if path == usual { Ok(String::new()) } else { Err(error) })
        };
        // The C library skips the lines that it does not understand, and so do we.
        let (conf, _) =
            resolv_conf::Config::parse_with_errors(read(&settings.resolv_conf, &usual.resolv_conf)?.as_bytes());
        let mut hosts = Hosts::default();
        let text = read(&settings.hosts_file, &usual.hosts_file)?;
        hosts.read_hosts_conf(text.as_bytes()).map_err(|error| config.origins.whole.error(error))?;

        let mut servers: Vec<SocketAddr> = settings.servers.iter().filter_map(address_of).collect();
        if servers.is_empty() {
            servers.extend(conf.get_nameservers_or_local().into_iter().map(|ip| SocketAddr::new(ip.into(), 53)));
        }
        Ok(Self {
            cluster_suffix: format!(".{}.", config.cluster_domain),
            hosts,
            search: conf
                .get_last_search_or_domain()
                .map(|domain| domain.trim_matches('.').to_ascii_lowercase())
                .collect(),
            ndots: conf.ndots as usize,
            fallback: Servers::new(servers).map_err(|failure| config.origins.whole.error(failure))?,
            settings,
            service: Mutex::default(),
            service_is_silent: AtomicBool::new(false),
            has_warned: Once::new(),
        })
    }

    /// The absolute names that a host may stand for, in the order to try them.
    fn candidates(&self, host: &str) -> Vec<String> {
        let absolute = format!("{}.", host.trim_end_matches('.'));
        if host.ends_with('.') || host == "localhost" || absolute.ends_with(&self.cluster_suffix) {
            return vec![absolute];
        }
        let mut names: Vec<String> =
            self.search.iter().filter(|it| !it.is_empty()).map(|domain| format!("{host}.{domain}.")).collect();
        names.insert(if host.matches('.').count() >= self.ndots { 0 } else { names.len() }, absolute);
        names
    }

    /// Walks the search list, asking `service` if there is one.
    async fn find(&self, host: &str, service: Option<&Servers>) -> Result<Records, Failure> {
        let in_hosts_file = self.in_hosts_file(host);
        if !in_hosts_file.is_empty() {
            return Ok(in_hosts_file);
        }
        let candidates = self.candidates(host);
        let mut failure = None;
        for (position, text) in candidates.iter().enumerate() {
            let Ok(name) = Name::from_ascii(text) else { continue };
            match self.ask(&name, service).await {
                Ok(Reply::Absent) => {}
                Ok(Reply::Found(records)) => return Ok(records),
                // The name may well exist in the cluster, and a later candidate would be some other host.
                Err(error) if text.ends_with(&self.cluster_suffix) => return Err(error),
                // A bare Service name that its own namespace lacks is gone, whatever becomes of the outside lookups.
                Err(_) | Ok(Reply::Unconfirmed(_)) if position > 0 && !host.contains('.') => {}
                Err(error) | Ok(Reply::Unconfirmed(error)) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| Cause::NameNotFound.with(format!("asked for {}", candidates.join(", ")))))
    }

    fn in_hosts_file(&self, host: &str) -> Records {
        let lookup = |kind| self.hosts.lookup_static_host(&Query::query(Name::from_ascii(host).ok()?, kind));
        [RecordType::A, RecordType::AAAA].into_iter().filter_map(lookup).flat_map(|found| records(&found)).collect()
    }

    async fn ask(&self, name: &Name, service: Option<&Servers>) -> Result<Reply, Failure> {
        let Some(service) = service.filter(|service| service.addresses != self.fallback.addresses) else {
            return self.fallback.ask(name).await;
        };
        let mut first = std::pin::pin!(service.ask(name));
        let head_start = if self.service_is_silent.load(Ordering::Relaxed) { HEAD_START / 10 } else { HEAD_START };
        // If resolv.conf's servers have found the Service by name, they know the cluster. Otherwise their "no" is
        // ignored.
        let knows_cluster = self.settings.service.iter().all(|server| address_of(server).is_none());
        let early = timeout(head_start, &mut first).await;
        let second = async {
            self.fallback.ask(name).await.ok().filter(|reply| knows_cluster || matches!(reply, Reply::Found(_)))
        };
        let (outcome, is_silent) = match early {
            Ok(Ok(reply)) => (Ok(reply), false),
            Ok(Err(failure)) => (second.await.ok_or(failure), true),
            Err(_) => tokio::select! {
                outcome = first => { let failed = outcome.is_err(); (outcome, failed) }
                Some(reply) = second => (Ok(reply), true),
            },
        };
        self.service_is_silent.store(is_silent, Ordering::Relaxed);
        if is_silent && outcome.is_ok() {
            self.warn_once("the cluster's DNS Service does not answer");
        }
        outcome
    }

    fn warn_once(&self, what: &str) {
        let service: Vec<String> = self.settings.service.iter().map(ToString::to_string).collect();
        self.has_warned
            .call_once(|| tracing::warn!(service = service.join(", "), "{what}; using the servers in resolv.conf"));
    }

    /// The Service's servers, found through resolv.conf. While one lookup checks them again, the others wait briefly.
    async fn service(&self) -> Option<Arc<Servers>> {
        let mut service = self.service.lock().await;
        let is_well = service.servers.is_some() && !self.service_is_silent.load(Ordering::Relaxed);
        let interval = if is_well { REDISCOVER } else { REDISCOVER_WHILE_MISSING };
        if !self.settings.service.is_empty() && service.checked_at.is_none_or(|at| at.elapsed() >= interval) {
            let limit = if service.checked_at.is_some() { HEAD_START / 5 } else { HEAD_START * 4 };
            match timeout(limit, self.discover()).await {
                Ok(Ok(addresses)) if service.servers.as_ref().is_some_and(|known| known.addresses == addresses) => {}
                Ok(Ok(addresses)) if addresses.is_empty() => service.servers = None,
                Ok(Ok(addresses)) => service.servers = Servers::new(addresses).ok().map(Arc::new),
                // Without an answer, the address that we have is the best there is.
                _ => {}
            }
            service.checked_at = Some(Instant::now());
            if service.servers.is_none() {
                self.warn_once("the cluster's DNS Service was not found");
            }
        }
        service.servers.clone()
    }

    async fn discover(&self) -> Result<Vec<SocketAddr>, Failure> {
        let mut addresses = Vec::new();
        for server in &self.settings.service {
            match server {
                DnsServer::Address(address) => addresses.push(*address),
                DnsServer::Name(name, port) => match self.find(name, None).await {
                    Ok(mut records) => {
                        // DNS shuffles the addresses of one name. The order of the servers as written is kept.
                        records.sort_unstable();
                        addresses.extend(records.into_iter().map(|(ip, _)| SocketAddr::new(ip, *port)));
                    }
                    Err(failure) if failure.cause == Cause::NameNotFound => {}
                    Err(failure) => return Err(failure),
                },
            }
        }
        Ok(addresses)
    }
}

fn address_of(server: &DnsServer) -> Option<SocketAddr> {
    if let DnsServer::Address(address) = server { Some(*address) } else { None }
}

impl Lookup for ClusterDns {
    fn lookup<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            let mut records = self.in_hosts_file(host);
            if records.is_empty() {
                records = self.find(host, self.service().await.as_deref()).await?;
            }
            let ttl = records.iter().map(|(_, ttl)| *ttl).fold(self.settings.max_ttl.0, Duration::min);
            Ok(Answer { addresses: records.into_iter().map(|(ip, _)| SocketAddr::new(ip, port)).collect(), ttl })
        })
    }
}
