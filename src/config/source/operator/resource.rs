//! The fields of the `ArgoCD` resource that are read.

use serde::Deserialize;

use crate::config::model::forms::{Either, or_default};
use crate::config::source::manifest::Contents;
use crate::config::source::node::Node;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub cluster_domain: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub server: Server,
    /// Host and path, in operators before 0.0.10.
    pub ingress: Option<Either<String, OldIngress>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OldIngress {
    pub host: Option<String>,
    pub path: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Server {
    pub host: Option<String>,
    pub insecure: Option<bool>,
    pub ingress: Switch,
    pub route: Switch,
    #[serde(deserialize_with = "or_default")]
    pub grpc: Grpc,
    #[serde(deserialize_with = "or_default")]
    pub extra_command_args: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub host: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Grpc {
    pub host: Option<String>,
    pub ingress: Switch,
}

/// A boolean in operators before 0.0.10, an object since.
pub type Switch = Option<Either<bool, Exposure>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Exposure {
    pub enabled: Option<bool>,
    pub path: Option<String>,
    /// A Route has one object here. An Ingress has a list of secrets, which are not ours.
    pub tls: Option<Node>,
}

pub fn enabled(switch: &Switch) -> Option<&Exposure> {
    static PLAIN: Exposure = Exposure { enabled: Some(true), path: None, tls: None };
    match switch.as_ref()? {
        Either::Short(on) => on.then_some(&PLAIN),
        Either::Long(exposure) => exposure.enabled?.then_some(exposure),
    }
}

impl Contents for Spec {
    const KIND: &str = "ArgoCD";
    const KEY: &str = "spec";
    type Status = Status;
}

pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
