//! Which of a runtime's services a route leads to.
//!
//! The source that makes a route sets its role. No code after that reads a name to learn it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of a runtime's services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// None of the runtime's.
    #[default]
    #[serde(skip)]
    Other,
    AppProxy,
    Workflows,
    /// The event sources, which take webhooks.
    Events,
    #[serde(rename = "argocd")]
    ArgoCd,
    /// A server that the operator's `ArgoCD` resource describes. Its route is named after the resource.
    #[serde(rename = "argocd-resource")]
    OperatorArgoCd,
}

impl Role {
    const NAMES: [(Self, &str); 4] = [
        (Self::AppProxy, "app-proxy"),
        (Self::Workflows, "workflows"),
        (Self::Events, "events"),
        (Self::ArgoCd, "argocd"),
    ];

    /// The role that a name stands for, in a native file and in options.
    pub fn named(name: &str) -> Self {
        Self::NAMES.into_iter().find(|(_, known)| *known == name).map_or(Self::Other, |(role, _)| role)
    }

    /// The name that stands for this role.
    pub fn name(self) -> Option<&'static str> {
        Self::NAMES.into_iter().find(|(role, _)| *role == self).map(|(_, name)| name)
    }

    pub fn is_argocd(self) -> bool {
        matches!(self, Self::ArgoCd | Self::OperatorArgoCd)
    }
}
