//! Renders, for one request, the answer that a route gives itself and the headers that it adds to any answer.

use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;

use super::reply_header::{AddedHeader, Change, ReplyHeader, Value};
use super::request::Request;
use super::scope::Scope;
use super::value_template::{ValueTemplate, header_value};
use crate::config::{self, Config, Template};
use crate::failure::Cause;
use crate::message::{self, Name, name};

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
            || spec.body_file.as_deref().and_then(media_type).map(|it| ValueTemplate::Constant(Some(it.into())));
        let content_type = value(&spec.content_type).or_else(by_extension);
        Self { status: spec.status.0, body, content_type, location: spec.location.clone() }
    }

    pub fn render(&self, scope: &Scope<'_, '_>) -> message::Reply<Bytes> {
        let body = match &self.body {
            Body::None => None,
            Body::Constant(bytes) => Some(bytes.clone()),
            Body::Variable(template) => Some(scope.text(template).into()),
        };
        let plain = || body.as_ref().map(|_| b"text/plain".into());
        let content_type = self.content_type.as_ref().and_then(|template| template.render(scope)).or_else(plain);
        // A URL keeps the client's escapes on every route.
        let location = self.location.as_ref().and_then(|url| location_value(scope.bytes(url))).map(Cow::Owned);
        let mut reply = message::Reply::new(self.status, body.unwrap_or_default());
        for (name, value) in [(name::CONTENT_TYPE, content_type), (name::LOCATION, location)] {
            value.into_iter().for_each(|value| reply.fields.append(name, value));
        }
        reply
    }
}

/// The type that a file's extension stands for.
pub fn media_type(file: &std::path::Path) -> Option<&'static str> {
    mime_guess::from_path(file).first_raw()
}

pub fn redirect(status: StatusCode, location: Vec<u8>) -> Result<Box<message::Reply<Bytes>>, Cause> {
    let location = location_value(location).ok_or(Cause::BadPath)?;
    Ok(message::Reply::new(status, Bytes::new()).with(name::LOCATION, location).into())
}

/// A capture keeps the client's `%2F`, which does not end a host. An `@` after it would turn that host into a user's name,
/// and let the client choose the real one.
fn location_value(mut url: Vec<u8>) -> Option<Vec<u8>> {
    let start = url.iter().position(|byte| *byte == b'/').filter(|at| url[*at..].starts_with(b"//"));
    if let Some(start) = start.map(|at| at + 2) {
        let end = start + url[start..].iter().take_while(|byte| !b"/?#".contains(byte)).count();
        let authority = String::from_utf8_lossy(&url[start..end]);
        if authority.contains("%2F") || authority.contains("%2f") {
            url.splice(start..end, authority.replace('@', "%40").into_bytes());
        }
    }
    header_value(url)
}

/// Sends the client to the same URL over https. 308 keeps the method and body of a webhook.
pub fn redirect_to_https(request: Request<'_>, port: u16) -> Result<Box<message::Reply<Bytes>>, Cause> {
    let port = if port == 443 { String::new() } else { format!(":{port}") };
    let host = Some(request.host()).filter(|host| !host.is_empty()).ok_or(Cause::BadHost)?;
    redirect(StatusCode::PERMANENT_REDIRECT, format!("https://{host}{port}{}", request.target()).into())
}

impl ReplyHeader {
    /// Gives `apply` each change that this header makes to the request's reply.
    pub(super) fn render<'t>(&'t self, scope: &Scope<'_, '_>, mut apply: impl FnMut(AddedHeader<'t>)) {
        let own = Name::new(self.name.as_str());
        let mut push = |name, change| apply(AddedHeader { name, change, reach: self.reach });
        let value = match &self.value {
            Value::Added(template) => template.render(scope),
            Value::Replacing(template) => return push(own, Change::Replace(template.render(scope))),
            Value::Charset(charset) => return push(name::CONTENT_TYPE, Change::AddCharset(charset)),
            Value::OneOfOrigins(allowed) => {
                push(name::VARY, Change::Append(b"Origin".into()));
                allowed_origin(allowed, scope.request.head.fields.get(name::ORIGIN))
                    .map(|origin| origin.to_vec().into())
            }
            Value::AuthCookies => {
                let cookies = scope.trail.auth.iter().flat_map(|answer| answer.fields.get_all(name::SET_COOKIE));
                return cookies.for_each(|cookie| push(own, Change::Append(cookie.to_vec().into())));
            }
        };
        // A reply can have only one of each of these, so ours replaces the upstream's.
        let is_single = [name::CONTENT_TYPE, name::ETAG, name::LAST_MODIFIED].contains(&own);
        if let Some(value) = value {
            push(own, if is_single { Change::Replace(Some(value)) } else { Change::Append(value) });
        }
    }
}

fn allowed_origin<'a>(allowed: &[String], origin: Option<&'a [u8]>) -> Option<&'a [u8]> {
    let is_listed = |origin: &&[u8]| allowed.iter().any(|entry| entry.as_bytes().eq_ignore_ascii_case(origin));
    origin.filter(is_listed).or_else(|| Some(&b"*"[..]).filter(is_listed))
}
