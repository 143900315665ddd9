//! `proxy_pass` and `rewrite`: where a location's requests go, and with which path.

use super::syntax::Directive;
use super::variables::template;
use crate::config::error::ConfigError;
use crate::config::model::{Piece, Route, Template, UpstreamUrl, Variable};

/// Sets the route's upstream, and the path change that a URI in `proxy_pass` asks for.
pub fn apply(route: &mut Route, directive: &Directive, captures: &[String]) -> Result<(), ConfigError> {
    let [url] = directive.words()[..] else { return Err(directive.error("expected one URL, and then `;`")) };
    let fail = |cause: String| directive.error(cause);
    let (origin, uri) = url.split_at(start_of_uri(url, route, captures));
    let (origin, uri) = (template(origin, captures).map_err(fail)?, template(uri, captures).map_err(fail)?);
    let upstream: UpstreamUrl = origin.to_string().parse().map_err(fail)?;
    route.upstream = Some(upstream);

    let is_request_uri = uri.pieces() == [Piece::Variable(Variable::RequestUri)];
    match (origin.as_literal(), uri.as_literal()) {
        (_, Some("")) => {}
        // With variables anywhere in the URL, its URI replaces the whole target, whatever a rewrite did.
        (None, _) | (_, None) => {
            route.strip_prefix = false;
            route.target = (!is_request_uri || !route.rewrite.is_empty()).then_some(uri);
        }
        _ if route.regex.is_some() || route.path_text().is_none() => {
            return Err(directive.error("a URL with a path cannot stand in a regex or named location"));
        }
        // After a rewrite nginx ignores the URI, and this rewrite takes every request.
        _ if route.strip_prefix => {}
        (_, Some("/")) if route.path_text().is_some_and(|path| path.ends_with('/')) => route.strip_prefix = true,
        (_, Some(text)) => route.replace_prefix = Some(text.parse().map_err(fail)?),
    }
    Ok(())
}

/// The URI starts at the first slash after the host, or at a variable whose value starts with one.
fn start_of_uri(url: &str, route: &Route, captures: &[String]) -> usize {
    let host = url.find("://").map_or(0, |at| at + 3);
    let patterns: Vec<&str> =
        route.regex.iter().chain(route.rewrite.iter().map(|it| &it.regex)).map(|it| it.as_str()).collect();
    let has_path_group = patterns.iter().any(|pattern| pattern.contains("(/") || pattern.contains(">/"));
    let starts_uri = |at: &usize| {
        let after_name = url[host..*at].ends_with(|last: char| last.is_ascii_alphanumeric() || last == ']');
        let rest = template(&url[*at..], captures).unwrap_or_default();
        match rest.pieces() {
            [Piece::Variable(Variable::RequestUri | Variable::Path), ..] => true,
            [Piece::Variable(_)] | [Piece::Variable(_), Piece::Variable(_), ..] => {
                after_name && (has_path_group || url[host..*at].contains(':'))
            }
            _ => url[*at..].starts_with('/'),
        }
    };
    // A host name has room for few variables, and looking at each is not free.
    url[host..].match_indices(['/', '$']).take(64).map(|(at, _)| host + at).find(starts_uri).unwrap_or(url.len())
}

/// Whether a rewrite does nothing but remove the location's prefix, as the chart's does. Such a route needs no regex,
/// and its redirects can get the prefix back.
pub fn strips_prefix(route: &Route, regex: &str, to: &Template) -> bool {
    let Some(name) = route.raw_prefix.as_ref().and_then(|prefix| prefix.as_str().strip_suffix('/')) else {
        return false;
    };
    let pattern = regex.strip_prefix('^').unwrap_or(regex);
    let rest = pattern.strip_suffix('$').unwrap_or(pattern).strip_prefix(name);
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte));
    let forms = [("(/|$)(.*)", "/{2}"), ("/(.*)", "/{1}"), ("/?(.*)", "/{1}"), ("(/.*)", "{1}"), ("(.*)", "{1}")];
    is_plain && rest.is_some_and(|rest| forms.contains(&(rest, &to.to_string())))
}
