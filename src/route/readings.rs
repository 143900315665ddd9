//! `denyPaths`, `allowFrom` and the rules of other routes, held against each way in which an upstream may read a path.

use super::compiled::{PlainHttp, Route};
use super::matcher::Kind;
use super::path::escape_reading;
use super::scope::Scope;
use super::script::{End, Script};
use super::table::{Found, Table};
use super::trail::Trail;
use crate::failure::Cause;

/// The routes that a path's other readings lead to.
#[derive(Clone, Copy, PartialEq)]
pub enum Rivals {
    Unchecked,
    Checked,
}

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
    pub(super) fn check_readings<'t>(
        &'t self,
        scope: &Scope<'t, '_>,
        route: &Route,
        rivals: Rivals,
    ) -> Result<(), Cause> {
        for reading in scope.path.other_readings().ok_or(Cause::BadPath)? {
            // An auth service may judge by the path, and would take `/open/..%2Fsecret` for an open one.
            if route.auth().is_some() && reading.split('/').any(|segment| segment == "..") {
                return Err(Cause::BadPath);
            }
            let is_rival = |other: &Found<'_>| other.kind != Kind::BareName && other.route.index != route.index;
            if rivals == Rivals::Unchecked
                && let Some(other) = self.find(scope.request, &reading).filter(is_rival)
            {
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
            rules.check_rules(scope.request, &self.config)?;
        }
        if other.plain_http != PlainHttp::Served && !scope.request.came_over_https() {
            return Err(Cause::HttpsRequired);
        }
        let end = self.end_of_steps(scope, found, reading)?;
        let (ours, theirs) = (self.spec(own), self.spec(other));
        // Steps may set what the auth service is asked.
        let has_other_sign_in =
            other.auth().is_some() && (&theirs.forward_auth, &theirs.steps) != (&ours.forward_auth, &ours.steps);
        // Only the guards of the request's own route will run, so a reading that needs others is refused.
        let has_other_limit = other.zones().any(|zone| own.zones().all(|counted| counted != zone));
        let status = match &end {
            End::Answer(reply) => Some(reply.status),
            End::Reroute | End::Route(_) => None,
            End::RanOut | End::Stay => other.reply_for(&scope.request.head.method).map(|reply| reply.status),
        };
        match (status.map(|status| status.as_u16()), end) {
            _ if other.is_internal => Err(Cause::NoRoute),
            (Some(404), _) => Err(Cause::NoRoute),
            // A route that answers with an error is a refusal too, and so is a step that sends the client to a sign-in.
            (Some(400..), _) | (Some(300..), End::Answer(_)) => Err(Cause::PathDenied),
            _ if has_other_sign_in => Err(Cause::PathDenied),
            // All that is left of a decoded path's readings is `;`, and nginx delivers a `;jsessionid` past these two.
            _ if self.config.decode_paths => Ok(()),
            // The route that the steps lead to may have guards of its own.
            (_, End::Reroute | End::Route(_)) => Err(Cause::PathDenied),
            _ if has_other_limit => Err(Cause::PathDenied),
            _ => Ok(()),
        }
    }

    /// How a route's steps would end, if the request had this reading for its path.
    fn end_of_steps<'t>(&'t self, scope: &Scope<'t, '_>, found: &Found<'t>, reading: &str) -> Result<End, Cause> {
        if found.route.steps.is_empty() {
            return Ok(End::RanOut);
        }
        let target = format!("{}{}", escape_reading(reading), scope.query_with_mark());
        let mut trail = Trail { target: Some(target.parse().map_err(|_| Cause::BadPath)?), ..scope.trail.clone() };
        trail.scope(&self.config, scope.request, |scope| {
            found.route.receive(scope, &found.segments);
            Ok(())
        })?;
        let end = Script { config: &self.config, request: scope.request, trail: &mut trail }.run(&found.route.steps)?;
        Ok(if matches!(end, End::RanOut) && trail.has_left_prefix { End::Reroute } else { end })
    }
}
