//! The answers that a route gives itself, and the headers that it adds to any answer.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};

use super::scope::{Scope, ValueTemplate};
use crate::config::{self, Template};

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
    pub fn new(spec: &config::Reply) -> Self {
        let body = spec.body.as_ref().map_or(Body::None, |body| match body.as_literal() {
            Some(text) => Body::Constant(Bytes::copy_from_slice(text.as_bytes())),
            None => Body::Variable(body.clone()),
        });
        let value = |template: &Option<Template>| template.as_ref().map(ValueTemplate::new);
        Self { status: spec.status.0, body, content_type: value(&spec.content_type), location: value(&spec.location) }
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

pub struct ReplyHeader {
    name: HeaderName,
    value: Value,
    always: bool,
}

enum Value {
    Text(ValueTemplate),
    /// A browser accepts one origin only, so the reply depends on who asks.
    OneOfOrigins(Vec<String>),
}

/// A header for one request's reply.
pub struct AddedHeader {
    name: HeaderName,
    value: HeaderValue,
    always: bool,
}

impl ReplyHeader {
    pub fn compile(specs: &[config::ResponseHeader]) -> Vec<Self> {
        let compile = |spec: &config::ResponseHeader| {
            let name = spec.name.header.clone();
            let value = match spec.value.as_literal() {
                Some(list) if name == header::ACCESS_CONTROL_ALLOW_ORIGIN && list.contains(',') => {
                    let origins = list.split(',').map(|entry| entry.trim().trim_end_matches('/').to_owned());
                    Value::OneOfOrigins(origins.filter(|entry| !entry.is_empty()).collect())
                }
                _ => Value::Text(ValueTemplate::new(&spec.value)),
            };
            Self { name, value, always: spec.always }
        };
        // The router frames its replies itself.
        let is_framing = |name: &HeaderName| name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING;
        specs.iter().filter(|spec| !is_framing(&spec.name.header)).map(compile).collect()
    }

    pub fn render(&self, scope: &Scope<'_, '_>, out: &mut Vec<AddedHeader>) {
        let always = self.always;
        let value = match &self.value {
            Value::Text(template) => template.render(scope).map(Cow::into_owned),
            Value::OneOfOrigins(allowed) => {
                out.push(AddedHeader { name: header::VARY, value: HeaderValue::from_static("Origin"), always });
                allowed_origin(allowed, scope.request.head.headers.get(header::ORIGIN))
            }
        };
        out.extend(value.map(|value| AddedHeader { name: self.name.clone(), value, always }));
    }
}

fn allowed_origin(allowed: &[String], origin: Option<&HeaderValue>) -> Option<HeaderValue> {
    let is_listed = |origin: &[u8]| allowed.iter().any(|entry| entry.as_bytes().eq_ignore_ascii_case(origin));
    let listed = origin.filter(|origin| is_listed(origin.as_bytes())).cloned();
    listed.or_else(|| is_listed(b"*").then(|| HeaderValue::from_static("*")))
}

impl AddedHeader {
    /// Without `always`, only the statuses of nginx's `add_header` get it.
    pub fn add_to<B>(self, response: &mut Response<B>) {
        if !self.always && !matches!(response.status().as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308) {
            return;
        }
        // Two of these would mean nothing to a client. A head that is full already goes without.
        let _ = if self.name == header::CONTENT_TYPE {
            response.headers_mut().try_insert(self.name, self.value).map(drop)
        } else {
            response.headers_mut().try_append(self.name, self.value).map(drop)
        };
    }
}
