//! Asking a service whether a request may pass.

use std::fmt;
use std::str::FromStr;

use http::uri::PathAndQuery;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{OnByDefault, is_default, or_default, text_value};
use super::scalar::FieldName;
use super::template::Template;
use super::tls::UpstreamTls;
use super::url::UpstreamUrl;

/// Asks a service first, with a GET that has the request's headers and no body. Only a 2xx lets the request in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ForwardAuth {
    /// The service. It is told of the request in `X-Forwarded-Method`, `-Proto`, `-Host`, `-Uri` and `-For`.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<ServiceUrl>,
    /// Instead of `url`: a path of the router's own. The route that takes it asks, and may be internal.
    #[serde(skip_serializing_if = "is_default")]
    pub uri: Option<Template>,
    /// TLS to an `https` `url`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub tls: UpstreamTls,
    /// Headers of the service's reply that go on to the upstream. The client's own are always removed.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub copy_headers: Vec<FieldName>,
    /// Gives values to `{var.NAME}` once the service has answered, whatever it says. They see the request to the service.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub set: IndexMap<String, Template>,
    /// Give the client the cookies that the service sets when it lets a request in, or sends it to `signIn`.
    #[serde(skip_serializing_if = "is_default")]
    pub pass_cookies: OnByDefault,
    /// Turn the service's 401 into a redirect to here. Variables in the query are percent-encoded.
    #[serde(skip_serializing_if = "is_default")]
    pub sign_in: Option<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub refusal: Refusal,
}

impl ForwardAuth {
    /// Its `url` or `uri`, without the query.
    pub fn describe_service(&self) -> String {
        let text = self.url.as_ref().map(ToString::to_string).or(self.uri.as_ref().map(ToString::to_string));
        text.unwrap_or_default().split('?').next().unwrap_or_default().into()
    }
}

/// What a client gets when the service does not let it in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Refusal {
    /// The service's own reply.
    #[default]
    Relay,
    /// The router's own 401 or 403, or 500 for anything else. `onError` can catch these.
    Own,
}

/// A URL whose path and query are sent as they are written.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceUrl {
    pub origin: UpstreamUrl,
    pub target: PathAndQuery,
}
text_value!(ServiceUrl, "a URL such as http://oauth2-proxy:4180/oauth2/auth", "string");

impl FromStr for ServiceUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let authority = text.find("://").map_or(0, |at| at + 3);
        let (origin, target) = text.split_at(text[authority..].find('/').map_or(text.len(), |at| authority + at));
        let origin: UpstreamUrl = origin.parse()?;
        if origin.with_cluster_domain("x").host.as_literal().is_none() {
            return Err("expected a fixed host in the URL".into());
        }
        let is_plain = !target.contains(['{', '}', '#']);
        let target = if target.is_empty() { "/" } else { target }.parse().ok().filter(|_| is_plain);
        Ok(Self { origin, target: target.ok_or("the URL's path and query must be plain text")? })
    }
}

impl fmt::Display for ServiceUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.origin, self.target)
    }
}
