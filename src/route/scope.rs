//! Filling templates from a request and its captures.

use std::borrow::Cow;
use std::ops::Range;

use http::{HeaderValue, header};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use smallvec::SmallVec;

use super::path::Path;
use super::request::Request;
use crate::config::{Config, Pattern, Piece, Template, UpstreamUrl, Variable};
use crate::failure::Cause;

#[derive(Clone, Copy, PartialEq)]
pub enum Key<'t> {
    Group(usize),
    Named(&'t str),
}

/// A header's value. One without variables is built once, at load.
pub enum ValueTemplate {
    Constant(Option<HeaderValue>),
    Variable(Template),
}

impl ValueTemplate {
    pub fn new(template: &Template) -> Self {
        match template.as_literal() {
            Some(text) => Self::Constant(header_value(text.into())),
            None => Self::Variable(template.clone()),
        }
    }

    /// `None` if the value comes out empty.
    #[inline]
    pub fn render(&self, scope: &Scope<'_, '_>) -> Option<Cow<'_, HeaderValue>> {
        match self {
            Self::Constant(value) => value.as_ref().map(Cow::Borrowed),
            Self::Variable(template) => header_value(scope.bytes(template)).map(Cow::Owned),
        }
    }
}

fn header_value(bytes: Vec<u8>) -> Option<HeaderValue> {
    HeaderValue::try_from(bytes).ok().filter(|value| !value.is_empty())
}

/// What variables refer to.
pub struct Scope<'t, 'r> {
    pub config: &'t Config,
    pub upstream: Option<&'t UpstreamUrl>,
    pub request: Request<'r>,
    pub path: &'r Path<'r>,
    /// Ranges of the normal path. A later entry hides an earlier one.
    pub captures: SmallVec<[(Key<'t>, Range<usize>); 4]>,
}

impl<'t> Scope<'t, '_> {
    /// Runs a regex on the path. As in nginx, a match replaces the numbered groups of the one before.
    pub fn capture(&mut self, Pattern(regex): &'t Pattern) -> bool {
        let Some(groups) = regex.captures(self.path.normal().as_bytes()) else { return false };
        self.captures.retain(|(key, _)| matches!(key, Key::Named(_)));
        for (number, name) in regex.capture_names().enumerate() {
            let range = groups.get(number).map_or(0..0, |group| group.range());
            self.captures.push((Key::Group(number), range.clone()));
            self.captures.extend(name.map(|name| (Key::Named(name), range)));
        }
        true
    }

    fn range(&self, variable: &Variable) -> Range<usize> {
        let is_wanted = |key: &Key<'_>| match (key, variable) {
            (Key::Group(ours), Variable::Group(number)) => ours == number,
            (Key::Named(ours), Variable::Named(name)) => ours == name,
            _ => false,
        };
        self.captures.iter().rfind(|(key, _)| is_wanted(key)).map_or(0..0, |(_, range)| range.clone())
    }

    /// A host name. Each capture must be one DNS label, so no path can add a dot, a port or a user.
    pub fn host_name(&self, template: &Template) -> Result<String, Cause> {
        let mut host = String::with_capacity(96);
        for piece in template.pieces() {
            host.push_str(match piece {
                Piece::Text(text) => text,
                Piece::Variable(variable) => {
                    self.path.normal().get(self.range(variable)).filter(|text| is_label(text)).ok_or(Cause::BadName)?
                }
            });
        }
        if host.len() > 63 && (host.len() > 253 || host.split('.').any(|label| label.len() > 63)) {
            return Err(Cause::BadName);
        }
        host.make_ascii_lowercase();
        Ok(host)
    }

    /// Captures keep the client's own escapes.
    pub fn write(&self, template: &Template, out: &mut Vec<u8>) {
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
                Piece::Variable(variable) => self.write_variable(variable, out),
            }
        }
    }

    /// Like `write`, but as in nginx, a plus that moves from the path into the query does not turn into a space.
    pub fn write_rewritten(&self, template: &Template, out: &mut Vec<u8>) {
        const IN_QUERY: &AsciiSet = &CONTROLS.add(b'+').add(b'&');
        for piece in template.pieces() {
            match piece {
                Piece::Variable(it)
                    if it.is_capture() && out.contains(&b'?') && self.path.sent().contains(['%', '+']) =>
                {
                    out.extend(percent_encode(self.path.sent_part(self.range(it)), IN_QUERY).flat_map(str::bytes));
                }
                Piece::Variable(variable) => self.write_variable(variable, out),
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
            }
        }
    }

    pub fn bytes(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(template, &mut out);
        out
    }

    fn write_variable(&self, variable: &Variable, out: &mut Vec<u8>) {
        let Request { head, peer } = self.request;
        let mut text = |text: &str| out.extend_from_slice(text.as_bytes());
        match variable {
            Variable::Group(_) | Variable::Named(_) => out.extend_from_slice(self.path.sent_part(self.range(variable))),
            Variable::Header(name) => {
                let separator: &[u8] = if name == header::COOKIE { b"; " } else { b", " };
                out.extend(
                    head.headers.get_all(name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(separator),
                );
            }
            Variable::ClusterDomain => text(&self.config.cluster_domain),
            Variable::Host => text(&self.request.host()),
            Variable::UpstreamHost => {
                if let Some(url) = self.upstream {
                    text(&(self.host_name(&url.host).unwrap_or_default() + &url.port_suffix()));
                }
            }
            Variable::RemoteAddr => text(&self.request.client(&self.config.trusted_proxies).to_string()),
            Variable::Scheme => text(peer.scheme()),
            Variable::Method => text(head.method.as_str()),
            Variable::ForwardedFor => out.extend_from_slice(self.request.forwarded_for().as_bytes()),
            Variable::RequestUri => text(self.request.target()),
            Variable::Path => text(self.path.sent()),
            Variable::Query => text(head.uri.query().unwrap_or_default()),
            Variable::QueryMark => text(if head.uri.query().is_some_and(|query| !query.is_empty()) { "?" } else { "" }),
            _ => {}
        }
    }
}

fn is_label(text: &str) -> bool {
    let has_valid_ends = !text.is_empty() && !text.starts_with('-') && !text.ends_with('-');
    has_valid_ends && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
