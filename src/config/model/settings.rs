//! The top level of the model. Its doc comments are also the JSON Schema's descriptions.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{DnsServer, HostPattern, ListenAddress, Network};
use super::certificate::Certificate;
use super::compression::Compression;
use super::forms::{is_default, one_or_many, or_default, short_or_long};
use super::log_line::{LogEscape, LogLine};
use super::origins::Origins;
use super::route::Route;
use super::scalar::FieldName;
use super::script::{Map, Step};
use super::spool::Spool;
use super::template::Template;
use super::units::{Period, Size};

/// The native configuration file of internal-router.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Where to accept traffic.
    #[serde(deserialize_with = "short_or_long", serialize_with = "serialize_listeners")]
    #[schemars(with = "Vec<ListenEntry>")]
    pub listen: Vec<Listener>,
    /// `true` adds IPv6 to every `0.0.0.0` listener; `false` takes it from every `:PORT` listener.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<bool>,
    /// Where to serve metrics, probes and the status page. Off by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin: Option<ListenAddress>,
    /// Worker threads. The default follows the container's CPU limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<NonZeroUsize>,
    /// The cluster's DNS domain, and the value of `{clusterDomain}`.
    pub cluster_domain: String,
    #[serde(deserialize_with = "or_default")]
    pub dns: Dns,
    /// Peers whose `X-Forwarded-For` is believed.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub trusted_proxies: Vec<Network>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub real_ip: RealIp,
    pub limits: Limits,
    #[serde(deserialize_with = "or_default")]
    pub timeouts: Timeouts,
    pub pool: Pool,
    #[serde(deserialize_with = "or_default")]
    pub shutdown: Shutdown,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub spool: Spool,
    pub compression: Compression,
    #[serde(deserialize_with = "or_default")]
    pub log: Log,
    /// Headers to replace on every reply, the router's own included. An empty value removes the header.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub set_response_headers: IndexMap<FieldName, Template>,
    /// Variables that are looked up from others. Each is read as `{var.NAME}`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub maps: IndexMap<String, Map>,
    /// Run for every request, before it is routed.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub steps: Vec<Step>,
    /// Virtual servers. Each request belongs to one, and sees only its routes and those without a site.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub sites: Vec<Site>,
    pub routes: Vec<Route>,
    /// The contents of the files that `bodyFile` names.
    #[serde(skip)]
    pub body_files: HashMap<PathBuf, Bytes>,
    /// Where the configuration was written, for error messages.
    #[serde(skip)]
    pub origins: Origins,
}

impl Config {
    /// Whether an address is among `trustedProxies`.
    #[inline]
    pub fn trusts(&self, ip: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(ip))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: vec![ListenAddress::AnyFamily(8080).into()],
            ipv6: None,
            admin: None,
            workers: None,
            cluster_domain: "cluster.local".into(),
            dns: Dns::default(),
            trusted_proxies: Vec::new(),
            real_ip: RealIp::default(),
            limits: Limits::default(),
            timeouts: Timeouts::default(),
            pool: Pool::default(),
            shutdown: Shutdown::default(),
            spool: Spool::default(),
            compression: Compression::default(),
            log: Log::default(),
            set_response_headers: IndexMap::new(),
            maps: IndexMap::new(),
            steps: Vec::new(),
            sites: Vec::new(),
            routes: Vec::new(),
            body_files: HashMap::new(),
            origins: Origins::default(),
        }
    }
}

/// How `trustedProxies` name the client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RealIp {
    /// With `false` no header is believed, and only the PROXY protocol can name the client.
    pub enabled: bool,
    /// The header that lists addresses, with the nearest last.
    pub header: FieldName,
    /// Pass over the addresses that are trusted proxies too. With `false`, the last address is the client.
    pub recursive: bool,
}

impl Default for RealIp {
    fn default() -> Self {
        Self { enabled: true, header: http::HeaderName::from_static("x-forwarded-for").into(), recursive: true }
    }
}

/// A listener with settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Listener {
    pub address: ListenAddress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<ListenerTls>,
    /// Answer everything but the probes with a redirect to https on this port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redirect_to_https: Option<u16>,
    /// Connections from `trustedProxies` begin with a PROXY protocol header, which names the client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proxy_protocol: bool,
}

impl From<ListenAddress> for Listener {
    fn from(address: ListenAddress) -> Self {
        Self { address, tls: None, redirect_to_https: None, proxy_protocol: false }
    }
}

impl std::str::FromStr for Listener {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<ListenAddress>().map(Self::from)
    }
}

/// An address, or an address with settings.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum ListenEntry {
    Short(ListenAddress),
    Long(Listener),
}

fn serialize_listeners<S: serde::Serializer>(listeners: &[Listener], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(listeners.iter().map(|listener| match listener {
        Listener { address, .. } if *listener == Listener::from(*address) => ListenEntry::Short(*address),
        _ => ListenEntry::Long(listener.clone()),
    }))
}

/// TLS for a listener.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ListenerTls {
    /// The first certificate that is valid for the client's server name is used, else the first of all.
    pub certificates: Vec<Certificate>,
    /// A PEM file of the authorities that sign client certificates. With it, clients must present one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_ca: Option<PathBuf>,
    /// Also let in clients that present no certificate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub client_cert_optional: bool,
}

/// How upstream names are resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Dns {
    /// The cluster's DNS Service, by name or address. It is asked first.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<DnsServer>")]
    pub service: Vec<DnsServer>,
    /// Server addresses that replace those in resolv.conf.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub servers: Vec<DnsServer>,
    /// The file that gives the search list and the fallback servers.
    pub resolv_conf: PathBuf,
    /// The file of names that need no lookup.
    pub hosts_file: PathBuf,
    /// The longest time that an answer is kept before it is asked for again.
    pub max_ttl: Period,
}

/// One value, or a list of them.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes `one_or_many` to the schema")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl Default for Dns {
    fn default() -> Self {
        Self {
            service: Vec::new(),
            servers: Vec::new(),
            resolv_conf: "/etc/resolv.conf".into(),
            hosts_file: "/etc/hosts".into(),
            max_ttl: Period::secs(10),
        }
    }
}

/// Size limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// The head of a request (431 past it) or of a response (502).
    pub head_size: Size,
    /// Fields in a request's head.
    pub head_fields: usize,
    /// The request target: path and query (414).
    pub target_size: Size,
    /// A request body, except native gRPC (413). `0` means no limit.
    pub body_size: Size,
    /// Open client connections. The default is what the descriptor limit allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<NonZeroUsize>,
    /// The router's memory, with the kernel's buffers for its sockets. The default is the container's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head_size: Size(128 << 10),
            head_fields: 1000,
            target_size: Size(16 << 10),
            body_size: Size(256 << 20),
            connections: None,
            memory: None,
        }
    }
}

/// How long to wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Timeouts {
    /// For a complete request head, idle time included.
    pub request_head: Period,
    /// For a connection to the upstream, with TLS.
    pub connect: Period,
    /// For a restarting upstream to stop refusing connections, from the start of its outage. Each webhook waits this long.
    pub refused: Period,
    /// For the response head, once the request is sent.
    pub response: Period,
    /// For the next bytes of a response body or a tunnel.
    pub silence: Period,
    /// For the next bytes of a request body, except native gRPC.
    pub upload: Period,
    /// For a client to read more of a reply. The default is `silence`, but at least a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub download: Option<Period>,
}

impl Timeouts {
    /// TCP shows a slow reader's progress only in large steps, so a short `silence` must not apply to it.
    pub fn download(&self) -> Duration {
        self.download.map_or(self.silence.0.max(Duration::from_secs(60)), |download| download.0)
    }

    /// The defaults where the router stands in for nginx, which waits a minute for a connection.
    pub fn as_in_nginx() -> Self {
        Self { connect: Period::secs(60), ..Self::default() }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            request_head: Period::secs(120),
            connect: Period::secs(5),
            refused: Period::secs(5),
            response: Period::secs(60),
            silence: Period::secs(3600),
            upload: Period::secs(60),
            download: None,
        }
    }
}

/// Reuse of upstream connections.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    /// Drop a connection that has been idle this long. `0s` turns reuse off.
    pub idle: Period,
    /// Start no request on a connection older than this, so that new replicas get traffic.
    pub max_age: Period,
    /// A request that cannot be repeated, such as a POST, takes only a connection that was opened at most this long ago.
    pub fresh_for: Period,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Period::secs(4), max_age: Period::secs(10), fresh_for: Period(Duration::from_millis(200)) }
    }
}

/// What follows SIGTERM or SIGQUIT. Both times count from the signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Shutdown {
    /// Keep accepting this long, while Kubernetes removes the pod from its Service.
    pub delay: Period,
    /// Cut what is still open after this long.
    pub deadline: Period,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { delay: Period::secs(5), deadline: Period::secs(25) }
    }
}

/// What is written to standard output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Log {
    pub level: LogLevel,
    pub access: AccessFormat,
    /// With `access: main`, the line to write in the place of the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<LogLine>,
    /// For the fields of `line`. The default is `hex`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escape: Option<LogEscape>,
}

/// The least severe message that is written. Access lines do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// The line that each request gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AccessFormat {
    /// One JSON object.
    #[default]
    Json,
    /// The nginx image's format.
    Main,
    /// A short line for people.
    Pretty,
    /// No line. Failures are still logged.
    Off,
}

/// A virtual server, chosen as nginx chooses a `server` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Site {
    pub name: String,
    /// The local addresses that it serves.
    pub listen: Vec<ListenAddress>,
    /// The addresses on which it takes the hosts that no site names. Otherwise the first site does.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub default_on: Vec<ListenAddress>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub hosts: Vec<HostPattern>,
    /// Run for each of its requests, after the top-level ones and before it is routed.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub steps: Vec<Step>,
}
