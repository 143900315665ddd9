//! The DNS servers and files by which upstream names are resolved.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::DnsServer;
use super::forms::{OneOrMany, one_or_many, or_default};
use super::units::Period;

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
