//! Renders, for one request, the answer that a route gives itself and the headers that it adds to any answer.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};

use super::reply_header::{AddedHeader, Change, ReplyHeader, Value};
use super::request::Request;
use super::scope::Scope;
use super::value_template::{ValueTemplate, header_value};
use crate::config::{self, Config, Template};
use crate::failure::Cause;

pub struct Reply {
    pub status: StatusCode,
    body: Body,
    content_type: Option<ValueTemplate>,
    location: Option<Template>,
}

enum Body {
    None,
    Constant(Bytes),
    Variable(Template),
}

impl Reply {
    pub fn new(spec: &config::Reply, config: &Config) -> Self {
        let from_file = spec.body_file.as_ref().and_then(|path| config.body_files.get(path));
        let body = match (from_file, &spec.body) {
            (Some(contents), _) => Body::Constant(contents.clone()),
            (None, Some(body)) => match body.as_literal() {
                Some(text) => Body::Constant(Bytes::copy_from_slice(text.as_bytes())),
                None => Body::Variable(body.clone()),
            },
            (None, None) => Body::None,
        };
        let value = |template: &Option<Template>| template.as_ref().map(ValueTemplate::new);
        let by_extension =
            || spec.body_file.as_deref().and_then(media_type).map(|it| ValueTemplate::Constant(Some(it)));
        let content_type = value(&spec.content_type).or_else(by_extension);
        Self { status: spec.status.0, body, content_type, location: spec.location.clone() }
    }

    pub fn render(&self, scope: &Scope<'_, '_>) -> Response<Bytes> {
        let body = match &self.body {
            Body::None => None,
            Body::Constant(bytes) => Some(bytes.clone()),
            Body::Variable(template) => Some(scope.text(template).into()),
        };
        let value = |template: &Option<ValueTemplate>| template.as_ref()?.render(scope).map(Cow::into_owned);
        let plain = || body.as_ref().map(|_| HeaderValue::from_static("text/plain"));
        let headers = [
            (header::CONTENT_TYPE, value(&self.content_type).or_else(plain)),
            // A URL keeps the client's escapes on every route.
            (header::LOCATION, self.location.as_ref().and_then(|url| header_value(scope.bytes(url)))),
        ];
        let mut response = Response::new(body.unwrap_or_default());
        *response.status_mut() = self.status;
        response.headers_mut().extend(headers.into_iter().filter_map(|(name, value)| Some((name, value?))));
        response
    }
}

/// The type that a file's extension stands for.
pub fn media_type(file: &std::path::Path) -> Option<HeaderValue> {
    mime_guess::from_path(file).first_raw().map(HeaderValue::from_static)
}

pub fn redirect(status: StatusCode, location: Vec<u8>) -> Result<Box<Response<Bytes>>, Cause> {
    let response = Response::builder().status(status).header(header::LOCATION, location).body(Bytes::new());
    response.map(Box::new).map_err(|_| Cause::BadPath)
}

/// Sends the client to the same URL over https. 308 keeps the method and body of a webhook.
pub fn redirect_to_https(request: Request<'_>, port: u16) -> Result<Box<Response<Bytes>>, Cause> {
    let port = if port == 443 { String::new() } else { format!(":{port}") };
    let host = Some(request.host()).filter(|host| !host.is_empty()).ok_or(Cause::BadHost)?;
    redirect(StatusCode::PERMANENT_REDIRECT, format!("https://{host}{port}{}", request.target()).into())
}

impl ReplyHeader {
    /// Gives `apply` each change that this header makes to the request's reply.
    pub(super) fn render(&self, scope: &Scope<'_, '_>, mut apply: impl FnMut(AddedHeader)) {
        let mut push = |name: &HeaderName, change| apply(AddedHeader { name: name.clone(), change, reach: self.reach });
        let value = match &self.value {
            Value::Added(template) => template.render(scope).map(Cow::into_owned),
            Value::Replacing(template) => {
                return push(&self.name, Change::Replace(template.render(scope).map(Cow::into_owned)));
            }
            Value::OneOfOrigins(allowed) => {
                push(&header::VARY, Change::Append(HeaderValue::from_static("Origin")));
                allowed_origin(allowed, scope.request.head.headers.get(header::ORIGIN))
            }
            Value::AuthCookies => {
                let answer = scope.trail.auth.as_ref();
                let cookies = answer.iter().flat_map(|answer| answer.headers.get_all(header::SET_COOKIE));
                return cookies.for_each(|cookie| push(&self.name, Change::Append(cookie.clone())));
            }
        };
        // A reply can have only one of each of these, so ours replaces the upstream's.
        let is_single = matches!(self.name, header::CONTENT_TYPE | header::ETAG | header::LAST_MODIFIED);
        if let Some(value) = value {
            push(&self.name, if is_single { Change::Replace(Some(value)) } else { Change::Append(value) });
        }
    }
}

fn allowed_origin(allowed: &[String], origin: Option<&HeaderValue>) -> Option<HeaderValue> {
    let is_listed = |origin: &[u8]| allowed.iter().any(|entry| entry.as_bytes().eq_ignore_ascii_case(origin));
    let listed = origin.filter(|origin| is_listed(origin.as_bytes())).cloned();
    listed.or_else(|| is_listed(b"*").then(|| HeaderValue::from_static("*")))
}
