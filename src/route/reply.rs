//! The answers that a route gives itself, and the headers that it adds to any answer.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use indexmap::IndexMap;

use super::scope::{Scope, ValueTemplate};
use crate::config::{self, Config, FieldName, Piece, Template, Variable};
use crate::failure::Cause;

pub struct Reply {
    pub status: StatusCode,
    body: Body,
    content_type: Option<ValueTemplate>,
    location: Option<ValueTemplate>,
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
        Self { status: spec.status.0, body, content_type, location: value(&spec.location) }
    }

    pub fn render(&self, scope: &Scope<'_, '_>) -> Response<Bytes> {
        let body = match &self.body {
            Body::None => None,
            Body::Constant(bytes) => Some(bytes.clone()),
            Body::Variable(template) => Some(scope.bytes(template).into()),
        };
        let value = |template: &Option<ValueTemplate>| template.as_ref()?.render(scope).map(Cow::into_owned);
        let plain = || body.as_ref().map(|_| HeaderValue::from_static("text/plain"));
        let headers = [
            (header::CONTENT_TYPE, value(&self.content_type).or_else(plain)),
            (header::LOCATION, value(&self.location)),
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

pub struct ReplyHeader {
    name: HeaderName,
    value: Value,
    reach: Reach,
}

enum Value {
    Added(ValueTemplate),
    /// If it comes out empty, the header is removed.
    Replacing(ValueTemplate),
    /// A browser accepts one origin only, so the reply depends on who asks.
    OneOfOrigins(Vec<String>),
    /// Cookies cannot be joined into one field, as other values are.
    AuthCookies,
}

/// Which replies get a header.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The statuses of nginx's `add_header`.
    Successes,
    /// All, unless the request is handed to another route.
    Route,
    /// All, from whichever route.
    Request,
}

/// A change to one request's reply.
pub struct AddedHeader {
    name: HeaderName,
    change: Change,
    reach: Reach,
}

enum Change {
    Append(HeaderValue),
    Replace(Option<HeaderValue>),
}

impl ReplyHeader {
    /// For `responseHeaders`.
    pub fn added(specs: &[config::ResponseHeader]) -> Vec<Self> {
        let compile = |spec: &config::ResponseHeader| {
            let name = spec.name.header.clone();
            let value = match (spec.value.as_literal(), spec.value.pieces()) {
                (Some(""), _) => {
                    return Self { name, value: Value::Replacing(ValueTemplate::Constant(None)), reach: Reach::Route };
                }
                (Some(list), _) if name == header::ACCESS_CONTROL_ALLOW_ORIGIN && list.contains(',') => {
                    let origins = list.split(',').map(|entry| entry.trim().trim_end_matches('/').to_owned());
                    Value::OneOfOrigins(origins.filter(|entry| !entry.is_empty()).collect())
                }
                (_, [Piece::Variable(Variable::AuthHeader(header::SET_COOKIE))]) => Value::AuthCookies,
                _ => Value::Added(ValueTemplate::new(&spec.value)),
            };
            Self { name, value, reach: if spec.always { Reach::Route } else { Reach::Successes } }
        };
        // The router frames its replies itself.
        let is_framing = |name: &HeaderName| name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING;
        specs.iter().filter(|spec| !is_framing(&spec.name.header)).map(compile).collect()
    }

    /// For `setResponseHeaders`.
    pub fn replacing(specs: &IndexMap<FieldName, Template>) -> Vec<Self> {
        let compile = |(name, value): (&FieldName, &Template)| Self {
            name: name.header.clone(),
            value: Value::Replacing(ValueTemplate::new(value)),
            reach: Reach::Request,
        };
        specs.iter().map(compile).collect()
    }

    #[inline]
    pub fn render_all<'a>(headers: impl Iterator<Item = &'a Self>, scope: &Scope<'_, '_>) -> Vec<AddedHeader> {
        let mut out = Vec::new();
        headers.for_each(|header| header.render(scope, &mut out));
        out
    }

    fn render(&self, scope: &Scope<'_, '_>, out: &mut Vec<AddedHeader>) {
        let mut push =
            |name: &HeaderName, change| out.push(AddedHeader { name: name.clone(), change, reach: self.reach });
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
                let answer = scope.trail.and_then(|trail| trail.auth.as_ref());
                let cookies = answer.iter().flat_map(|answer| answer.headers.get_all(header::SET_COOKIE));
                return cookies.for_each(|cookie| push(&self.name, Change::Append(cookie.clone())));
            }
        };
        // Two of these would mean nothing to a client.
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

impl AddedHeader {
    /// A header that the reply gets, whichever route gives it.
    pub fn lasting(name: HeaderName, value: HeaderValue) -> Self {
        Self { name, change: Change::Append(value), reach: Reach::Request }
    }

    /// The same for each field of one name.
    pub fn copies(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = Self> {
        headers.get_all(&name).into_iter().map(move |value| Self::lasting(name.clone(), value.clone()))
    }

    /// Replaces one route's headers by those of the route that takes over.
    pub fn hand_over(headers: &mut Vec<Self>, next: Vec<Self>) {
        headers.retain(|header| header.reach == Reach::Request);
        headers.extend(next);
    }

    pub fn add_to<B>(self, response: &mut Response<B>) {
        let is_success = matches!(response.status().as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        match self.change {
            _ if self.reach == Reach::Successes && !is_success => {}
            Change::Append(value) => drop(response.headers_mut().try_append(self.name, value)),
            Change::Replace(value) => replace(response.headers_mut(), &self.name, value),
        }
    }
}

/// A head that is full already goes without.
#[inline]
pub fn replace(headers: &mut HeaderMap, name: &HeaderName, value: Option<HeaderValue>) {
    match value {
        Some(value) => drop(headers.try_insert(name, value)),
        None => drop(headers.remove(name)),
    }
}
