//! The ports on which the router accepts traffic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::ListenAddress;
use super::forms::not_null;
use super::tls::ListenerTls;

/// A listener with settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Listener {
    pub address: ListenAddress,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    #[schemars(with = "ListenerTls")]
    pub tls: Option<ListenerTls>,
    /// Answer everything but the probes with a redirect to https on this port.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    #[schemars(with = "u16")]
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
pub(super) enum ListenEntry {
    Short(ListenAddress),
    Long(Listener),
}

pub(super) fn serialize_listeners<S: serde::Serializer>(listeners: &[Listener], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(listeners.iter().map(|listener| match listener {
        Listener { address, .. } if *listener == Listener::from(*address) => ListenEntry::Short(*address),
        _ => ListenEntry::Long(listener.clone()),
    }))
}
