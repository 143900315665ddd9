//! Steps that run before a route's own work, and the maps that they and any template can read.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, not_null, or_default};
use super::reply::{Reply, ResponseHeader};
use super::rewrite::Rewrite;
use super::scalar::{Pattern, Status};
use super::template::Template;

/// One thing to do with a request: `set`, `rewrite`, `respond`, `route` or further `steps`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    /// The step is skipped unless this holds.
    #[serde(rename = "if", skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Condition")]
    pub condition: Option<Condition>,
    /// Gives values to `{var.NAME}`, in order.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub set: IndexMap<String, Template>,
    /// Changes the request's path. The step is skipped unless the regex matches.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite: Option<Rewrite>,
    /// Sends the client to the result of `rewrite` with this status. The result may then be a whole URL.
    #[serde(skip_serializing_if = "is_default")]
    pub redirect: Option<Status>,
    /// Answers at once.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Reply")]
    pub respond: Option<Reply>,
    /// Hands the request to the route of this name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "String")]
    pub route: Option<String>,
    /// Several steps under one condition.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub steps: Vec<Step>,
    /// If given, these replace the route's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub response_headers: Vec<ResponseHeader>,
    #[serde(skip_serializing_if = "is_default")]
    pub then: Then,
}

impl Step {
    /// These steps and all the steps that are nested in them.
    pub fn flatten(steps: &[Self]) -> Vec<&Self> {
        steps.iter().flat_map(|step| [step].into_iter().chain(Self::flatten(&step.steps))).collect()
    }
}

/// What follows a step that was not skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Then {
    /// The next step. After the last one, a request whose path has changed is routed again.
    #[default]
    Continue,
    /// No further step: the request is routed again.
    Reroute,
    /// No further step: the request stays on this route, with the path that it has now.
    Stay,
}

/// A test of a value. With neither `equals` nor `matches`, it holds unless the value is empty or `0`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub value: Template,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Template")]
    pub equals: Option<Template>,
    /// Its groups become captures.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Pattern")]
    pub matches: Option<Pattern>,
    /// Turns the result round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not: bool,
}

/// A variable whose value is looked up from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Map {
    /// What is looked up.
    pub from: Template,
    /// Tried first. Keys ignore case.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub values: IndexMap<String, Template>,
    /// Tried next, in order.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub patterns: Vec<MapPattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Template,
    /// A request keeps the value that it has first looked up, as in nginx.
    #[serde(default, skip_serializing_if = "is_default")]
    pub once: bool,
}

impl Map {
    /// Every value that a lookup can give.
    pub fn results(&self) -> impl Iterator<Item = &Template> {
        self.values.values().chain(self.patterns.iter().map(|pattern| &pattern.value)).chain([&self.default])
    }
}

/// An entry of a map. Its value can use the groups of its regex.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MapPattern {
    pub regex: Pattern,
    pub value: Template,
}
