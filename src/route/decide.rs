//! From a request to what should be done with it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};

use super::compiled::{Auth, Fallback, Handler, PlainHttp, Proxy, Route};
use super::extras::Extras;
use super::folder::Lookup;
use super::limit::Quota;
use super::matcher::Kind;
use super::path::{Path, escape};
use super::reply::redirect;
use super::reply_header::{AddedHeader, ReplyHeader};
use super::request::{Request, X_FORWARDED_FOR, X_REAL_IP};
use super::rewrite::{MatchedPrefix, Rewrite, Target};
use super::scope::Scope;
use super::table::{Found, Table};
use super::trail::{Purpose, Trail};
use super::value_template::header_value;
use super::variables::joined;
use crate::failure::Cause;

pub struct Decision<'t> {
    pub route: Option<&'t Route>,
    pub action: Action<'t>,
    /// Changes to the headers of the reply, whether that comes from the upstream or from the router.
    pub headers: Vec<AddedHeader>,
    /// What the request must get past first, if its route has limits.
    pub quota: Option<Box<Quota<'t>>>,
    pub trail: Option<Box<Trail<'t>>>,
}

pub enum Action<'t> {
    Forward(Forward<'t>),
    Respond(Box<Response<Bytes>>),
    Refuse(Cause),
    /// The route's auth service must be asked first.
    Ask(Box<Question<'t>>),
    Files(Box<Lookup<'t>>),
}

/// A request that has passed its route's other rules, and waits for the auth service's answer.
#[derive(Clone)]
pub struct Question<'t> {
    pub auth: &'t Auth,
    pub(super) found: Found<'t>,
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
    pub extras: Option<Box<Extras<'t>>>,
}

impl Forward<'_> {
    /// The path and query that the upstream gets.
    #[inline]
    pub fn target<'a>(&'a self, request: Request<'a>) -> &'a str {
        self.target.as_ref().map_or_else(|| request.target(), |target| target.path_and_query.as_str())
    }
}

impl<'t> Decision<'t> {
    pub fn refuse(cause: Cause) -> Self {
        Self { route: None, action: Action::Refuse(cause), headers: Vec::new(), quota: None, trail: None }
    }

    /// Adds the route's reply headers and limits to what is done with the request.
    #[inline]
    pub(super) fn new(route: &'t Route, action: Result<Action<'t>, Cause>, scope: &Scope<'t, '_>) -> Self {
        let of_method = route.rule_for(&scope.request.head.method).map(|rule| rule.reply_headers.as_slice());
        let special = scope.trail.and_then(|trail| trail.reply_headers).or(of_method.filter(|it| !it.is_empty()));
        let headers = route.replaced_headers.iter().chain(special.unwrap_or(&route.reply_headers));
        let is_due = || action.is_ok() && scope.trail.is_none_or(|trail| !trail.is_counted);
        let quota = route.limits.as_ref().filter(|_| is_due()).map(|limits| limits.quota(scope));
        let (action, headers) = (action.unwrap_or_else(Action::Refuse), ReplyHeader::render_all(headers, scope));
        Self { route: Some(route), action, headers, quota, trail: None }
    }

    /// What answers in place of an error with this status. A request is handed on for one error only.
    pub fn fallback(&self, status: StatusCode) -> Option<&'t Fallback> {
        self.route.filter(|_| self.trail.as_ref().is_none_or(|trail| trail.purpose == Purpose::Serve))?.fallback(status)
    }

    /// Whether the route has an auth service that has not let the request in.
    pub fn lacks_admission(&self) -> bool {
        let answer = self.trail.as_ref().and_then(|trail| trail.auth.as_ref());
        self.route.is_some_and(|route| route.auth.is_some()) && answer.is_none_or(|answer| answer.refusal().is_some())
    }

    /// Replaces this decision by the next one about the same request, but keeps the headers that outlast a route.
    pub fn hand_over(&mut self, mut next: Self) {
        AddedHeader::hand_over(&mut self.headers, std::mem::take(&mut next.headers));
        *self = Self { headers: std::mem::take(&mut self.headers), ..next };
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

    /// Takes the answer out of a `Respond`.
    pub fn take_response(&mut self) -> Response<Bytes> {
        if let Self::Respond(response) = self { std::mem::take(&mut **response) } else { Response::default() }
    }

    fn redirect(status: StatusCode, location: String) -> Self {
        redirect(status, location.into()).map_or_else(Self::Refuse, Self::Respond)
    }
}

impl Table {
    #[inline]
    pub fn decide(&self, request: Request<'_>) -> Decision<'_> {
        let Some(path) = Path::parse(request.head.uri.path()) else { return Decision::refuse(Cause::BadPath) };
        if self.has_steps_before_routing && !self.is_built_in_probe(request, &path) {
            return self.enter(request, Box::default()).unwrap_or_else(Decision::refuse);
        }
        let Some(found) = self.find(request, path.normal()).filter(|found| !found.route.is_internal) else {
            return Decision::refuse(Cause::NoRoute);
        };
        let route = found.route;
        if route.needs_trail {
            return self.visit(request, found, Box::default()).unwrap_or_else(Decision::refuse);
        }
        let mut scope = Scope::new(&self.config, request, &path, None);
        scope.upstream = route.proxy().map(|proxy| &proxy.url);
        scope.spelling = route.spelling;
        scope.capture_match(&route.matcher, &found.segments);
        let action = match self.early_answer(&scope, &found) {
            Some(answer) => answer,
            None => self.check_access(&scope, route).and_then(|()| self.serve(&mut scope, &found)),
        };
        Decision::new(route, action, &scope)
    }

    /// The built-in probes skip all steps. Otherwise a step that shows a maintenance page would fail them, and
    /// Kubernetes would restart the pod.
    fn is_built_in_probe(&self, request: Request<'_>, path: &Path<'_>) -> bool {
        matches!(path.normal(), "/healthz" | "/readyz")
            && self.find(request, path.normal()).is_some_and(|found| found.route.index >= self.config.routes.len())
    }

    /// The answers that come before the access rules.
    #[inline]
    pub(super) fn early_answer<'t>(
        &self,
        scope: &Scope<'t, '_>,
        found: &Found<'t>,
    ) -> Option<Result<Action<'t>, Cause>> {
        let (route, request) = (found.route, scope.request);
        match route.plain_http {
            PlainHttp::Redirected { port } if !request.came_over_https() => {
                return Some(Ok(Action::redirect_to_https(request, port)));
            }
            PlainHttp::Refused if !request.came_over_https() => return Some(Err(Cause::HttpsRequired)),
            _ => {}
        }
        if found.kind == Kind::BareName {
            let path = escape(scope.path.normal());
            let query = scope.query_with_mark();
            return Some(Ok(Action::redirect(StatusCode::MOVED_PERMANENTLY, format!("{path}/{query}"))));
        }
        let reply = route.rule_for(&request.head.method)?.reply.as_ref()?;
        Some(Ok(Action::Respond(reply.render(scope).into())))
    }

    /// What the route does with a request that it has let in.
    #[inline]
    pub(super) fn serve<'t>(&self, scope: &mut Scope<'t, '_>, found: &Found<'t>) -> Result<Action<'t>, Cause> {
        let prefix = MatchedPrefix { length: found.length, written: found.route.matcher.written() };
        match &found.route.handler {
            Handler::Respond(reply) => Ok(Action::Respond(reply.render(scope).into())),
            Handler::Proxy(proxy) => forward(scope, found, proxy, prefix).map(Action::Forward),
            Handler::Files(folder) => Ok(Action::Files(folder.lookup(scope, prefix)?.into())),
        }
    }
}

#[inline]
fn forward<'t>(
    scope: &mut Scope<'t, '_>,
    found: &Found<'t>,
    proxy: &'t Proxy,
    prefix: MatchedPrefix<'t>,
) -> Result<Forward<'t>, Cause> {
    let (route, url) = (found.route, &proxy.url);
    // A native gRPC call has no prefix to strip, and the upstream expects it at its root, so its path is kept.
    let (rewrite, base) =
        if found.kind == Kind::GrpcPackage { (&Rewrite::Keep, "") } else { (&proxy.rewrite, url.base.as_str()) };
    let target = rewrite.apply(scope, base, prefix)?;
    let host = if url.host.as_literal().is_some() { None } else { Some(scope.host_name(&url.host)?) };
    let mut headers = scope.trail.map(headers_from_auth).unwrap_or_default();
    // An auth service may judge by the client's address, so nothing that the client wrote may stand in for that.
    if proxy.forwarded_headers && scope.trail.is_some_and(|trail| trail.purpose == Purpose::Authorize) {
        let client = header_value(scope.client().to_string().into()).map(Cow::Owned);
        headers.extend([(&X_FORWARDED_FOR, client.clone()), (&X_REAL_IP, client)]);
    }
    headers.extend(proxy.set_headers.iter().map(|(name, value)| (name, value.render(scope))));
    let extras = Extras::new(proxy.extras.as_deref(), scope, headers.iter().map(|(name, _)| *name));
    Ok(Forward { route, proxy, host, target, headers, extras })
}

/// Each of `copyHeaders` gets the value from the service that has let the request in, or else is removed.
fn headers_from_auth<'t>(trail: &Trail<'t>) -> Vec<(&'t HeaderName, Option<Cow<'t, HeaderValue>>)> {
    let answer = trail.auth.as_ref().filter(|answer| answer.refusal().is_none());
    let value = |name| header_value(joined(&answer?.headers, name)).map(Cow::Owned);
    trail.auth_only_headers.iter().map(|name| (&name.header, value(&name.header))).collect()
}
