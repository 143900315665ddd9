//! TLS towards clients and towards upstreams.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, not_null};

/// A certificate chain and its private key, as PEM files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// TLS for a listener.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ListenerTls {
    /// The first certificate that is valid for the client's server name is used, else the first of all.
    pub certificates: Vec<Certificate>,
    /// A PEM file of the authorities that sign client certificates. With it, clients must present one.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    #[schemars(with = "PathBuf")]
    pub client_ca: Option<PathBuf>,
    /// Also let in clients that present no certificate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub client_cert_optional: bool,
}

/// TLS to an `https` upstream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UpstreamTls {
    /// Accept any certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// A PEM file of authorities to trust instead of the system's. With it, the certificate is always verified.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "PathBuf")]
    pub ca: Option<PathBuf>,
    /// The name to ask for and verify, instead of the upstream's host.
    #[serde(skip_serializing_if = "is_default")]
    pub server_name: Option<String>,
    /// Presented to the upstream.
    #[serde(skip_serializing_if = "is_default")]
    pub client_certificate: Option<Certificate>,
}
