//! The answers that a route gives itself, and the headers that it adds to replies.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, not_null, or_default};
use super::scalar::{FieldName, Status};
use super::template::Template;

/// An answer that the router gives itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Reply {
    /// 444 closes the connection without an answer.
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Template>,
    /// A file that holds the body, which is sent as it is. It is read again when it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub body_file: Option<PathBuf>,
    /// Of the body; by default `text/plain`, or what the file's extension says.
    #[serde(skip_serializing_if = "is_default")]
    pub content_type: Option<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<Template>,
}

impl Reply {
    pub fn with_status(status: http::StatusCode) -> Self {
        Self { status: Status(status), ..Self::default() }
    }
}

/// What differs for one method.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MethodRule {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Reply")]
    pub respond: Option<Reply>,
    /// If given, these replace the route's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub response_headers: Vec<ResponseHeader>,
}

/// A header to add to replies. An empty one removes it. A comma-separated `Access-Control-Allow-Origin` lists the allowed origins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResponseHeader {
    pub name: FieldName,
    pub value: Template,
    /// Also add it to errors, not only to successes and redirects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub always: bool,
    /// Put it in the place of the reply's own. If it is empty, only the replies that would have got it lose theirs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
}

/// CORS headers. The defaults are app-proxy's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cors {
    /// The reply names the request's origin if it is one of these.
    #[serde(deserialize_with = "or_default")]
    pub origins: Vec<String>,
    pub methods: String,
    pub headers: String,
    pub credentials: bool,
}

impl Default for Cors {
    fn default() -> Self {
        Self {
            origins: vec!["https://g.codefresh.io".into()],
            methods: "GET,HEAD,PUT,PATCH,POST,DELETE".into(),
            headers: "content-type,x-access-token".into(),
            credentials: true,
        }
    }
}
