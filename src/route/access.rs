//! Whether a route lets a request in, however its path is read.

use super::compiled::Route;
use super::matcher::Kind;
use super::path::{Path, escape_reading};
use super::scope::Scope;
use super::script::{End, Script};
use super::table::{Found, Table};
use crate::failure::Cause;

impl Table {
    /// Checks `denyPaths` and `allowFrom` before a route's steps run, so that no step can get round them.
    pub(super) fn check_lists(&self, scope: &Scope<'_, '_>, route: &Route) -> Result<(), Cause> {
        let Some(guard) = route.guard.as_ref().filter(|_| !route.steps.is_empty()) else { return Ok(()) };
        let (client, readings) = (scope.client(), scope.path.other_readings().ok_or(Cause::BadPath)?);
        guard.check_lists(scope.path.normal(), client)?;
        readings.iter().try_for_each(|reading| guard.check_lists(reading, client))
    }

    /// Checks the route's rules against the path, and then every other reading of the path against the route's rules
    /// and those of the route that the reading would take.
    #[inline]
    pub(super) fn check_access<'t>(&'t self, scope: &Scope<'t, '_>, route: &Route) -> Result<(), Cause> {
        check_guard(scope, route, scope.path.normal())?;
        for reading in scope.path.other_readings().ok_or(Cause::BadPath)? {
            check_guard(scope, route, &reading)?;
            // An auth service may judge by the path, and would take `/open/..%2Fsecret` for an open one.
            if route.auth.is_some() && reading.split('/').any(|segment| segment == "..") {
                return Err(Cause::BadPath);
            }
            let found = self.find(scope.request, &reading).filter(|found| found.kind != Kind::BareName);
            if let Some(other) = found.filter(|other| other.route.index != route.index) {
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
        check_guard(scope, other, reading)?;
        let answer = self.answer_of_steps(scope, found, reading)?;
        // A route that answers with an error is a refusal too: nginx users write `return 403`.
        match answer.or(other.reply_for(&scope.request.head.method).map(|reply| reply.status.as_u16())) {
            _ if other.is_internal => Err(Cause::NoRoute),
            Some(404) => Err(Cause::NoRoute),
            Some(400..) => Err(Cause::PathDenied),
            // Only the auth service of the request's own route will be asked, so a reading that needs another is refused.
            _ if other.auth.is_some() && self.spec(other).forward_auth != self.spec(own).forward_auth => {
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
        let (path, mut trail) = (Path::parse(reading).ok_or(Cause::BadPath)?, scope.trail.cloned().unwrap_or_default());
        let mut matched = Scope::new(&self.config, scope.request, &path, None);
        matched.capture_match(&found.route.matcher, &found.segments);
        trail.keep(matched.copy_captures());
        let target = format!("{}?{}", escape_reading(reading), scope.query().unwrap_or_default());
        trail.target = Some(target.parse().map_err(|_| Cause::BadPath)?);
        let end = Script { config: &self.config, request: scope.request, trail: &mut trail }.run(&found.route.steps)?;
        match end {
            End::Answer(response) => Ok(Some(response.status().as_u16())),
            End::Stay => Ok(None),
            End::RanOut if !trail.has_left_prefix => Ok(None),
            // The route that the steps lead to may have guards of its own.
            End::RanOut | End::Reroute | End::Route(_) => Err(Cause::PathDenied),
        }
    }
}

#[inline]
fn check_guard(scope: &Scope<'_, '_>, route: &Route, path: &str) -> Result<(), Cause> {
    route.guard.as_ref().map_or(Ok(()), |guard| guard.check(path, scope.client(), &scope.request.head.method))
}
