//! The changes that only a few routes make: another method, no body, dropped headers and rewritten redirects. They are
//! boxed apart from `Forward`, so that other routes do not pay for them.

use http::{HeaderName, Method, header};

use super::capture::group;
use super::scope::Scope;
use crate::config::{self, Pattern, Piece, RedirectRewrite, Template, Variable};

/// A route's settings for these changes.
pub struct ExtraRules {
    method: Option<Method>,
    send_body: bool,
    send_headers: bool,
    redirects: Vec<RedirectRewrite>,
}

/// The changes for one request.
#[derive(Default)]
pub struct Extras<'t> {
    pub method: Option<&'t Method>,
    pub drops_body: bool,
    /// The client's headers that do not go on.
    pub dropped: Vec<HeaderName>,
    pub redirects: Vec<RedirectRule<'t>>,
}

/// A rule for the upstream's redirects, with the request's variables filled in.
pub enum RedirectRule<'t> {
    Prefix {
        from: String,
        to: String,
    },
    /// Only the regex's own groups are left in the template.
    Regex(&'t Pattern, Template),
}

impl ExtraRules {
    /// `None` if the route has none.
    pub fn new(spec: &config::Route) -> Option<Box<Self>> {
        let rules = Self {
            method: spec.method.as_ref().map(|method| method.0.clone()),
            send_body: spec.send_body.0,
            send_headers: spec.send_headers.0,
            redirects: spec.rewrite_redirects.clone(),
        };
        let is_usual = rules.method.is_none() && rules.send_body && rules.send_headers && rules.redirects.is_empty();
        (!is_usual).then(|| rules.into())
    }
}

impl<'t> Extras<'t> {
    /// `None` if the request needs none. `set` names the headers that the router supplies.
    #[inline]
    pub(super) fn new(
        rules: Option<&'t ExtraRules>,
        scope: &Scope<'t, '_>,
        set: impl Iterator<Item = &'t HeaderName>,
    ) -> Option<Box<Self>> {
        let has_underscore = |name: &HeaderName| name.as_str().contains('_');
        if rules.is_none() && !scope.request.head.headers.keys().any(has_underscore) {
            None
        } else {
            Self::work_out(rules, scope, &set.collect::<Vec<_>>())
        }
    }

    fn work_out(rules: Option<&'t ExtraRules>, scope: &Scope<'t, '_>, set: &[&HeaderName]) -> Option<Box<Self>> {
        // Many frameworks read `X_User` as `X-User`, so a client may send neither.
        let is_lookalike = |name: &HeaderName| {
            let folded = |name: &HeaderName| name.as_str().replace('_', "-");
            set.iter().any(|it| *it != name && it.as_str().len() == name.as_str().len() && folded(it) == folded(name))
        };
        let drops_all = rules.is_some_and(|rules| !rules.send_headers);
        let is_needed = |name: &HeaderName| matches!(*name, header::HOST | header::TRANSFER_ENCODING);
        let names = scope.request.head.headers.keys();
        let dropped: Vec<_> =
            names.filter(|name| (drops_all && !is_needed(name)) || is_lookalike(name)).cloned().collect();
        let Some(rules) = rules else {
            return (!dropped.is_empty()).then(|| Self { dropped, ..Self::default() }.into());
        };
        Some(Box::new(Self {
            method: rules.method.as_ref(),
            drops_body: !rules.send_body,
            dropped,
            redirects: rules.redirects.iter().map(|rule| RedirectRule::new(rule, scope)).collect(),
        }))
    }
}

impl<'t> RedirectRule<'t> {
    fn new(rule: &'t RedirectRewrite, scope: &Scope<'_, '_>) -> Self {
        let text = |template: &Template| String::from_utf8_lossy(&scope.bytes(template)).into_owned();
        let Some(regex) = &rule.regex else {
            return Self::Prefix { from: rule.prefix.as_ref().map(text).unwrap_or_default(), to: text(&rule.to) };
        };
        let fill = |piece: &Piece| match piece {
            Piece::Variable(variable) if regex.has_group(variable) => piece.clone(),
            _ => Piece::Text(text(&[piece.clone()].into_iter().collect())),
        };
        Self::Regex(regex, rule.to.pieces().iter().map(fill).collect())
    }

    /// The URL that the client gets, if the rule fits.
    pub fn apply(&self, link: &str) -> Option<String> {
        match self {
            Self::Prefix { from, to } => link.strip_prefix(from.as_str()).map(|rest| format!("{to}{rest}")),
            Self::Regex(regex, to) => {
                let groups = regex.0.captures(link.as_bytes())?;
                let text = |variable: &Variable| str::from_utf8(group(&groups, variable)).ok();
                Some(to.substitute(text).sample(""))
            }
        }
    }
}
