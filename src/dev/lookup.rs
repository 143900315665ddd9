//! Resolving the cluster's names to the stand-ins, or to port-forwards.

use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::kube::PortForwards;
use super::routes::is_localhost_name;
use crate::failure::Failure;
use crate::upstream::dns::{Answer, Lookup, SystemLookup};

const LOCALHOST_TTL: Duration = Duration::from_secs(3600);

/// What takes the place of the cluster.
#[derive(Clone)]
pub enum Cluster {
    StandIns(SocketAddr),
    Kube(Arc<PortForwards>),
}

/// Names outside the cluster are resolved as by any other program on the laptop.
pub struct DevLookup {
    pub cluster: Cluster,
    /// The short names of the runtime's own Services, and of auth services.
    pub services: HashSet<String>,
    /// Hosts from `--upstream`.
    pub own: HashSet<String>,
    pub domain: String,
}

impl DevLookup {
    pub fn is_stand_in(&self, host: &str) -> bool {
        matches!(self.cluster, Cluster::StandIns(_)) && self.is_service(host)
    }

    fn is_service(&self, host: &str) -> bool {
        let bare = host.trim_end_matches('.');
        let is_qualified =
            bare.strip_suffix(self.domain.as_str()).unwrap_or(bare).trim_end_matches('.').ends_with(".svc");
        !self.own.contains(host) && (is_qualified || self.services.contains(host))
    }
}

impl Lookup for DevLookup {
    fn lookup<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            // Like a browser, this ignores the hosts file. It gives both families, since a process may listen on only
            // one.
            if is_localhost_name(host) {
                let addresses = vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
                return Ok(Answer { addresses, ttl: LOCALHOST_TTL });
            }
            let address = match &self.cluster {
                Cluster::StandIns(address) if self.is_service(host) => *address,
                Cluster::Kube(forwards) if self.is_service(host) => forwards.address(host, port).await?,
                cluster => match (SystemLookup.lookup(host, port).await, cluster) {
                    // `name` and `name.namespace` look like any other host.
                    (Err(_), Cluster::Kube(forwards)) if host.matches('.').count() < 2 && !self.own.contains(host) => {
                        forwards.address(host, port).await?
                    }
                    (outcome, _) => return outcome,
                },
            };
            Ok(Answer { addresses: vec![address], ttl: Duration::ZERO })
        })
    }

    /// A port-forward that has dropped takes a while to start again, and its old port is of no use.
    fn refresh_wait(&self) -> Duration {
        if matches!(self.cluster, Cluster::Kube(_)) { Duration::from_secs(5) } else { SystemLookup.refresh_wait() }
    }
}
