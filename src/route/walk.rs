//! The way of a request that has a trail: through steps, from route to route, and to the route that replaces an error.

use super::compiled::{Fallback, Route};
use super::context::Destination;
use super::decide::{Action, Decision};
use super::reply_header::ReplyHeader;
use super::request::Request;
use super::rewrite::internal_target;
use super::scope::Scope;
use super::script::{End, Script};
use super::table::{Found, Table};
use super::trail::{Purpose, Trail, current_path};
use crate::failure::Cause;

type Outcome<'t> = Result<Decision<'t>, Cause>;

impl Table {
    /// Runs the steps that come before routing, and then routes.
    pub(super) fn enter<'t>(&'t self, request: Request<'_>, mut trail: Box<Trail<'t>>) -> Outcome<'t> {
        for steps in self.steps_before_routing(request) {
            match (Script { config: &self.config, request, trail: &mut trail }).run(steps)? {
                End::Answer(response) => {
                    let path = current_path(request, trail.target.as_ref())?;
                    let scope = Scope::new(&self.config, request, &path, Some(&trail));
                    let headers = ReplyHeader::render_all(trail.reply_headers.into_iter().flatten(), &scope);
                    let action = Action::Respond(response);
                    return Ok(Decision { route: None, action, headers, quota: None, trail: Some(trail) });
                }
                End::Route(index) => return self.visit(request, Found::by_name(&self.routes()[index]), trail),
                End::RanOut | End::Reroute | End::Stay => {}
            }
        }
        self.look_up(request, trail)
    }

    fn look_up<'t>(&'t self, request: Request<'_>, trail: Box<Trail<'t>>) -> Outcome<'t> {
        let found = self.find(request, current_path(request, trail.target.as_ref())?.normal());
        let is_reachable = |found: &Found<'_>| !found.route.is_internal || trail.target.is_some();
        let found = found.filter(is_reachable).ok_or(Cause::NoRoute)?;
        self.visit(request, found, trail)
    }

    /// Takes a request through one route, and on to wherever the route's steps send it.
    pub(super) fn visit<'t>(
        &'t self,
        request: Request<'_>,
        found: Found<'t>,
        mut trail: Box<Trail<'t>>,
    ) -> Outcome<'t> {
        // The access rules judge the path that has led here, whatever the steps make of it.
        let target = trail.target.clone();
        let (path, route) = (current_path(request, target.as_ref())?, found.route);
        let mut scope = Scope::new(&self.config, request, &path, None);
        scope.capture_match(&route.matcher, &found.segments);
        trail.keep(scope.copy_captures());
        (trail.reply_headers, trail.has_left_prefix) = (None, false);
        if trail.purpose != Purpose::Authorize {
            trail.auth_only_headers.extend(route.auth.iter().flat_map(|auth| &auth.spec.copy_headers));
            let scope = Scope::new(&self.config, request, &path, Some(&trail));
            let early = self.early_answer(&scope, &found).or_else(|| self.check_lists(&scope, route).err().map(Err));
            if let Some(action) = early {
                return self.conclude(request, route, trail, |_| action);
            }
        }
        let end = Script { config: &self.config, request, trail: &mut trail }.run(&route.steps);
        let end = match end {
            Ok(End::RanOut) if trail.has_left_prefix => trail.hop().map(|()| End::Reroute),
            Ok(end @ (End::Reroute | End::Route(_))) => trail.hop().map(|()| end),
            end => end,
        };
        match end {
            Err(cause) => self.conclude(request, route, trail, |_| Err(cause)),
            Ok(End::Answer(response)) => self.conclude(request, route, trail, |_| Ok(Action::Respond(response))),
            Ok(End::Reroute) => self.look_up(request, trail),
            Ok(End::Route(index)) => self.visit(request, Found::by_name(&self.routes()[index]), trail),
            Ok(End::RanOut | End::Stay) if trail.purpose == Purpose::Authorize => {
                self.conclude(request, route, trail, |scope| self.serve(scope, &found))
            }
            Ok(End::RanOut | End::Stay) => {
                let checked = self.check_access(&Scope::new(&self.config, request, &path, Some(&trail)), route);
                self.conclude(request, route, trail, |scope| match &route.auth {
                    Some(auth) => checked.map(|()| auth.ask(found)),
                    None => checked.and_then(|()| self.serve(scope, &found)),
                })
            }
        }
    }

    /// The decision for a request that ends on `route`.
    pub(super) fn conclude<'t>(
        &'t self,
        request: Request<'_>,
        route: &'t Route,
        mut trail: Box<Trail<'t>>,
        action: impl FnOnce(&mut Scope<'t, '_>) -> Result<Action<'t>, Cause>,
    ) -> Outcome<'t> {
        let decision = {
            let path = current_path(request, trail.target.as_ref())?;
            let mut scope = Scope::new(&self.config, request, &path, Some(&trail));
            scope.upstream = route.proxy().map(|proxy| &proxy.url);
            scope.spelling = route.spelling;
            let action = action(&mut scope);
            Decision::new(route, action, &scope)
        };
        trail.is_counted |= decision.quota.is_some();
        Ok(Decision { trail: Some(trail), ..decision })
    }

    /// What happens to a request that is sent on from where `trail` ends.
    pub fn decide_next<'t>(
        &'t self,
        request: Request<'_>,
        to: &Destination,
        trail: Option<&Trail<'t>>,
    ) -> Decision<'t> {
        self.send_on(request, to, trail.cloned().unwrap_or_default()).unwrap_or_else(Decision::refuse)
    }

    /// What happens to a request that an error hands on.
    pub fn decide_fallback<'t>(
        &'t self,
        request: Request<'_>,
        fallback: &Fallback,
        trail: Option<&Trail<'t>>,
    ) -> Decision<'t> {
        let mut trail = trail.cloned().unwrap_or_default();
        trail.purpose = Purpose::ReplaceError;
        self.send_on(request, &fallback.to, trail).unwrap_or_else(Decision::refuse)
    }

    /// Sends a request on to a named route, or through routing again with a new target.
    pub(super) fn send_on<'t>(&'t self, request: Request<'_>, to: &Destination, mut trail: Trail<'t>) -> Outcome<'t> {
        trail.hop()?;
        match to {
            Destination::Route(index) => self.visit(request, Found::by_name(&self.routes()[*index]), trail.into()),
            Destination::Uri(uri) => {
                let path = current_path(request, trail.target.as_ref())?;
                let target = internal_target(&Scope::new(&self.config, request, &path, Some(&trail)), uri)?;
                (trail.target, trail.reply_headers) = (Some(target), None);
                self.enter(request, trail.into())
            }
        }
    }
}
