//! Delays and errors that a route injects on purpose.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::is_default;
use super::scalar::Status;
use super::units::{Period, Share};

/// Trouble to inject, for load tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fault {
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<InjectedDelay>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<InjectedError>,
}

/// Holds a share of the requests back before they are forwarded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectedDelay {
    pub duration: Period,
    pub share: Share,
}

/// Answers a share of the requests with an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectedError {
    pub status: Status,
    pub share: Share,
}
