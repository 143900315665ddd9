//! The URL of a `proxy_pass` or `grpc_pass`: which part is the upstream, and what the rest does to the path.

use http::{StatusCode, header};

use super::draft::Draft;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Member, Piece, RedirectRewrite, Reply, Route, Step, Template, Variable};

pub struct Pass<'d> {
    pub directive: &'d Directive,
    /// Whether the URL was written with variables. nginx gives it another meaning then, even if they are constant.
    pub has_variables: bool,
    /// Whether a regex of the location has a group that starts with a slash.
    pub has_path_group: bool,
}

impl Pass<'_> {
    /// Sets the route's upstream, and the path change that a URI in `url` asks for.
    pub fn direct(&self, route: &mut Route, url: &Template, draft: &mut Draft<'_, '_>) -> Result<(), ConfigError> {
        let directive = self.directive;
        let (origin, uri) = self.split(url);
        let mut origin = origin.to_string();
        if directive.name == "grpc_pass" {
            origin = as_http(&origin).filter(|_| uri.pieces().is_empty()).ok_or_else(|| {
                directive.error("expected an address, perhaps after grpc:// or grpcs://, and no path")
            })?;
        }
        let (scheme, name) = origin.split_once("://").unwrap_or_default();
        let https = scheme.eq_ignore_ascii_case("https");
        match draft.reader.groups.members(name, https).filter(|_| https || scheme.eq_ignore_ascii_case("http")) {
            Some(members) if members.is_empty() => {
                route.respond = Some(Reply::with_status(StatusCode::BAD_GATEWAY).into());
                return Ok(());
            }
            Some(members) => {
                draft.reader.budget.charge(4 * size_of_val(members.as_slice()), &directive.place)?;
                self.rewrite_group_redirects(route, &origin, &uri);
                let sends_name = draft.scope.get(&directive.name.replace("pass", "ssl_server_name"));
                if !route.tls.insecure || sends_name.map_or(Ok(false), Directive::flag)? {
                    route.tls.server_name.get_or_insert_with(|| name.into());
                }
                send_to_group(route, name, members);
            }
            None => route.upstream = Some(directive.parse(&origin)?),
        }
        if !https {
            route.tls = Default::default();
        }
        self.change_path(route, uri, draft.server.reroutes)
    }

    fn change_path(&self, route: &mut Route, uri: Template, reroutes: bool) -> Result<(), ConfigError> {
        let is_clients_own = uri.pieces() == [Piece::Variable(Variable::RequestUri)]
            && !reroutes
            && Step::flatten(&route.steps).iter().all(|step| step.rewrite.is_none());
        match uri.as_literal() {
            Some("") => {}
            // With variables anywhere in the URL, its URI replaces the whole target, whatever a rewrite did.
            _ if self.has_variables => route.target = (!is_clients_own).then_some(uri),
            _ if route.regex.is_some() || route.path_text().is_none() => {
                return Err(self.directive.error("a URL with a path cannot stand in a regex or named location"));
            }
            Some("/") if route.path_text().is_some_and(|path| path.ends_with('/')) => route.strip_prefix = true,
            text => route.replace_prefix = Some(self.directive.parse(text.unwrap_or_default())?),
        }
        Ok(())
    }

    /// The upstream knows itself by the group's name, so that is what its redirects have.
    fn rewrite_group_redirects(&self, route: &mut Route, origin: &str, uri: &Template) {
        if !route.rewrite_location.0 || self.has_variables {
            return;
        }
        let (from, to) = match uri.as_literal().unwrap_or_default() {
            "" => ("/", "/"),
            path => (path, route.path_text().unwrap_or("/")),
        };
        let (prefix, to) = (Some(Template::literal(&format!("{origin}{from}"))), Template::literal(to));
        route.rewrite_redirects.push(RedirectRewrite { prefix, regex: None, to });
    }

    /// Splits a URL into its origin and its URI.
    ///
    /// The URI starts at the first slash after the host, or at a variable whose value starts with one.
    pub fn split(&self, url: &Template) -> (Template, Template) {
        let (mut origin, mut before) = (Vec::new(), String::new());
        let mut rest = url.pieces();
        while let [piece, after @ ..] = rest {
            let authority = before.split_once("://").map_or(before.as_str(), |(_, authority)| authority);
            match piece {
                Piece::Text(text) => {
                    let start = text.find("://").filter(|at| authority == before && !text[..*at].contains('/'));
                    let start = start.map_or(0, |at| at + 3);
                    if let Some(at) = text[start..].find('/') {
                        let (host, path) = text.split_at(start + at);
                        origin.push(Piece::Text(host.into()));
                        let uri = [Piece::Text(path.into())].into_iter().chain(after.iter().cloned());
                        return (origin.into_iter().collect(), uri.collect());
                    }
                    before.push_str(text);
                }
                Piece::Variable(Variable::RequestUri | Variable::Path) => break,
                Piece::Variable(_) => {
                    let follows_name = authority.ends_with(|last: char| last.is_ascii_alphanumeric() || last == ']');
                    let ends_host = !matches!(after.first(), Some(Piece::Text(_)));
                    if follows_name && ends_host && (self.has_path_group || authority.contains(':')) {
                        break;
                    }
                    before.push('x');
                }
            }
            origin.push(piece.clone());
            rest = after;
            // No host is this long, so the URL will be refused, and the rest need not be looked at.
            if before.len() > 1024 {
                break;
            }
        }
        (origin.into_iter().collect(), rest.iter().cloned().collect())
    }
}

/// Native gRPC goes by HTTP/2 on every route, so only TLS or none is left to say.
fn as_http(origin: &str) -> Option<String> {
    match origin.split_once("://").unwrap_or(("grpc", origin)) {
        ("grpc", address) => Some(format!("http://{address}")),
        ("grpcs", address) => Some(format!("https://{address}")),
        _ => None,
    }
}

/// The group's name takes the place of the upstream's own: in `Host` and in `$proxy_host`.
fn send_to_group(route: &mut Route, name: &str, members: Vec<Member>) {
    let cookies = route.rewrite_cookies.iter_mut().flat_map(|it| it.paths.iter_mut().chain(&mut it.domains));
    let rules =
        route.rewrite_redirects.iter_mut().chain(cookies).flat_map(|rule| rule.prefix.iter_mut().chain([&mut rule.to]));
    for value in route.set_headers.values_mut().chain(rules) {
        *value = value.substitute(|variable| (*variable == Variable::UpstreamHost).then_some(name));
    }
    if !route.preserve_host && route.set_headers.keys().all(|name| name.header != header::HOST) {
        route.set_headers.insert(header::HOST.into(), Template::literal(name));
    }
    match <[Member; 1]>::try_from(members) {
        Ok([only]) => route.upstream = Some(only.url),
        Err(several) => route.upstreams = several,
    }
}
