//! From a request to what should be done with it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};

use super::compiled::{Handler, MethodRule, PlainHttp, Proxy, Route};
use super::limit::Quota;
use super::matcher::Kind;
use super::path::{Path, escape};
use super::reply::AddedHeader;
use super::request::Request;
use super::rewrite::{MatchedPrefix, Rewrite, Target};
use super::scope::{Key, Scope};
use super::table::{Found, Table};
use super::trie::Segments;
use crate::failure::Cause;

pub struct Decision<'t> {
    pub route: Option<&'t Route>,
    pub action: Action<'t>,
    /// For the reply, whoever gives it.
    pub headers: Vec<AddedHeader>,
    /// What the request must get past first, if its route has limits.
    pub quota: Option<Box<Quota<'t>>>,
}

pub enum Action<'t> {
    Forward(Forward<'t>),
    Respond(Box<Response<Bytes>>),
    Refuse(Cause),
}

/// How a request must change on its way to its route's upstream.
pub struct Forward<'t> {
    pub route: &'t Route,
    pub proxy: &'t Proxy,
    /// The upstream's host, if it depends on the path.
    pub host: Option<String>,
    /// The path and query, if they are not the client's.
    pub target: Option<Target<'t>>,
    /// Headers to set or, without a value, to remove.
    pub headers: Vec<(&'t HeaderName, Option<Cow<'t, HeaderValue>>)>,
}

impl Forward<'_> {
    /// The path and query that the upstream gets.
    #[inline]
    pub fn target<'a>(&'a self, request: Request<'a>) -> &'a str {
        self.target.as_ref().map_or_else(|| request.target(), |target| target.path_and_query.as_str())
    }
}

impl Decision<'_> {
    pub fn refuse(cause: Cause) -> Self {
        Self { route: None, action: Action::Refuse(cause), headers: Vec::new(), quota: None }
    }
}

impl Action<'_> {
    /// Sends the client to the same URL over https. 308 keeps the method and body of a webhook.
    pub fn redirect_to_https(request: Request<'_>, port: u16) -> Self {
        let port = if port == 443 { String::new() } else { format!(":{port}") };
        match request.host() {
            host if host.is_empty() => Self::Refuse(Cause::BadHost),
            host => Self::redirect(StatusCode::PERMANENT_REDIRECT, format!("https://{host}{port}{}", request.target())),
        }
    }

    fn redirect(status: StatusCode, location: String) -> Self {
        let response = Response::builder().status(status).header(header::LOCATION, location).body(Bytes::new());
        response.map_or(Self::Refuse(Cause::BadPath), |response| Self::Respond(response.into()))
    }
}

impl Table {
    #[inline]
    pub fn decide(&self, request: Request<'_>) -> Decision<'_> {
        let Some(path) = Path::parse(request.head.uri.path()) else { return Decision::refuse(Cause::BadPath) };
        match self.find(request, path.normal()).filter(|found| !found.route.is_internal) {
            Some(found) => self.decide_on(request, &path, &found),
            None => Decision::refuse(Cause::NoRoute),
        }
    }

    /// What `route` does with a request that an error has handed to it.
    pub fn decide_fallback<'t>(&'t self, request: Request<'_>, route: &'t Route) -> Decision<'t> {
        let Some(path) = Path::parse(request.head.uri.path()) else { return Decision::refuse(Cause::BadPath) };
        self.decide_on(request, &path, &Found { route, kind: Kind::Text, length: 0, segments: Segments::new() })
    }

    #[inline]
    fn decide_on<'t>(&'t self, request: Request<'_>, path: &Path<'_>, found: &Found<'t>) -> Decision<'t> {
        let route = found.route;
        let upstream = route.proxy().map(|proxy| &proxy.url);
        let mut scope = Scope { config: &self.config, upstream, request, path, captures: Default::default() };
        for (segment, name) in found.segments.iter().zip(route.matcher.segment_names()) {
            scope.captures.push((Key::Named(name), segment.clone()));
        }
        if let Some(regex) = route.matcher.regex().filter(|regex| regex.0.captures_len() > 1) {
            scope.capture(regex);
        }
        let rule = route.rule_for(&request.head.method);
        let action = self.action(&mut scope, found, rule).unwrap_or_else(Action::Refuse);
        let own_headers = rule.map(|rule| &rule.reply_headers).filter(|headers| !headers.is_empty());
        let mut headers = Vec::new();
        for header in own_headers.unwrap_or(&route.reply_headers) {
            header.render(&scope, &mut headers);
        }
        let limits = route.limits.as_ref().filter(|_| !matches!(action, Action::Refuse(_)));
        Decision { route: Some(route), action, headers, quota: limits.map(|limits| limits.quota(&scope)) }
    }

    #[inline]
    fn action<'t>(
        &self,
        scope: &mut Scope<'t, '_>,
        found: &Found<'t>,
        rule: Option<&MethodRule>,
    ) -> Result<Action<'t>, Cause> {
        let (route, request) = (found.route, scope.request);
        match route.plain_http {
            PlainHttp::Redirected { port } if !request.came_over_https() => {
                return Ok(Action::redirect_to_https(request, port));
            }
            PlainHttp::Refused if !request.came_over_https() => return Err(Cause::HttpsRequired),
            _ => {}
        }
        if found.kind == Kind::BareName {
            let path = escape(scope.path.normal());
            let query = request.head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            return Ok(Action::redirect(StatusCode::MOVED_PERMANENTLY, format!("{path}/{query}")));
        }
        if let Some(reply) = rule.and_then(|rule| rule.reply.as_ref()) {
            return Ok(Action::Respond(reply.render(scope).into()));
        }
        self.check_access(request, route, scope.path)?;
        match &route.handler {
            Handler::Respond(reply) => Ok(Action::Respond(reply.render(scope).into())),
            Handler::Proxy(proxy) => forward(scope, found, proxy).map(Action::Forward),
        }
    }

    /// Checks the route's rules against the path, and then every other reading of the path against the route's rules
    /// and those of the route that the reading would take.
    #[inline]
    fn check_access(&self, request: Request<'_>, route: &Route, path: &Path<'_>) -> Result<(), Cause> {
        let check = |route: &Route, path: &str| match &route.guard {
            Some(guard) => guard.check(path, request.client(&self.config.trusted_proxies)),
            None => Ok(()),
        };
        check(route, path.normal())?;
        for reading in path.other_readings().ok_or(Cause::BadPath)? {
            check(route, &reading)?;
            let found = self.find(request, &reading).filter(|found| found.kind != Kind::BareName);
            let Some(other) = found.map(|found| found.route).filter(|other| other.index != route.index) else {
                continue;
            };
            check(other, &reading)?;
            // A route that answers with an error is a refusal too: nginx users write `return 403`.
            match other.reply_for(&request.head.method).map_or(200, |reply| reply.status.as_u16()) {
                _ if other.is_internal => return Err(Cause::NoRoute),
                404 => return Err(Cause::NoRoute),
                400.. => return Err(Cause::PathDenied),
                _ => {}
            }
        }
        Ok(())
    }
}

#[inline]
fn forward<'t>(scope: &mut Scope<'t, '_>, found: &Found<'t>, proxy: &'t Proxy) -> Result<Forward<'t>, Cause> {
    let (route, url) = (found.route, &proxy.url);
    let prefix = MatchedPrefix { length: found.length, written: route.matcher.written() };
    // Native gRPC comes to the root and goes to the root.
    let (rewrite, base) =
        if found.kind == Kind::GrpcPackage { (&Rewrite::Keep, "") } else { (&proxy.rewrite, url.base.as_str()) };
    let target = rewrite.apply(scope, base, prefix)?;
    let host = if url.host.as_literal().is_some() { None } else { Some(scope.host_name(&url.host)?) };
    let headers = proxy.set_headers.iter().map(|(name, value)| (name, value.render(scope))).collect();
    Ok(Forward { route, proxy, host, target, headers })
}
