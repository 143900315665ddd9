//! `denyPaths`, `allowFrom` and the rules of other routes, held against each way in which an upstream may read a path.

use super::compiled::{PlainHttp, Route};
use super::matcher::Kind;
use super::path::escape_reading;
use super::scope::Scope;
use super::script::{End, Script};
use super::table::{Found, Table};
use super::trail::Trail;
use crate::failure::Cause;

impl Table {
    /// Checks `denyPaths` and `allowFrom`. They come before a route's steps, so that no step can get round them.
    #[inline]
    pub(super) fn check_lists(&self, scope: &Scope<'_, '_>, found: &Found<'_>) -> Result<(), Cause> {
        let Some(rules) = &found.route.access else { return Ok(()) };
        let check = |path: &str| {
            rules.check_lists(path, scope.client())?;
            // Once the prefix `/app` is stripped, `/appmetrics` is the same as `/app/metrics`.
            match path.split_at_checked(found.length).filter(|_| found.kind == Kind::Text) {
                Some((prefix, rest)) if !prefix.ends_with('/') && !rest.starts_with('/') => {
                    rules.check_lists(&format!("{prefix}/{rest}"), scope.client())
                }
                _ => Ok(()),
            }
        };
        // The address comes before a malformed path, or a stranger could provoke an error that a fallback replaces.
        check(scope.path.normal())?;
        scope.path.other_readings().ok_or(Cause::BadPath)?.iter().try_for_each(|reading| check(reading))
    }

    /// Checks every other reading of the path against the route that the reading would take.
    #[inline]
    pub(super) fn check_readings<'t>(&'t self, scope: &Scope<'t, '_>, route: &Route) -> Result<(), Cause> {
        for reading in scope.path.other_readings().ok_or(Cause::BadPath)? {
            // An auth service may judge by the path, and would take `/open/..%2Fsecret` for an open one.
            if route.auth().is_some() && reading.split('/').any(|segment| segment == "..") {
                return Err(Cause::BadPath);
            }
            // A request that was handed here by name has come by way of its path's route, so that is no other route.
            let of_path = self.find(scope.request, scope.path.normal()).map(|found| found.route.index);
            let is_other = |other: &Found<'_>| other.route.index != route.index && Some(other.route.index) != of_path;
            let found = self.find(scope.request, &reading).filter(|found| found.kind != Kind::BareName);
            if let Some(other) = found.filter(is_other) {
                self.check_other(scope, route, &other, &reading)?;
            }
        }
        Ok(())
    }

    fn check_other<'t>(
        &'t self,
        scope: &Scope<'t, '_>,
        own: &Route,
        found: &Found<'t>,
        reading: &str,
    ) -> Result<(), Cause> {
        let other = found.route;
        if let Some(rules) = &other.access {
            rules.check_lists(reading, scope.client())?;
            rules.check_rules(scope.client(), &scope.request.head.method)?;
        }
        if other.plain_http != PlainHttp::Served && !scope.request.came_over_https() {
            return Err(Cause::HttpsRequired);
        }
        let answer = self.answer_of_steps(scope, found, reading)?;
        // A route that answers with an error is a refusal too: nginx users write `return 403`.
        match answer.or(other.reply_for(&scope.request.head.method).map(|reply| reply.status.as_u16())) {
            _ if other.is_internal => Err(Cause::NoRoute),
            Some(404) => Err(Cause::NoRoute),
            Some(400..) => Err(Cause::PathDenied),
            // Only the guards of the request's own route will run, so a reading that needs others is refused.
            _ if other.zones().any(|zone| own.zones().all(|counted| counted != zone)) => Err(Cause::PathDenied),
            _ if other.auth().is_some() && self.spec(other).forward_auth != self.spec(own).forward_auth => {
                Err(Cause::PathDenied)
            }
            _ => Ok(()),
        }
    }

    /// The status with which a route's steps would answer, if the request had this reading for its path.
    fn answer_of_steps<'t>(
        &'t self,
        scope: &Scope<'t, '_>,
        found: &Found<'t>,
        reading: &str,
    ) -> Result<Option<u16>, Cause> {
        if found.route.steps.is_empty() {
            return Ok(None);
        }
        let target = format!("{}{}", escape_reading(reading), scope.query_with_mark());
        let mut trail = Trail { target: Some(target.parse().map_err(|_| Cause::BadPath)?), ..scope.trail.clone() };
        trail.scope(&self.config, scope.request, |scope| {
            found.route.receive(scope, &found.segments);
            Ok(())
        })?;
        let end = Script { config: &self.config, request: scope.request, trail: &mut trail }.run(&found.route.steps)?;
        match end {
            End::Answer(response) => Ok(Some(response.status.as_u16())),
            End::Stay => Ok(None),
            End::RanOut if !trail.has_left_prefix => Ok(None),
            // The route that the steps lead to may have guards of its own.
            End::RanOut | End::Reroute | End::Route(_) => Err(Cause::PathDenied),
        }
    }
}
