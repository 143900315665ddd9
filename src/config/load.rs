//! From a source and options to a validated configuration.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;

use super::body_files;
use super::error::{ConfigError, Place};
use super::file::Files;
use super::model::{AccessFormat, Config, DnsServer, ListenAddress, Listener, LogLevel, Route, SharedList, validate};
use super::source::argocd::{self, Hints};
use super::source::{manifest, names, native, nginx, operator, overrides, values};

/// Where the chart mounts its nginx file.
pub const CHART_MOUNT: &str = "/etc/nginx/templates/default.conf.template";

/// Where the routes come from.
#[derive(Clone, Debug, Default)]
pub enum Source {
    Native(PathBuf),
    Nginx(PathBuf),
    Values(Vec<PathBuf>),
    /// Those of `dev --route`.
    Routes(Vec<Route>),
    #[default]
    BuiltIn,
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Native(path) => write!(out, "native file {}", Files::name(path)),
            Self::Nginx(path) => write!(out, "nginx file {}", Files::name(path)),
            Self::Values(paths) => write!(out, "Helm values {}", Files::names(paths)),
            Self::Routes(_) => out.write_str("--route"),
            Self::BuiltIn => out.write_str("built-in configuration"),
        }
    }
}

/// Settings that apply over any source. The comments of the fields are the command line's help.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Route Argo CD to this server, whose path is its rootpath. Without a URL, take both from the values
    #[arg(long, value_name = "URL", env = "ROUTER_ARGOCD", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", hide_env_values = true)]
    pub argocd: Option<String>,
    /// Accept any certificate from Argo CD
    #[arg(long, value_name = "BOOL", env = "ROUTER_ARGOCD_INSECURE", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub argocd_insecure: Option<bool>,
    /// Add routes from the Argo CD operator's ArgoCD resource
    #[arg(long, value_name = "FILE", env = "ROUTER_ARGOCD_RESOURCE")]
    pub argocd_resource: Option<PathBuf>,
    /// Replace the source's listeners; repeatable. :PORT means both address families
    #[arg(long, value_name = "ADDR", env = "ROUTER_LISTEN", value_delimiter = ',')]
    pub listen: Vec<ListenAddress>,
    /// Listen on IPv6 as well as IPv4
    #[arg(long, value_name = "BOOL", env = "ROUTER_IPV6", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub ipv6: Option<bool>,
    /// Serve metrics, probes and the status page here
    #[arg(long, value_name = "ADDR", env = "ROUTER_ADMIN")]
    pub admin: Option<ListenAddress>,
    /// Worker threads [default: the container's CPU limit]
    #[arg(long, value_name = "N", env = "ROUTER_WORKERS")]
    pub workers: Option<NonZeroUsize>,
    /// The cluster's DNS Service, by name or address, with an optional port
    #[arg(long, value_name = "NAME", env = "ROUTER_DNS_SERVICE", value_delimiter = ',')]
    pub dns_service: Vec<DnsServer>,
    /// The file that gives the search list and the fallback DNS servers
    #[arg(long, value_name = "FILE", env = "ROUTER_RESOLV_CONF")]
    pub resolv_conf: Option<PathBuf>,
    /// The least severe message to write
    #[arg(long, value_name = "LEVEL", env = "ROUTER_LOG_LEVEL", ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// The access log's format
    #[arg(long, value_name = "FORMAT", env = "ROUTER_ACCESS_LOG", ignore_case = true)]
    pub access_log: Option<AccessFormat>,
    /// Store the webhooks that their source does not take in this folder, and deliver them when it is back
    #[arg(long, value_name = "DIR", env = "ROUTER_SPOOL")]
    pub spool: Option<PathBuf>,
    /// Native YAML to merge over the source, with routes matched by name
    #[arg(long, value_name = "YAML", env = "ROUTER_OVERRIDES", hide_env_values = true, allow_hyphen_values = true)]
    pub overrides: Option<String>,
    /// What messages call the overrides, if they do not come from the option.
    #[arg(skip)]
    pub overrides_origin: Option<String>,
    /// For an nginx file's `$VARIABLES`, where the router's own environment lacks them.
    #[arg(skip)]
    pub environment: HashMap<String, String>,
}

/// All that it takes to load a configuration, and to load it again.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub source: Source,
    pub options: Options,
}

impl Inputs {
    pub fn load(&self, files: &mut Files) -> Result<Config, ConfigError> {
        let options = &self.options;
        let (mut config, hints) = self.read_source(files)?;
        argocd::apply_option(&mut config, options.argocd.as_deref(), &hints)?;
        if let Some(path) = &options.argocd_resource {
            operator::add_routes(&mut config, &Files::name(path), &files.read_text(path)?)?;
        }
        if let Some(text) = &options.overrides {
            config = overrides::apply(config, options.overrides_origin.as_deref().unwrap_or("--overrides"), text)?;
        }
        argocd::guard_operator_routes(&mut config, &hints);
        options.apply(&mut config)?;
        finish(&mut config, files)?;
        Ok(config)
    }

    fn read_source(&self, files: &mut Files) -> Result<(Config, Hints), ConfigError> {
        Ok(match &self.source {
            Source::Routes(routes) => (Config { routes: routes.clone(), ..Config::default() }, Hints::default()),
            Source::BuiltIn => (native::built_in()?, Hints::default()),
            Source::Native(path) => (native::read(&Files::name(path), &files.read_text(path)?)?, Hints::default()),
            Source::Nginx(path) => {
                let (config, server_guards) = read_nginx(path, &self.options.environment, files)?;
                (config, Hints { route: None, server_guards })
            }
            Source::Values(paths) => {
                let (config, route) = values::load(paths, files)?;
                (config, Hints { route: Some(route), server_guards: Vec::new() })
            }
        })
    }
}

fn read_nginx(
    path: &Path,
    environment: &HashMap<String, String>,
    files: &mut Files,
) -> Result<(Config, Vec<Route>), ConfigError> {
    let (name, text) = (Files::name(path), files.read_text(path)?);
    let text = manifest::nginx_file(&name, &text)?;
    let value = |variable: &str| std::env::var(variable).ok().or_else(|| environment.get(variable).cloned());
    nginx::load(path, &nginx::substitute(&text, value), files)
}

impl Options {
    fn apply(&self, config: &mut Config) -> Result<(), ConfigError> {
        if !self.listen.is_empty() {
            if config.listen.iter().flat_map(|listener| &listener.tls).any(|tls| tls.client_ca.is_some()) {
                return Err(Place::new("--listen").error(
                    "it would replace a listener with `clientCa`, and let clients in without a certificate; \
                     set `listen` in the overrides instead",
                ));
            }
            config.listen = self.listen.iter().copied().map(Listener::from).collect();
            // The source's `ipv6` applied to its own listeners, which have just been replaced.
            config.ipv6 = None;
        }
        if !self.dns_service.is_empty() {
            config.dns.service.clone_from(&self.dns_service);
        }
        if let Some(path) = &self.resolv_conf {
            config.dns.resolv_conf.clone_from(path);
        }
        if let Some(insecure) = self.argocd_insecure {
            let routes = config.routes.iter_mut().filter(|route| route.role.is_argocd());
            routes.for_each(|route| route.tls.insecure = insecure);
        }
        config.ipv6 = self.ipv6.or(config.ipv6);
        config.admin = self.admin.or(config.admin);
        config.spool.dir = self.spool.clone().or(config.spool.dir.take());
        config.workers = self.workers.or(config.workers);
        config.log.level = self.log_level.unwrap_or(config.log.level);
        config.log.access = self.access_log.unwrap_or(config.log.access);
        Ok(())
    }
}

/// Resolves the switches that stand for other settings, reads the bodies of replies, and validates the result.
pub(super) fn finish(config: &mut Config, files: &mut Files) -> Result<(), ConfigError> {
    config.routes.retain(|route| route.enabled.0);
    config.cluster_domain = config.cluster_domain.trim_matches('.').to_ascii_lowercase();
    if config.listen.is_empty() {
        config.listen = Config::default().listen;
    }
    if let Some(ipv6) = config.ipv6.take() {
        switch_ipv6(&mut config.listen, ipv6);
    }
    SharedList::merge_equal(config.routes.iter_mut().flat_map(|route| &mut route.allow_from));
    SharedList::merge_equal(config.routes.iter_mut().flat_map(|route| &mut route.access));
    names::note_former_webhook_routes(config);
    body_files::read(config, files);
    validate(config)
}

fn switch_ipv6(listeners: &mut Vec<Listener>, on: bool) {
    let is_ipv6 = |listener: &Listener| matches!(listener.address, ListenAddress::One(one) if one.is_ipv6());
    let ipv6_ports: Vec<u16> = listeners.iter().filter(|it| is_ipv6(it)).map(|it| it.address.port()).collect();
    if !on && !listeners.iter().all(is_ipv6) {
        listeners.retain(|listener| !is_ipv6(listener));
    }
    for Listener { address, .. } in listeners {
        let port = address.port();
        let ipv4_only = ListenAddress::One(SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)));
        if on && *address == ipv4_only && !ipv6_ports.contains(&port) {
            *address = ListenAddress::AnyFamily(port);
        } else if !on && *address == ListenAddress::AnyFamily(port) {
            *address = ipv4_only;
        }
    }
}
