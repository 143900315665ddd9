//! The changes that only a few routes make: another method, no body, dropped headers, and rewritten redirects
//! and cookies. They are boxed apart from `Forward`, so that other routes do not pay for them.

use http::Method;

use super::capture::group;
use super::scope::Scope;
use crate::config::{self, CookieRewrites, Pattern, Piece, RedirectRewrite, Template, Variable};
use crate::message::Attribute;

/// A route's settings for these changes.
pub struct ExtraRules {
    method: Option<Method>,
    send_body: bool,
    send_headers: bool,
    redirects: Vec<RedirectRewrite>,
    cookies: CookieRewrites,
}

/// The changes for one request.
pub struct Extras<'t> {
    pub method: Option<&'t Method>,
    pub drops_body: bool,
    pub drops_headers: bool,
    pub redirects: Vec<RedirectRule<'t>>,
    cookie_paths: Vec<RedirectRule<'t>>,
    cookie_domains: Vec<RedirectRule<'t>>,
}

/// A rule for the upstream's redirects or cookies, with the request's variables filled in.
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
            cookies: spec.rewrite_cookies.as_deref().cloned().unwrap_or_default(),
        };
        let is_usual =
            rules.method.is_none() && rules.send_body && rules.send_headers && spec.reply_rewrites().next().is_none();
        (!is_usual).then(|| rules.into())
    }
}

impl<'t> Extras<'t> {
    pub(super) fn new(rules: &'t ExtraRules, scope: &Scope<'t, '_>) -> Box<Self> {
        let fill = |rules: &'t [RedirectRewrite]| rules.iter().map(|rule| RedirectRule::new(rule, scope)).collect();
        Box::new(Self {
            method: rules.method.as_ref(),
            drops_body: !rules.send_body,
            drops_headers: !rules.send_headers,
            redirects: fill(&rules.redirects),
            cookie_paths: fill(&rules.cookies.paths),
            cookie_domains: fill(&rules.cookies.domains),
        })
    }

    /// What the rules make of an attribute of a `Set-Cookie`.
    pub fn cookie_attribute(&self, key: &str, value: &str) -> Attribute {
        let changed = match key {
            "path" => self.cookie_paths.iter().find_map(|rule| rule.apply(value)),
            "domain" => self.cookie_domains.iter().find_map(|rule| rule.apply_to_domain(value)),
            _ => None,
        };
        changed.map_or(Attribute::Kept, Attribute::Replaced)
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

    fn apply_to_domain(&self, domain: &str) -> Option<String> {
        let Self::Prefix { from, to } = self else { return self.apply(domain) };
        let (dot, name) = domain.split_at(usize::from(domain.starts_with('.')));
        name.eq_ignore_ascii_case(from).then(|| format!("{dot}{to}"))
    }

    /// The URL that the client gets, if the rule fits.
    pub fn apply(&self, link: &str) -> Option<String> {
        match self {
            Self::Prefix { from, to } => link.strip_prefix(from.as_str()).map(|rest| format!("{to}{rest}")),
            Self::Regex(regex, to) => {
                let groups = regex.0.captures(link.as_bytes())?;
                let text = |variable: &Variable| link.get(group(&groups, variable));
                Some(to.substitute(text).sample(""))
            }
        }
    }
}
