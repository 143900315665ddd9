//! Filling templates from a request and its captures.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Range;

use http::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use smallvec::SmallVec;

use super::capture::{Key, groups};
use super::matcher::Matcher;
use super::path::{Path, decode_fully};
use super::request::Request;
use super::trail::{Spelling, Trail, Value};
use super::trie::Segments;
use super::value_template::{ValueTemplate, header_value};
use crate::config::{Config, Pattern, Piece, Template, UpstreamUrl, Variable, is_host_name};
use crate::failure::Cause;

/// The longest value that a step or a map makes.
pub const MAX_VALUE: usize = 1 << 20;

/// All that the variables of a template can refer to, for one request.
pub struct Scope<'t, 'r> {
    pub config: &'t Config,
    pub upstream: Option<&'t UpstreamUrl>,
    pub request: Request<'r>,
    pub path: &'r Path<'r>,
    pub trail: Option<&'r Trail<'t>>,
    /// How the route's headers and replies spell the path.
    pub spelling: Spelling,
    /// Ranges of the normal path. A later entry hides an earlier one, and any of them hides the trail's.
    captures: SmallVec<[(Key<'t>, Range<usize>); 4]>,
}

impl<'t, 'r> Scope<'t, 'r> {
    #[inline]
    pub fn new(config: &'t Config, request: Request<'r>, path: &'r Path<'r>, trail: Option<&'r Trail<'t>>) -> Self {
        Self { config, upstream: None, request, path, trail, spelling: Spelling::Sent, captures: SmallVec::new() }
    }

    #[inline]
    pub fn client(&self) -> IpAddr {
        self.request.client(self.config)
    }

    /// Whether the path and query are no longer the client's.
    #[inline]
    pub fn is_rewritten(&self) -> bool {
        self.trail.is_some_and(|trail| trail.target.is_some())
    }

    #[inline]
    pub fn query(&self) -> Option<&'r str> {
        self.trail
            .and_then(|trail| trail.target.as_ref())
            .map_or(self.request.head.uri.query(), |target| target.query())
    }

    /// The query with its question mark, or nothing if there is none.
    pub fn query_with_mark(&self) -> String {
        self.query().map(|query| format!("?{query}")).unwrap_or_default()
    }

    /// Takes the captures of the prefix or regex by which a route was found.
    #[inline]
    pub fn capture_match(&mut self, matcher: &'t Matcher, segments: &Segments) {
        for (segment, name) in segments.iter().zip(matcher.segment_names()) {
            self.captures.push((Key::Named(name), segment.clone()));
        }
        if let Some(regex) = matcher.regex().filter(|regex| regex.0.captures_len() > 1) {
            self.capture(regex);
        }
    }

    /// Runs a regex on the path. As in nginx, a match replaces the numbered groups of the one before.
    pub fn capture(&mut self, regex: &'t Pattern) -> bool {
        let Some(groups) = groups(regex, self.path.normal().as_bytes()) else { return false };
        self.captures.retain(|(key, _)| matches!(key, Key::Named(_)));
        self.captures.extend(groups);
        true
    }

    /// The captures in a form that outlasts the path.
    pub fn copy_captures(&self) -> Vec<(Key<'t>, Vec<u8>)> {
        self.captures.iter().map(|(key, range)| (*key, self.path.sent_part(range.clone()).to_vec())).collect()
    }

    fn range(&self, variable: &Variable) -> Option<Range<usize>> {
        self.captures.iter().rfind(|(key, _)| key.is(variable)).map(|(_, range)| range.clone())
    }

    /// A capture, with the client's own escapes.
    pub(super) fn captured(&self, variable: &Variable) -> &[u8] {
        let earlier = || {
            let is_hidden = matches!(variable, Variable::Group(_)) && self.range(&Variable::Group(0)).is_some();
            let (_, bytes) = self.trail.filter(|_| !is_hidden)?.captures.iter().rfind(|(key, _)| key.is(variable))?;
            Some(bytes.as_slice())
        };
        self.range(variable).map(|range| self.path.sent_part(range)).or_else(earlier).unwrap_or_default()
    }

    /// A host name. What comes from the request must be one DNS label, so no path can add a dot, a port or a user.
    pub fn host_name(&self, template: &Template) -> Result<String, Cause> {
        let mut host = String::with_capacity(96);
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => host.push_str(text),
                Piece::Variable(Variable::Var(name)) => match self.variable(name) {
                    Value::Listed(text) if is_host_name(text) => host.push_str(text),
                    value => host.push_str(label(value.spelt(Spelling::Decoded))?),
                },
                Piece::Variable(variable) => {
                    let normal = self.range(variable).and_then(|range| self.path.normal().as_bytes().get(range));
                    host.push_str(label(normal.unwrap_or_else(|| self.captured(variable)))?);
                }
            }
        }
        if host.len() > 63 && (host.len() > 253 || host.split('.').any(|label| label.len() > 63)) {
            return Err(Cause::BadName);
        }
        host.make_ascii_lowercase();
        Ok(host)
    }

    #[inline]
    pub(super) fn write_each(&self, template: &Template, out: &mut Vec<u8>, write: impl Fn(&Variable, &mut Vec<u8>)) {
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
                Piece::Variable(variable) => write(variable, out),
            }
        }
    }

    /// Fills in a template. Captures keep the client's own escapes.
    pub fn write(&self, template: &Template, out: &mut Vec<u8>) {
        self.write_each(template, out, |variable, out| self.write_variable(variable, out));
    }

    /// Like `write`, but for a target. As in nginx, a plus that moves from the path into the query does not turn into a
    /// space.
    pub fn write_rewritten(&self, template: &Template, out: &mut Vec<u8>) {
        const IN_QUERY: &AsciiSet = &CONTROLS.add(b'+').add(b'&');
        self.write_each(template, out, |variable, out| match variable {
            _ if variable.is_capture() && out.contains(&b'?') && self.path.sent().contains(['%', '+']) => {
                out.extend(percent_encode(self.captured(variable), IN_QUERY).flat_map(str::bytes));
            }
            Variable::DecodedPath => self.write_variable(&Variable::Path, out),
            _ => self.write_variable(variable, out),
        });
    }

    pub fn bytes(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(template, &mut out);
        out
    }

    /// A value to compare or look up. The path and its captures are decoded, or `/%61dmin` would pass a test for `/admin`.
    pub fn tested(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_each(template, &mut out, |variable, out| match variable {
            Variable::Path => self.write_variable(&Variable::DecodedPath, out),
            Variable::Var(name) => out.extend_from_slice(self.variable(name).spelt(Spelling::Decoded)),
            _ if variable.is_capture() => {
                out.extend(decode_fully(&String::from_utf8_lossy(self.captured(variable))).bytes())
            }
            _ => self.write_variable(variable, out),
        });
        out
    }

    /// The text of a header or of a reply's body.
    pub fn text(&self, template: &Template) -> Vec<u8> {
        match self.spelling {
            Spelling::Sent => self.bytes(template),
            Spelling::Decoded => self.tested(template),
        }
    }

    /// A URL in whose query each variable is one percent-encoded value.
    pub fn link(&self, template: &Template) -> Vec<u8> {
        const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        let mut out = Vec::new();
        self.write_each(template, &mut out, |variable, out| {
            let mut value = Vec::new();
            self.write_variable(variable, &mut value);
            if out.contains(&b'?') {
                out.extend(percent_encode(&value, IN_VALUE).flat_map(str::bytes));
            } else {
                out.extend(value);
            }
        });
        out
    }
}

impl ValueTemplate {
    /// `None` if the value comes out empty.
    #[inline]
    pub fn render(&self, scope: &Scope<'_, '_>) -> Option<Cow<'_, HeaderValue>> {
        match self {
            Self::Constant(value) => value.as_ref().map(Cow::Borrowed),
            Self::Variable(template) => header_value(scope.text(template)).map(Cow::Owned),
        }
    }
}

fn label(bytes: &[u8]) -> Result<&str, Cause> {
    let has_valid_ends = !matches!(bytes, [] | [b'-', ..] | [.., b'-']);
    let is_label = has_valid_ends && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
    str::from_utf8(bytes).ok().filter(|_| is_label).ok_or(Cause::BadName)
}
