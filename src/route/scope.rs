//! Filling templates from a request and its captures.

use std::borrow::Cow;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};

use super::capture::{Capture, Key, groups};
use super::matcher::Matcher;
use super::path::{Decoding, Path};
use super::request::Request;
use super::trail::Trail;
use super::trie::Segments;
use super::value::{Spelling, Value};
use super::value_template::{ValueTemplate, header_value};
use crate::config::{Config, Pattern, Piece, Template, Variable, is_host_name};
use crate::failure::Cause;

/// The longest value that a step or a map makes.
pub const MAX_VALUE: usize = 1 << 20;

/// All that the variables of a template can refer to, for one request.
pub struct Scope<'t, 'r> {
    pub config: &'t Config,
    pub request: Request<'r>,
    /// These two are as the trail had them when the scope was made.
    pub path: &'r Path<'r>,
    pub query: Option<&'r str>,
    pub trail: &'r mut Trail<'t>,
}

/// What a `?` means that a variable brings into a new path.
#[derive(Clone, Copy, PartialEq)]
pub enum QuestionMark {
    IsText,
    StartsQuery,
}

impl<'t> Trail<'t> {
    /// Runs `work` on the request as it stands now. A step may change the path, so each phase reads it anew.
    #[inline]
    pub(super) fn scope<T>(
        &mut self,
        config: &'t Config,
        request: Request<'_>,
        work: impl FnOnce(&mut Scope<'t, '_>) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        let (target, head) = (self.target.clone(), request.head);
        let (path, query) = target.as_ref().map_or_else(|| (head.path(), head.query()), |it| (it.path(), it.query()));
        let path = Path::parse(path, Decoding::of(config)).ok_or(Cause::BadPath)?;
        work(&mut Scope { config, request, path: &path, query, trail: self })
    }
}

impl<'t> Scope<'t, '_> {
    #[inline]
    pub fn client(&self) -> IpAddr {
        self.request.client(self.config)
    }

    /// The query with its question mark, or nothing if there is none.
    pub fn query_with_mark(&self) -> String {
        self.query.map(|query| format!("?{query}")).unwrap_or_default()
    }

    /// Takes the captures of the prefix or regex by which a route was found.
    #[inline]
    pub fn capture_match(&mut self, matcher: &'t Matcher, segments: &Segments) {
        for (segment, name) in segments.iter().zip(matcher.segment_names()) {
            self.trail.captures.push(Capture::of_path(Key::Named(name), self.path, segment.clone()));
        }
        if let Some(regex) = matcher.regex().filter(|regex| regex.0.captures_len() > 1) {
            self.capture(regex);
        }
    }

    /// Runs a regex on the path, and keeps its groups if it matches.
    pub fn capture(&mut self, regex: &'t Pattern) -> bool {
        let (path, tested) = (self.path, self.path.tested());
        let Some(groups) = groups(regex, &tested) else { return false };
        self.trail.keep_groups(groups.map(|(key, range)| Capture::of_path(key, path, path.normal_range(range))));
        true
    }

    #[inline]
    pub(super) fn captured(&self, variable: &Variable) -> &Value<'t> {
        let capture = self.trail.captures.iter().rfind(|capture| capture.key.is(variable));
        capture.map_or(&Value::Listed(""), |capture| &capture.value)
    }

    /// A host name. What comes from the request must be one DNS label, so no path can add a dot, a port or a user.
    pub fn host_name(&self, template: &Template) -> Result<String, Cause> {
        let mut host = String::with_capacity(96);
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => host.push_str(text),
                Piece::Variable(Variable::Var(name)) => match self.variable(name) {
                    Value::Listed(text) if is_host_name(text) => host.push_str(text),
                    value => host.push_str(label(&value.spelt(Spelling::Decoded))?),
                },
                Piece::Variable(variable) => host.push_str(label(&self.captured(variable).spelt(Spelling::Decoded))?),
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
        self.write_each(template, out, |variable, out| self.write_in_target(variable, out));
    }

    /// Like `write_rewritten`, for a path that the client does not see. nginx writes into the decoded path, so a `%` that
    /// a variable brings there stands for itself.
    pub fn write_new_path(&self, template: &Template, mark: QuestionMark, out: &mut Vec<u8>) {
        const ENDS_PATH: &AsciiSet = &CONTROLS.add(b'?').add(b'#');
        let first_mark = |text: &[u8]| {
            let found = text.iter().position(|byte| *byte == b'?');
            found.filter(|_| mark == QuestionMark::StartsQuery).unwrap_or(text.len())
        };
        self.write_each(template, out, |variable, out| {
            if !self.config.decode_paths || out.contains(&b'?') {
                return self.write_in_target(variable, out);
            }
            let value = self.value_of(if *variable == Variable::DecodedPath { &Variable::Path } else { variable });
            let (path, query) = (value.spelt(Spelling::InPath), value.spelt(Spelling::Sent));
            percent_encode(&path[..first_mark(&path)], ENDS_PATH).for_each(|it| out.extend_from_slice(it.as_bytes()));
            out.extend_from_slice(&query[first_mark(&query)..]);
        });
    }

    fn write_in_target(&self, variable: &Variable, out: &mut Vec<u8>) {
        const IN_QUERY: &AsciiSet = &CONTROLS.add(b'+').add(b'&');
        match variable {
            _ if variable.is_capture() && out.contains(&b'?') && self.path.sent().contains(['%', '+']) => {
                let sent = self.captured(variable).spelt(Spelling::Sent);
                out.extend(percent_encode(&sent, IN_QUERY).flat_map(str::bytes));
            }
            Variable::DecodedPath => self.write_variable(&Variable::Path, out),
            _ => self.write_variable(variable, out),
        }
    }

    pub fn bytes(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(template, &mut out);
        out
    }

    /// Like `bytes`, but the path and its captures are decoded.
    pub fn decoded(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_each(template, &mut out, |variable, out| match variable {
            Variable::Path => self.write_variable(&Variable::DecodedPath, out),
            Variable::Var(name) => out.extend_from_slice(&self.variable(name).spelt(Spelling::Decoded)),
            _ if variable.is_capture() => out.extend_from_slice(&self.captured(variable).spelt(Spelling::Decoded)),
            _ => self.write_variable(variable, out),
        });
        out
    }

    /// The text of a header or of a reply's body.
    pub fn text(&self, template: &Template) -> Vec<u8> {
        if self.trail.spelling == Spelling::Sent { self.bytes(template) } else { self.decoded(template) }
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
    pub fn render(&self, scope: &Scope<'_, '_>) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Constant(value) => value.as_deref().map(Cow::Borrowed),
            Self::Variable(template) => header_value(scope.text(template)).map(Cow::Owned),
        }
    }
}

fn label(bytes: &[u8]) -> Result<&str, Cause> {
    let has_valid_ends = !matches!(bytes, [] | [b'-', ..] | [.., b'-']);
    let is_label = has_valid_ends && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
    str::from_utf8(bytes).ok().filter(|_| is_label).ok_or(Cause::BadName)
}
