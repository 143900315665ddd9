//! The top level of the model.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{ListenAddress, Network};
use super::compression::Compression;
use super::dns::Dns;
use super::forms::{is_default, or_default, short_or_long};
use super::listener::{ListenEntry, Listener, serialize_listeners};
use super::log::Log;
use super::origins::Origins;
use super::route::Route;
use super::scalar::FieldName;
use super::script::{Map, Step};
use super::site::Site;
use super::spool::Spool;
use super::template::Template;
use super::timeouts::{Pool, Shutdown, Timeouts};
use super::units::Size;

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
    /// `{header.NAME}` also reads a header that has underscores in the place of the name's dashes.
    #[serde(skip_serializing_if = "is_default")]
    pub underscores_in_headers: bool,
    /// The same as a route's `decodeVariables`, for the steps that run before a route is chosen.
    #[serde(skip_serializing_if = "is_default")]
    pub decode_variables: bool,
    /// Decode every escape before a path is routed, as nginx does, so that `%2F` ends a segment.
    #[serde(skip_serializing_if = "is_default")]
    pub decode_paths: bool,
    /// As in nginx, a `Content-Length` must fit the `bodySize` of each route that the path leads to, and of no other.
    /// A route's own `bodySize` then holds for native gRPC too.
    #[serde(skip_serializing_if = "is_default")]
    pub body_size_by_path: bool,
    /// The value of `{host}` for a request that names no host, as HTTP/1.0 allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_host: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub limits: Limits,
    #[serde(deserialize_with = "or_default")]
    pub timeouts: Timeouts,
    #[serde(deserialize_with = "or_default")]
    pub pool: Pool,
    #[serde(deserialize_with = "or_default")]
    pub shutdown: Shutdown,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub spool: Spool,
    #[serde(deserialize_with = "or_default")]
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

    /// Whether the route's `bodySize` holds for native gRPC too, as `client_max_body_size` does.
    pub fn limits_calls(&self, route: &Route) -> bool {
        self.body_size_by_path && route.body_size.is_some()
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
            underscores_in_headers: false,
            decode_variables: false,
            decode_paths: false,
            body_size_by_path: false,
            default_host: None,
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
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RealIp {
    /// With `false` no header is believed, and only the PROXY protocol can name the client.
    pub enabled: bool,
    /// The header that lists addresses, with the nearest last.
    pub header: FieldName,
    /// Pass over the addresses that are trusted proxies too. With `false`, the last address is the client.
    pub recursive: bool,
    /// Leave `X-Forwarded-Proto` and `-Host` as they are when another peer sends them, as nginx does.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_forwarded: bool,
}

impl Default for RealIp {
    fn default() -> Self {
        Self {
            enabled: true,
            header: http::HeaderName::from_static("x-forwarded-for").into(),
            recursive: true,
            keep_forwarded: false,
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
