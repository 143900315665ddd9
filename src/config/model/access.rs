//! Rules that let a client in or keep it out, by its address.

use std::net::IpAddr;

use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::Network;
use super::forms::{is_default, not_empty, or_default};
use super::scalar::MethodName;

/// One of `allow` and `deny`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessRule {
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Option<Network>,
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Option<Network>,
    /// The rule is for these methods alone.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_empty")]
    pub methods: Vec<MethodName>,
    /// The rule is for all other methods.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub except_methods: Vec<MethodName>,
}

impl AccessRule {
    pub fn applies_to(&self, client: IpAddr, method: &Method) -> bool {
        let lists = |methods: &[MethodName]| methods.iter().any(|name| name.0 == method);
        let names_method = (self.methods.is_empty() || lists(&self.methods)) && !lists(&self.except_methods);
        names_method && self.allow.or(self.deny).is_some_and(|network| network.contains(client))
    }
}
