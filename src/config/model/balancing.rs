//! Several upstreams on one route, and checks of their health.

use std::fmt;
use std::str::FromStr;

use http::uri::PathAndQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::text_value;
use super::units::Period;
use super::url::UpstreamUrl;

/// One of a route's upstreams.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub url: UpstreamUrl,
    /// Its share of the requests, relative to the others'. With 0 it gets none.
    #[serde(default = "Member::default_weight")]
    pub weight: u16,
    /// Serves only while the others are down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backup: bool,
}

impl Member {
    fn default_weight() -> u16 {
        1
    }
}

impl From<UpstreamUrl> for Member {
    fn from(url: UpstreamUrl) -> Self {
        Self { url, weight: Self::default_weight(), backup: false }
    }
}

impl FromStr for Member {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<UpstreamUrl>().map(Self::from)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({}weight {})", self.url, if self.backup { "backup, " } else { "" }, self.weight)
    }
}

/// A URL, or a URL with settings.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the entries of `upstreams` to the schema")]
pub(super) enum MemberEntry {
    Short(UpstreamUrl),
    Long(Member),
}

/// Asks each address of the upstream with a GET. A status below 400 passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    /// From the upstream's root.
    pub path: PathWithQuery,
    #[serde(default = "HealthCheck::default_period")]
    pub interval: Period,
    /// For the head of the reply, connecting included.
    #[serde(default = "HealthCheck::default_period")]
    pub timeout: Period,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PathWithQuery(pub PathAndQuery);
text_value!(PathWithQuery, "a path that starts with a slash, and may have a query", "string");

impl FromStr for PathWithQuery {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let target = text.parse().ok().filter(|_| text.starts_with('/') && !text.contains('#'));
        target.map(Self).ok_or_else(|| {
            format!("expected a path that starts with a slash and has its percent-escapes, found {text:?}")
        })
    }
}

impl fmt::Display for PathWithQuery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl HealthCheck {
    fn default_period() -> Period {
        Period::secs(2)
    }
}
