//! Handing errors to another route.

use std::fmt;
use std::str::FromStr;

use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, text_value};
use super::scalar::Status;
use super::template::Template;

/// Lets another route answer when the router would give one of these statuses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ErrorRoute {
    pub statuses: Vec<Status>,
    /// The name of the route that gets the request as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: Option<String>,
    /// Instead of `route`: a path and query, which is routed as a GET without a body. If it starts with a variable,
    /// `route` may stand beside it, and takes the requests for which it is no path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uri: Option<Template>,
    /// Also when it is the upstream that gives the status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_upstream: bool,
    /// Replaces the status of a successful answer from the other route.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<ErrorStatus>,
    /// Follow nginx's `error_page`: `status` also replaces an error of the other route's upstream, `fromUpstream` also
    /// hides a second error, and a limit that has refused the request does not refuse its page.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_in_nginx: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorStatus {
    /// The status of the error.
    Keep,
    Fixed(Status),
}
text_value!(ErrorStatus, "a status, or `keep` for that of the error", ["string", "integer"]);

impl ErrorStatus {
    pub fn instead_of(self, error: StatusCode) -> StatusCode {
        if let Self::Fixed(status) = self { status.0 } else { error }
    }
}

impl FromStr for ErrorStatus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<u16>() {
            Ok(code) => code.try_into().map(Self::Fixed),
            Err(_) if text == "keep" => Ok(Self::Keep),
            Err(_) => Err(format!("expected a status or `keep`, found {text:?}")),
        }
    }
}

impl fmt::Display for ErrorStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keep => out.write_str("keep"),
            Self::Fixed(status) => status.0.as_u16().fmt(out),
        }
    }
}
