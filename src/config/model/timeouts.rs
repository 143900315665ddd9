//! How long the router waits: for clients and upstreams, before it drops a pooled connection, and when it shuts down.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::is_default;
use super::units::Period;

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

/// Replaces the top-level `timeouts` of the same names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RouteTimeouts {
    #[serde(skip_serializing_if = "is_default")]
    pub connect: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub response: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub silence: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub upload: Option<Period>,
    /// For the upstream to take the next bytes of a request body. The default is `response`.
    #[serde(skip_serializing_if = "is_default")]
    pub send: Option<Period>,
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
