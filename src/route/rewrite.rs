//! The path and query that the upstream gets.

use std::borrow::Cow;

use bytes::Bytes;
use http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::path::{Decoding, Path, escape};
use super::scope::{QuestionMark, Scope};
use crate::config::{self, Pattern, Piece, Template, UrlPath};
use crate::failure::Cause;

/// How a route changes the target: by the first rule that fits, or else not at all. `stripPrefix`, `replacePrefix`,
/// `rewrite` and `target` all come to such rules.
pub struct Rewrite(Vec<Rule>);

enum Rule {
    /// This text replaces the prefix that the route has matched.
    Prefix(String),
    /// A new path, which the client's query follows.
    Path(config::Rewrite),
    /// A new path and query. Without a regex, it always fits.
    Target(Option<Pattern>, Template),
}

/// A target that differs from the client's.
pub struct Target<'t> {
    pub path_and_query: PathAndQuery,
    pub swap: Option<PrefixSwap<'t>>,
}

/// What was taken off the front of the path, and what was put there instead. Neither ends with a slash.
pub struct PrefixSwap<'t> {
    pub public: Cow<'t, str>,
    pub internal: Cow<'t, str>,
}

/// The start of the path that a route has matched.
#[derive(Clone, Copy)]
pub struct MatchedPrefix<'t> {
    pub length: usize,
    /// As the configuration has it.
    pub written: &'t str,
}

impl Rewrite {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn new(spec: &config::Route) -> Self {
        if let Some(target) = &spec.target {
            let regexes = spec.rewrite.iter().map(|rule| Some(rule.regex.clone())).chain([None]);
            return Self(regexes.map(|regex| Rule::Target(regex, target.clone())).collect());
        }
        let replacement = spec.replace_prefix.as_ref().map(UrlPath::as_str).or(spec.strip_prefix.then_some(""));
        let of_prefix = replacement.map(|text| Rule::Prefix(text.into()));
        Self(spec.rewrite.iter().cloned().map(Rule::Path).chain(of_prefix).collect())
    }

    /// `None` if the client's target goes on as it is. `base` is the path of the upstream's URL.
    #[inline]
    pub fn apply<'t>(
        &'t self,
        scope: &mut Scope<'t, '_>,
        base: &'t str,
        prefix: MatchedPrefix<'t>,
    ) -> Result<Option<Target<'t>>, Cause> {
        if self.0.is_empty() && base.is_empty() && !scope.path.was_changed() && scope.trail.target.is_none() {
            return Ok(None);
        }
        self.rewrite(scope, base, prefix).map(Some)
    }

    fn rewrite<'t>(
        &'t self,
        scope: &mut Scope<'t, '_>,
        base: &'t str,
        prefix: MatchedPrefix<'t>,
    ) -> Result<Target<'t>, Cause> {
        let mut out = Vec::with_capacity(base.len() + scope.request.target().len() + 1);
        out.extend_from_slice(base.as_bytes());
        match self.0.iter().find(|rule| rule.fits(scope)) {
            Some(Rule::Prefix(replacement)) => replace_prefix(scope, out, base, prefix, replacement),
            Some(Rule::Path(rule)) => finish_template(rewritten(scope, &rule.to, out), base, &rule.to),
            Some(Rule::Target(_, template)) => {
                scope.write(template, &mut out);
                finish_template(out, base, template)
            }
            None => {
                out.extend_from_slice(scope.path.sent().as_bytes());
                append_query(&mut out, scope.query);
                let swap = (!base.is_empty()).then(|| PrefixSwap { public: "".into(), internal: base.into() });
                finish(out, base, "", swap)
            }
        }
    }
}

impl Rule {
    /// A regex that matches also adds its captures.
    fn fits<'t>(&'t self, scope: &mut Scope<'t, '_>) -> bool {
        match self {
            Self::Prefix(_) => !scope.trail.has_left_prefix,
            Self::Path(config::Rewrite { regex, .. }) | Self::Target(Some(regex), _) => scope.capture(regex),
            Self::Target(None, _) => true,
        }
    }
}

/// `out` holds `base`.
fn replace_prefix<'t>(
    scope: &Scope<'_, '_>,
    mut out: Vec<u8>,
    base: &'t str,
    prefix: MatchedPrefix<'t>,
    replacement: &'t str,
) -> Result<Target<'t>, Cause> {
    let normal = scope.path.normal();
    let matched = &normal[..prefix.length];
    out.extend_from_slice(replacement.as_bytes());
    out.extend_from_slice(&scope.path.sent_part(prefix.length..normal.len()));
    append_query(&mut out, scope.query);
    let public = if prefix.written == matched && scope.path.is_clean() {
        prefix.written.trim_end_matches('/').into()
    } else {
        escape(matched.trim_end_matches('/')).into_owned().into()
    };
    let bare = replacement.trim_end_matches('/');
    let internal = if base.is_empty() { bare.into() } else { format!("{base}{bare}").into() };
    finish(out, base, replacement, Some(PrefixSwap { public, internal }))
}

/// The target that a step's rewrite gives the request.
pub fn rewritten_target(scope: &Scope<'_, '_>, to: &Template) -> Result<PathAndQuery, Cause> {
    routable(rewritten(scope, to, Vec::new()), to)
}

fn rewritten(scope: &Scope<'_, '_>, to: &Template, mut out: Vec<u8>) -> Vec<u8> {
    scope.write_new_path(to, QuestionMark::IsText, &mut out);
    join_queries(&mut out, to, scope.query);
    out
}

/// The target that a `uri` gives the request.
pub fn internal_target(scope: &Scope<'_, '_>, uri: &Template) -> Result<PathAndQuery, Cause> {
    let mut out = Vec::new();
    scope.write_new_path(uri, QuestionMark::StartsQuery, &mut out);
    routable(out, uri)
}

fn routable(out: Vec<u8>, template: &Template) -> Result<PathAndQuery, Cause> {
    finish_template(out, "", template).map(|target| target.path_and_query)
}

/// Where a step's rewrite sends the client.
pub fn rewritten_link(scope: &Scope<'_, '_>, to: &Template) -> Vec<u8> {
    let mut out = Vec::new();
    scope.write_rewritten(to, &mut out);
    join_queries(&mut out, to, scope.query);
    // A browser would read two slashes, or a slash and a backslash, as the start of a host that the client has chosen.
    let slashes = out.iter().take_while(|byte| b"/\\".contains(byte)).count();
    if slashes > 0 && !leading_text(to).starts_with("//") {
        out.splice(..slashes, *b"/");
    }
    out
}

/// `out` is `base`, then `own_text`, which the route chose, and then what the client chose.
fn finish<'t>(mut out: Vec<u8>, base: &str, own_text: &str, swap: Option<PrefixSwap<'t>>) -> Result<Target<'t>, Cause> {
    let is_unrooted = out.get(base.len()) != Some(&b'/');
    if is_unrooted {
        out.insert(base.len(), b'/');
    }
    check_stays_below(&out[base.len() + own_text.rfind('/').map_or(0, |at| at + usize::from(is_unrooted))..])?;
    let path_and_query = PathAndQuery::from_maybe_shared(Bytes::from(out)).map_err(|_| Cause::BadPath)?;
    Ok(Target { path_and_query, swap })
}

/// Like `finish`, for what a template has made. A variable may bring bytes that no target can hold, such as a space.
fn finish_template<'t>(mut out: Vec<u8>, base: &str, template: &Template) -> Result<Target<'t>, Cause> {
    const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
    if PathAndQuery::try_from(out.as_slice()).is_err() {
        out = percent_encode(&out, UNSAFE).to_string().into();
    }
    finish(out, base, leading_text(template), None)
}

/// The fixed text at the start of a template's path.
fn leading_text(template: &Template) -> &str {
    let Some(Piece::Text(text)) = template.pieces().first() else { return "" };
    text.split('?').next().unwrap_or_default()
}

/// The part of a target that the client chose must not climb, in any reading, into the part that the route chose.
fn check_stays_below(rest: &[u8]) -> Result<(), Cause> {
    let path = rest.split(|byte| *byte == b'?').next().and_then(|path| str::from_utf8(path).ok());
    path.and_then(|path| Path::parse(path, Decoding::Harmless)?.other_readings()).map(drop).ok_or(Cause::BadPath)
}

fn append_query(out: &mut Vec<u8>, query: Option<&str>) {
    if let Some(query) = query {
        out.push(b'?');
        out.extend_from_slice(query.as_bytes());
    }
}

/// As in nginx, a rewrite's own query comes before the client's, and a `?` at the end of its text drops the client's.
fn join_queries(out: &mut Vec<u8>, to: &Template, query: Option<&str>) {
    let own_query = out.iter().position(|byte| *byte == b'?');
    match query.filter(|query| !query.is_empty()) {
        _ if matches!(to.pieces().last(), Some(Piece::Text(text)) if text.ends_with('?')) => _ = out.pop(),
        Some(query) => {
            out.push(if own_query.is_some() { b'&' } else { b'?' });
            out.extend_from_slice(query.as_bytes());
        }
        // A variable has left the rewrite's own query empty.
        None if own_query.is_some_and(|at| at + 1 == out.len()) => _ = out.pop(),
        None => {}
    }
}
