//! Taking a request through a route's guards. Only this file can make the `Admitted` that a route's handler needs.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;

use super::action::Action;
use super::compiled::{Auth, Guard};
use super::limit::{Limit, Quota};
use super::reply::redirect;
use super::reply_header::AddedHeader;
use super::request::Request;
use super::routing::{Next, Routed, Routing, Visit};
use super::trail::{AuthAnswer, Purpose};
use super::value_template::header_value;
use crate::config::{Refusal, Status};
use crate::failure::Cause;
use crate::message::{Name, Reply, name};

/// A request that has passed all the guards of its route.
pub struct Admitted<'t>(Visit<'t>);

/// The part of guarding that waits, or shares state with other requests.
#[expect(async_fn_in_trait, reason = "a request stays on its worker's thread")]
pub trait Gate<'t> {
    /// Counts the request against a limit, and waits for its turn.
    async fn count(&mut self, quota: Quota<'t>) -> Result<(), OverLimit>;

    /// Puts the question to the auth service.
    async fn ask(&mut self, auth: &'t Auth, question: &mut Subrequest<'t>) -> AuthAnswer;
}

/// The request to an auth service, on its own way through the routes.
pub struct Subrequest<'t> {
    pub routing: Routing<'t>,
    pub next: Result<Next, Cause>,
}

impl<'t> Subrequest<'t> {
    /// What its next route does with it, and the limits of that route that have yet to count the request. No other guard
    /// applies, since the client never sees the route.
    pub fn route(&mut self, request: Request<'_>) -> Result<(Action<'t>, Vec<Quota<'t>>), Cause> {
        let routing = &mut self.routing;
        let visit = match routing.route(request, self.next?)? {
            Routed::Answered(response) => return Ok((Action::Respond(response), Vec::new())),
            Routed::Reached(visit) => visit,
        };
        // A `uri` that misses its route would otherwise ask the guarded application, whose 200 is no sign-in. In nginx the
        // route that answers often inherits the guard.
        if !visit.route.is_internal && visit.route.auth().is_some_and(|auth| auth.spec.refusal != Refusal::Own) {
            return Err(Cause::NoRoute);
        }
        let mut quotas = Vec::new();
        for guard in &visit.route.guards {
            if let Guard::Limit(limit) = guard {
                quotas.extend(routing.uncounted(limit, request)?);
            }
        }
        Ok((routing.handle(Admitted(visit), request)?, quotas))
    }
}

/// Lets everybody in, for those who only want to know where a request would go.
pub struct OpenGate;

impl<'t> Gate<'t> for OpenGate {
    async fn count(&mut self, _: Quota<'t>) -> Result<(), OverLimit> {
        Ok(())
    }

    async fn ask(&mut self, _: &'t Auth, _: &mut Subrequest<'t>) -> AuthAnswer {
        AuthAnswer::default()
    }
}

pub struct OverLimit {
    pub cause: Cause,
    /// The route's choice, if it is not the cause's own.
    pub status: Option<Status>,
    /// Only if the limit knows when there will be room.
    pub retry_after: Option<Duration>,
}

/// Which guard has stopped a request.
pub enum Stopped<'t> {
    Denied(Cause),
    OverLimit(OverLimit),
    NotSignedIn(&'t Auth, Cause),
}

impl<'t> Visit<'t> {
    /// Passes a route that has no guards, as most have, without the cost of a future.
    #[inline]
    pub fn unguarded(self) -> Result<Admitted<'t>, Self> {
        if self.route.guards.is_empty() { Ok(Admitted(self)) } else { Err(self) }
    }
}

impl<'t> Routing<'t> {
    pub async fn guard(
        &mut self,
        visit: Visit<'t>,
        request: Request<'_>,
        gate: &mut impl Gate<'t>,
    ) -> Result<Admitted<'t>, Stopped<'t>> {
        self.owed = &visit.route.guards;
        self.pass_owed(request, gate).await.map(|()| Admitted(visit))
    }

    /// Takes the request through those of its route's guards that it has not met.
    pub async fn pass_owed(&mut self, request: Request<'_>, gate: &mut impl Gate<'t>) -> Result<(), Stopped<'t>> {
        let config = &*self.table.config;
        // Whoever a guard turns away owes nothing more: a fallback for that refusal is meant for strangers.
        let mut guards = std::mem::take(&mut self.owed);
        while let [guard, rest @ ..] = guards {
            match guard {
                Guard::Access(rules) => {
                    rules.check_rules(request, config).map_err(Stopped::Denied)?;
                }
                Guard::Limit(limit) => {
                    // A limit says nothing of who the client is, so the sign-in is still owed if it refuses.
                    self.owed = &rest[rest.iter().take_while(|guard| matches!(guard, Guard::Limit(_))).count()..];
                    if let Some(quota) = self.uncounted(limit, request).map_err(Stopped::Denied)? {
                        gate.count(quota).await.inspect_err(|over| self.uncount(over)).map_err(Stopped::OverLimit)?;
                    }
                    self.owed = &[];
                }
                Guard::SignIn(auth) => {
                    let mut question = self.question(auth, request);
                    let answer = gate.ask(auth, &mut question).await;
                    self.take_values(auth, question.routing, request).map_err(Stopped::Denied)?;
                    self.take_answer(auth, answer).map_err(|cause| Stopped::NotSignedIn(auth, cause))?;
                }
            }
            guards = rest;
        }
        Ok(())
    }

    /// One that is refused has no place in the zone, and a fallback there must ask for one too. nginx's error pages do
    /// not, since they mostly inherit the very limit that they explain.
    fn uncount(&mut self, over: &OverLimit) {
        let status = over.status.map_or(over.cause.status(), |status| status.0);
        if !self.fallback(status).is_some_and(|fallback| fallback.as_in_nginx) {
            self.counted.pop();
        }
    }

    /// The request's count within a limit, unless that zone has counted it already.
    fn uncounted(&mut self, limit: &'t Limit, request: Request<'_>) -> Result<Option<Quota<'t>>, Cause> {
        if self.counted.contains(&limit.zone) {
            return Ok(None);
        }
        let quota = self.trail.scope(&self.table.config, request, |scope| Ok(limit.quota(scope)))?;
        self.counted.extend(quota.map(|_| limit.zone));
        Ok(quota)
    }

    /// What the route's handler does with the request.
    #[inline]
    pub fn handle(&mut self, Admitted(visit): Admitted<'t>, request: Request<'_>) -> Result<Action<'t>, Cause> {
        match visit.next {
            Some(next) => Ok(Action::GoOn(next)),
            None => self.trail.scope(&self.table.config, request, |scope| Action::new(scope, &visit)),
        }
    }

    /// What would become of a request from `routed` on, given a gate that never waits.
    pub fn dry_run(
        &mut self,
        mut routed: Routed<'t>,
        request: Request<'_>,
        gate: &mut impl Gate<'t>,
    ) -> Result<Action<'t>, Cause> {
        loop {
            let admitted = match routed {
                Routed::Answered(response) => return Ok(Action::Respond(response)),
                Routed::Reached(visit) => self.guard(visit, request, gate).now_or_never(),
            };
            let admitted = admitted.ok_or(Cause::QueueTimeout)?.map_err(|stopped| match stopped {
                Stopped::Denied(cause) | Stopped::NotSignedIn(_, cause) => cause,
                Stopped::OverLimit(over) => over.cause,
            })?;
            match self.handle(admitted, request)? {
                Action::GoOn(next) => routed = self.route(request, next)?,
                action => return Ok(action),
            }
        }
    }

    /// The same from the start, if limits and auth services let the request in.
    pub fn decide(&mut self, request: Request<'_>) -> Result<Action<'t>, Cause> {
        let routed = self.route(request, Next::Start)?;
        self.dry_run(routed, request, &mut OpenGate)
    }

    fn question(&self, auth: &'t Auth, request: Request<'_>) -> Box<Subrequest<'t>> {
        let mut routing = self.clone();
        // The service may need a header that it then replaces, such as `Authorization`.
        routing.trail.auth_headers.clear();
        (routing.hops, routing.trail.auth) = (0, None);
        let next = routing.send_on(request, &auth.service, Purpose::Authorize);
        Box::new(Subrequest { routing, next })
    }

    /// As in nginx, `set` sees the request to the service, and that shares its variables with the client's.
    fn take_values(&mut self, auth: &'t Auth, mut asked: Self, request: Request<'_>) -> Result<(), Cause> {
        for (name, template) in &auth.spec.set {
            asked.trail.scope(&self.table.config, request, |scope| scope.assign(name, template))?;
        }
        (self.trail.values, self.counted) = (asked.trail.values, asked.counted);
        Ok(())
    }

    fn take_answer(&mut self, auth: &'t Auth, answer: AuthAnswer) -> Result<(), Cause> {
        let refusal = answer.refusal();
        if refusal.is_none() {
            let names = auth.spec.copy_headers.iter().map(|name| Name::new(name.as_str()));
            self.trail.auth_headers.extend(names.map(|name| (name, header_value(answer.fields.joined(name)))));
        }
        self.trail.auth = Some(answer.into());
        refusal.map_or(Ok(()), Err).inspect(|()| self.pass_cookies(auth))
    }

    fn pass_cookies(&mut self, auth: &Auth) {
        if let Some(answer) = self.trail.auth.as_ref().filter(|_| auth.spec.pass_cookies.0) {
            self.lasting.extend(AddedHeader::copies(&answer.fields, name::SET_COOKIE));
        }
    }

    /// The redirect to `signIn`, after a 401. Only a person can follow it: a script would take the login page for its
    /// answer.
    pub fn sign_in_redirect(&mut self, auth: &Auth, request: Request<'_>) -> Option<Box<Reply<Bytes>>> {
        let link = auth.spec.sign_in.as_ref().filter(|_| request.is_navigation())?;
        let config = &self.table.config;
        let response = self.trail.scope(config, request, |scope| redirect(StatusCode::FOUND, scope.link(link))).ok()?;
        self.pass_cookies(auth);
        Some(response)
    }
}
