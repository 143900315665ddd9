//! Rules that change a request's path, or the redirects that come back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, or_default};
use super::scalar::Pattern;
use super::template::Template;

/// Replaces the path when `regex` finds a match in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    pub regex: Pattern,
    /// The new path. The client's query follows any given here, unless this ends in `?`.
    pub to: Template,
}

/// Changes the upstream's `Location` and `Refresh`. It takes one of `prefix` and `regex`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedirectRewrite {
    /// A URL that starts with this gets `to` in its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: Option<Template>,
    /// A URL in which this finds a match is replaced by `to`, which can use its groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regex: Option<Pattern>,
    pub to: Template,
}

/// Changes the attributes of the upstream's cookies, each by the first rule that fits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CookieRewrites {
    /// Rules for `Path`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub paths: Vec<RedirectRewrite>,
    /// Rules for `Domain`. A `prefix` must be the whole of it, but for a first dot, and ignores case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub domains: Vec<RedirectRewrite>,
}
