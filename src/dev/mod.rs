//! `dev`: the same router on a laptop, with stand-ins or port-forwards where the cluster's Services would be.

mod kube;
pub mod stand_ins;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

pub use self::kube::PortForwards;
use crate::config::{
    self, AccessFormat, Config, ConfigError, Files, Inputs, ListenAddress, Period, Place, did_you_mean,
};
use crate::failure::Failure;
use crate::server::Loader;
use crate::upstream::dns::{Answer, Lookup, SystemLookup};

pub const PORT: u16 = 8080;
const ADMIN_PORT: u16 = 9901;
const SERVICES: [&str; 4] = ["app-proxy", "workflows", "events", "argocd"];

/// What takes the place of the cluster.
#[derive(Clone)]
pub enum Cluster {
    StandIns(SocketAddr),
    Kube(Arc<PortForwards>),
}

pub struct DevLoader {
    pub inputs: Inputs,
    /// Each as `NAME=URL`.
    pub upstreams: Vec<String>,
    pub cluster: Cluster,
    /// The admin address when nothing names one.
    pub admin: ListenAddress,
}

/// The usual admin port or, if that is taken, any: nobody asked for it, so it is no reason to fail.
pub fn default_admin() -> ListenAddress {
    let usual = ListenAddress::Loopback(ADMIN_PORT);
    if crate::net::listener::bind(usual, &[]).is_ok() { usual } else { ListenAddress::Loopback(0) }
}

impl Loader for DevLoader {
    fn load(&self, files: &mut Files) -> Result<(Config, Arc<dyn Lookup>), ConfigError> {
        let options = &self.inputs.options;
        let mut config = self.inputs.load(files)?;
        if options.admin.is_none() {
            config.admin = Some(config.admin.map_or(self.admin, |address| ListenAddress::Loopback(address.port())));
        }
        config.log.access = options.access_log.unwrap_or(AccessFormat::Pretty);
        config.shutdown.delay = Period(Duration::ZERO);

        let own = self.send_to_own_processes(&mut config)?;
        let mut lookup = DevLookup {
            cluster: self.cluster.clone(),
            services: HashSet::new(),
            own,
            domain: config.cluster_domain.clone(),
        };
        let urls = config.routes.iter_mut().flat_map(|route| {
            let (name, members) = (&route.name, route.upstreams.iter_mut().map(|member| &mut member.url));
            route.upstream.iter_mut().chain(members).map(move |url| (name, url))
        });
        for (route, url) in urls {
            let host = url.with_cluster_domain(&config.cluster_domain).host.sample("x");
            let is_short = !host.contains(['.', '[']) && host != "localhost";
            if is_short && SERVICES.iter().any(|name| route.starts_with(name)) {
                lookup.services.insert(host.clone());
            }
            // The stand-ins speak plain HTTP.
            url.https &= !(lookup.is_service(&host) && matches!(self.cluster, Cluster::StandIns(_)));
        }
        config::validate(&config)?;
        Ok((config, Arc::new(lookup)))
    }

    fn describe(&self) -> String {
        self.inputs.describe()
    }
}

impl DevLoader {
    /// Applies `--upstream`, and returns the hosts that it names.
    fn send_to_own_processes(&self, config: &mut Config) -> Result<HashSet<String>, ConfigError> {
        let place = Place::new("--upstream");
        let mut hosts = HashSet::new();
        for entry in &self.upstreams {
            let (name, url) = entry
                .split_once('=')
                .ok_or_else(|| place.error("expected NAME=URL, such as app-proxy=http://localhost:3017"))?;
            let url: config::UpstreamUrl = url.parse().map_err(|cause| place.error(cause))?;
            // The route is called `events` in every source, but people know it by its path.
            let is_alias = name == "webhooks" && config.routes.iter().all(|route| route.name != name);
            let name = if is_alias { "events" } else { name };
            let hint = did_you_mean(name, config.routes.iter().map(|route| route.name.as_str()));
            let route = config.routes.iter_mut().find(|route| route.name == name);
            let route = route.ok_or_else(|| place.error(format!("there is no route `{name}`{hint}")))?;
            hosts.insert(url.host.sample("x"));
            route.upstreams.clear();
            (route.upstream, route.respond, route.place) = (Some(url), None, place.clone());
        }
        Ok(hosts)
    }
}

/// Sends the cluster's names to what stands for the cluster, and resolves all others as the laptop does.
struct DevLookup {
    cluster: Cluster,
    /// The short names of the runtime's own Services.
    services: HashSet<String>,
    /// Hosts from `--upstream`.
    own: HashSet<String>,
    domain: String,
}

impl DevLookup {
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
    fn patience(&self) -> Duration {
        if matches!(self.cluster, Cluster::Kube(_)) { Duration::from_secs(5) } else { SystemLookup.patience() }
    }
}
