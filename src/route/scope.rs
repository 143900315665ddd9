//! Filling templates from a request and its captures.

use std::borrow::Cow;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};

use super::capture::{Capture, Key, groups};
use super::matcher::Matcher;
use super::path::{Decoding, Path};
use super::request::Request;
use super::trail::{Spelling, Trail, Value};
use super::trie::Segments;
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
        let Some(groups) = groups(regex, self.path.normal().as_bytes()) else { return false };
        self.trail.keep_groups(groups.map(|(key, range)| Capture::of_path(key, self.path, range)));
        true
    }

    /// A capture, with the client's own escapes.
    pub(super) fn captured(&self, variable: &Variable) -> &[u8] {
        self.find_capture(variable).map_or(&[], |capture| &capture.sent)
    }

    fn decoded_capture(&self, variable: &Variable) -> &[u8] {
        self.find_capture(variable).map_or(&[], Capture::decoded)
    }

    fn find_capture(&self, variable: &Variable) -> Option<&Capture<'t>> {
        self.trail.captures.iter().rfind(|capture| capture.key.is(variable))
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
                Piece::Variable(variable) => host.push_str(label(self.decoded_capture(variable))?),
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

    /// Like `write_rewritten`, for a rewrite that the client does not see. nginx writes into the decoded path, so a `%` or
    /// a `?` that a variable brings there stands for itself.
    pub fn write_new_path(&self, template: &Template, out: &mut Vec<u8>) {
        const IN_PATH: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
        self.write_each(template, out, |variable, out| {
            if self.config.decode_paths && !self.has_escapes_of_path(variable) && !out.contains(&b'?') {
                let mut value = Vec::new();
                self.write_variable(variable, &mut value);
                out.extend(percent_encode(&value, IN_PATH).flat_map(str::bytes));
            } else {
                self.write_in_target(variable, out);
            }
        });
    }

    /// Whether a variable's value is spelt as a path already. `%25` stays escaped even in a value from the decoded path.
    fn has_escapes_of_path(&self, variable: &Variable) -> bool {
        match variable {
            Variable::Path | Variable::DecodedPath | Variable::NormalPath => true,
            Variable::Var(name) => {
                matches!(self.variable(name), Value::Escaped { .. }) || self.path.sent().contains("%25")
            }
            other => other.is_capture(),
        }
    }

    fn write_in_target(&self, variable: &Variable, out: &mut Vec<u8>) {
        const IN_QUERY: &AsciiSet = &CONTROLS.add(b'+').add(b'&');
        match variable {
            _ if variable.is_capture() && out.contains(&b'?') && self.path.sent().contains(['%', '+']) => {
                out.extend(percent_encode(self.captured(variable), IN_QUERY).flat_map(str::bytes));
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

    /// A value to compare or look up. The path and its captures are decoded, or `/%61dmin` would pass a test for `/admin`.
    pub fn tested(&self, template: &Template) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_each(template, &mut out, |variable, out| match variable {
            Variable::Path => self.write_variable(&Variable::DecodedPath, out),
            Variable::Var(name) => out.extend_from_slice(self.variable(name).spelt(Spelling::Decoded)),
            _ if variable.is_capture() => out.extend_from_slice(self.decoded_capture(variable)),
            _ => self.write_variable(variable, out),
        });
        out
    }

    /// The text of a header or of a reply's body.
    pub fn text(&self, template: &Template) -> Vec<u8> {
        match self.trail.spelling {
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
