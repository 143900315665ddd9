//! `dev`: the same router on a laptop, with stand-ins or port-forwards where the cluster's Services would be.

mod admin;
mod inspector;
mod kube;
mod listeners;
mod local_ca;
mod lookup;
mod routes;
mod shell;
pub mod stand_ins;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use http::header;

pub use self::admin::LocalAdmin;
pub use self::inspector::Inspector;
pub use self::kube::PortForwards;
pub use self::listeners::{default_admin, is_loopback};
pub use self::local_ca::LocalCa;
pub use self::lookup::Cluster;
use self::lookup::DevLookup;
pub use self::routes::parse_routes;
use crate::config::{
    self, AccessFormat, Certificate, Config, ConfigError, Files, Inputs, ListenAddress, Period, Place, Role, Route,
    Source, Template, UpstreamUrl, did_you_mean,
};
use crate::server::Loader;
use crate::upstream::dns::Lookup;

/// Who is signed in when a stand-in plays the auth service.
const STAND_IN_USER: &str = "dev";

pub struct DevLoader {
    pub inputs: Inputs,
    /// Each as `NAME=URL`.
    pub upstreams: Vec<String>,
    pub cluster: Cluster,
    /// The admin address when nothing names one.
    pub admin: ListenAddress,
    /// The certificate of `--https`.
    pub certificate: Option<Certificate>,
}

impl Loader for DevLoader {
    fn load(&self, files: &mut Files) -> Result<(Config, Arc<dyn Lookup>), ConfigError> {
        let options = &self.inputs.options;
        let mut config = self.inputs.load(files)?;
        if options.listen.is_empty() {
            listeners::choose(&mut config, self.certificate.as_ref())?;
        } else if let Some(certificate) = &self.certificate {
            listeners::secure_all(&mut config, certificate);
        }
        if options.admin.is_none() {
            config.admin = Some(config.admin.map_or(self.admin, |address| ListenAddress::Loopback(address.port())));
        }
        config.log.access = options.access_log.unwrap_or(AccessFormat::Pretty);
        config.shutdown.delay = Period(Duration::ZERO);

        let has_own_routes = matches!(self.inputs.source, Source::Routes(_));
        config.routes.iter_mut().for_each(|route| route.is_mounted = has_own_routes);

        let lookup = DevLookup {
            own: self.send_to_own_processes(&mut config)?,
            // With `--route` there is no runtime to stand in for.
            services: if has_own_routes { HashSet::new() } else { short_names(&config) },
            cluster: self.cluster.clone(),
            domain: config.cluster_domain.clone(),
        };
        adapt_to_stand_ins(&mut config, &lookup);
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
            let url: UpstreamUrl = url.parse().map_err(|cause| place.error(cause))?;
            // The route is called `events` in every source, but people know it by its path.
            let is_alias = name == "webhooks" && config.routes.iter().all(|route| route.name != name);
            let name = if is_alias { "events" } else { name };
            let hint = did_you_mean(name, config.routes.iter().map(|route| route.name.as_str()));
            let mut routes = config.routes.iter_mut().filter(|route| route.names().any(|own| own == name)).peekable();
            routes.peek().ok_or_else(|| place.error(format!("there is no route `{name}`{hint}")))?;
            hosts.insert(url.host.sample("x"));
            for route in routes {
                route.send_to(url.clone());
                route.place = place.clone();
            }
        }
        Ok(hosts)
    }
}

fn host_of(url: &UpstreamUrl, domain: &str) -> String {
    url.with_cluster_domain(domain).host.sample("x")
}

/// The hosts without a dot that the runtime's routes use, or that a route asks who may pass.
fn short_names(config: &Config) -> HashSet<String> {
    let upstreams = config.routes.iter().filter(|route| route.role != Role::Other).flat_map(Route::urls);
    let asked = config.routes.iter().filter_map(|route| Some(&route.forward_auth.as_ref()?.url.as_ref()?.origin));
    let hosts = upstreams.chain(asked).map(|url| host_of(url, &config.cluster_domain));
    hosts.filter(|host| !host.contains(['.', '[']) && host != "localhost").collect()
}

/// The stand-ins speak plain HTTP, and as an auth service they let everybody in.
fn adapt_to_stand_ins(config: &mut Config, lookup: &DevLookup) {
    let is_stand_in = |url: &UpstreamUrl| lookup.is_stand_in(&host_of(url, &lookup.domain));
    for route in &mut config.routes {
        for url in route.upstream.iter_mut().chain(route.upstreams.iter_mut().map(|member| &mut member.url)) {
            url.https &= !is_stand_in(url);
        }
        let Some(auth) = &mut route.forward_auth else { continue };
        let Some(service) = auth.url.as_mut().filter(|service| is_stand_in(&service.origin)) else { continue };
        service.origin.https = false;
        for name in auth.copy_headers.iter().filter(|it| ![header::AUTHORIZATION, header::COOKIE].contains(&it.header))
        {
            route.set_headers.entry(name.clone()).or_insert_with(|| Template::literal(STAND_IN_USER));
        }
        config.origins.warnings.push(format!(
            "{}route `{}` lets everybody in as `{STAND_IN_USER}`: a stand-in answers for {}",
            route.place, route.name, service.origin.host
        ));
    }
}
