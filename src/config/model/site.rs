//! Virtual servers, which divide the routes by local address and host.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{HostPattern, ListenAddress};
use super::forms::or_default;
use super::script::Step;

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
    /// Replaces the top-level `defaultHost`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_host: Option<String>,
    /// Run for each of its requests, after the top-level ones and before it is routed.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub steps: Vec<Step>,
}
