//! What a route's handler does with a request that its guards have let in.

use std::borrow::Cow;

use bytes::Bytes;

use super::compiled::{Handler, Proxy, Route};
use super::extras::Extras;
use super::folder::Lookup;
use super::matcher::Kind;
use super::request::Request;
use super::rewrite::{MatchedPrefix, Rewrite, Target};
use super::routing::{Next, Routing, Visit};
use super::scope::Scope;
use super::trail::Purpose;
use crate::failure::Cause;
use crate::message::{Name, Reply, name};

pub enum Action<'t> {
    Forward(Forward<'t>),
    Respond(Box<Reply<Bytes>>),
    Files(Box<Lookup<'t>>),
    /// The route's steps hand the request on.
    GoOn(Next),
}

/// How a request must change on its way to its route's upstream.
pub struct Forward<'t> {
    pub route: &'t Route,
    pub proxy: &'t Proxy,
    /// The upstream's host, if it depends on the path.
    pub host: Option<String>,
    /// The path and query, if they are not the client's.
    pub target: Option<Target<'t>>,
    /// Headers to set or, without a value, to remove. Of two with one name, the later wins.
    pub headers: Vec<(Name<'t>, Option<Cow<'t, [u8]>>)>,
    pub extras: Option<Box<Extras<'t>>>,
    /// Whether the body's declared length has passed a limit that takes the place of this route's.
    pub is_length_accepted: bool,
}

impl<'t> Action<'t> {
    #[inline]
    pub(super) fn new(scope: &mut Scope<'t, '_>, visit: &Visit<'t>) -> Result<Self, Cause> {
        let prefix = MatchedPrefix { length: visit.length, written: visit.route.matcher.written() };
        match &visit.route.handler {
            Handler::Respond(reply) => Ok(Self::Respond(reply.render(scope).into())),
            Handler::Proxy(proxy) => Forward::new(scope, visit, proxy, prefix).map(Self::Forward),
            Handler::Files(folder) => Ok(Self::Files(folder.lookup(scope, prefix)?.into())),
        }
    }
}

impl<'t> Forward<'t> {
    #[inline]
    fn new(
        scope: &mut Scope<'t, '_>,
        visit: &Visit<'t>,
        proxy: &'t Proxy,
        prefix: MatchedPrefix<'t>,
    ) -> Result<Self, Cause> {
        let (route, url) = (visit.route, &proxy.url);
        // A native gRPC call has no prefix to strip, and the upstream expects it at its root, so its path is kept.
        let (rewrite, base) =
            if visit.kind == Kind::GrpcPackage { (Rewrite::NONE, "") } else { (&proxy.rewrite, url.base.as_str()) };
        let target = rewrite.apply(scope, base, prefix)?;
        let host = if url.host.as_literal().is_some() { None } else { Some(scope.host_name(&url.host)?) };

        let mut headers = Vec::new();
        headers.extend(proxy.identity_headers.iter().map(|name| (name.into(), None)));
        headers.extend(scope.trail.auth_headers.iter().map(|(name, value)| (*name, value.clone().map(Cow::Owned))));
        // An auth service may judge by the client's address, so nothing that the client wrote may stand in for that.
        if scope.trail.purpose == Purpose::Authorize && proxy.forwarded_headers {
            let client = Some(Cow::Owned(scope.request.client_text(scope.config).as_bytes().to_vec()));
            headers.extend([(name::X_FORWARDED_FOR, client.clone()), (name::X_REAL_IP, client)]);
        }
        headers.extend(proxy.set_headers.iter().map(|(name, value)| (Name::new(name.as_str()), value.render(scope))));
        let extras = proxy.extras.as_deref().map(|rules| Extras::new(rules, scope));
        Ok(Self { route, proxy, host, target, headers, extras, is_length_accepted: scope.trail.is_length_accepted })
    }

    /// The path and query that the upstream gets.
    #[inline]
    pub fn target<'a>(&'a self, request: Request<'a>) -> &'a str {
        self.target.as_ref().map_or_else(|| request.target(), |target| target.path_and_query.as_str())
    }
}

impl Routing<'_> {
    /// Holds `denyPaths` against a file that was found, by its path from the root. `/docs/` may lead to a denied index.
    pub fn check_file(&self, lookup: &Lookup<'_>, file: &str, request: Request<'_>) -> Result<(), Cause> {
        let Some(rules) = self.route.and_then(|route| route.access.as_ref()) else { return Ok(()) };
        lookup.public_path(file).map_or(Ok(()), |path| rules.check_lists(&path, request.client(&self.table.config)))
    }

    /// The host that a route's upstream has for this request, as far as that is known in front of the guards.
    pub fn upstream_host(&mut self, proxy: &Proxy, request: Request<'_>) -> Option<String> {
        self.trail.scope(&self.table.config, request, |scope| scope.host_name(&proxy.url.host)).ok()
    }
}
