//! What the manual promises for a request, worked out without the router.
//!
//! - The guards of the route on which a request ends always apply. So do those of a route whose step hands it on,
//!   unless that has `stepsSkipGuards`.
//! - A fallback for 401 and 403 is meant for strangers. So is one for the 500 of `refusal: own`, as in nginx.
//! - A fallback for an outage or a limit is for those whom the failing route lets in, unless it is a plain `respond`.
//! - Each zone on the way counts a request, once.

use super::table::{Access, Auth, Handler, Link, Route, Step, Table};
use super::visit::{AuthService, Document, Spelling, Visit};

#[derive(Debug, Default)]
pub struct Promise {
    /// The only route whose content the client may get.
    pub content_of: Option<usize>,
    /// Whether the router is free to stop short of that, and of the zones.
    pub is_optional: bool,
    /// The rate zones that count the request.
    pub counted_in: Vec<&'static str>,
    /// Those of all the routes that it meets, even if it leaves them before their limits.
    pub zones_met: Vec<&'static str>,
}

/// For the clear spelling of the visit's document.
pub fn promise(table: &Table, visit: &Visit) -> Promise {
    let mut walk = Walk {
        table,
        visit,
        method: visit.method,
        document: visit.document,
        stage: Stage::FirstTry,
        promise: Promise::default(),
    };
    let is_hidden = table.routes[visit.document.owner].is_internal && visit.spelling != Spelling::Old;
    let content_of = if is_hidden { None } else { walk.route_by_path() };
    Promise { content_of, ..walk.promise }
}

impl Route {
    pub fn is_in_site_of(&self, visit: &Visit) -> bool {
        self.site.is_none_or(|site| site == visit.site)
    }

    pub fn denies(&self, index: usize, document: Document) -> bool {
        self.denies_private && document.owner == index && document.name == "private"
    }

    pub fn allows_address(&self, visit: &Visit) -> bool {
        visit.is_insider || !self.is_for_insiders
    }

    fn grants_access(&self, visit: &Visit, method: &str) -> bool {
        visit.is_insider || self.access.is_none_or(|access| access == Access::InsidersWrite && method == "GET")
    }

    /// Whether the guards that judge the client let it in, for some method.
    pub fn admits(&self, index: usize, visit: &Visit) -> bool {
        let is_signed_in = self.auth.is_none_or(|auth| auth.refusal(index, visit).is_none());
        self.allows_address(visit) && self.grants_access(visit, "GET") && is_signed_in
    }
}

impl Auth {
    /// The status that `refusal: own` gives.
    fn refusal(self, index: usize, visit: &Visit) -> Option<u16> {
        match visit.auth_service {
            _ if self.is_down => Some(500),
            AuthService::Fails | AuthService::HangsUp => Some(500),
            _ if visit.sessions.contains(&index) => None,
            AuthService::Challenges => Some(401),
            AuthService::Forbids => Some(403),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    FirstTry,
    /// Only a request's first error is caught.
    Fallback,
    /// The same, for a client that the failing route has not let in.
    FallbackToRespond,
}

/// Each of its methods gives the route whose content the request ends with.
struct Walk<'a> {
    table: &'a Table,
    visit: &'a Visit,
    method: &'static str,
    document: Document,
    stage: Stage,
    promise: Promise,
}

impl Walk<'_> {
    fn route_by_path(&mut self) -> Option<usize> {
        let owner = self.document.owner;
        if self.table.routes[owner].is_in_site_of(self.visit) { self.enter(owner) } else { None }
    }

    fn enter(&mut self, index: usize) -> Option<usize> {
        let route = &self.table.routes[index];
        self.promise.zones_met.extend(route.rate_zone);
        if !route.allows_address(self.visit) || route.denies(index, self.document) {
            return self.fail(route, 403, Stage::Fallback);
        }
        let step = route.step.filter(|step| {
            self.visit.takes_detours && (!matches!(step, Step::Rewrite(_)) || self.document.owner == index)
        });
        // The path stays changed, also for the fallback of a guard that refuses the request now.
        if let Some(Step::Rewrite(to)) = step {
            self.document.owner = to;
        }
        if let Some(step) = step.filter(|step| matches!(step, Step::Respond) || route.steps_skip_guards) {
            return self.take(step);
        }
        if !route.grants_access(self.visit, self.method) {
            return self.fail(route, 403, Stage::Fallback);
        }
        let refusal = route.auth.and_then(|auth| Some((auth, auth.refusal(index, self.visit)?)));
        if self.is_over_limit(route) {
            // The limit comes before the sign-in, and the router need not ask on behalf of a request that it has refused.
            self.promise.is_optional |= route.auth.is_some();
            return self.fail(route, 429, if refusal.is_some() { Stage::FallbackToRespond } else { Stage::Fallback });
        }
        match refusal {
            Some((auth, 401)) if auth.has_sign_in && self.visit.is_navigation => None,
            Some((auth, status)) if auth.has_own_refusal => self.fail(route, status, Stage::Fallback),
            Some(_) => None,
            None => match step {
                Some(step) => self.take(step),
                None => self.handle(index, route),
            },
        }
    }

    fn take(&mut self, step: Step) -> Option<usize> {
        match step {
            Step::Respond => None,
            Step::Route(to) => self.enter(to),
            Step::Rewrite(_) => self.route_by_path(),
        }
    }

    fn is_over_limit(&mut self, route: &Route) -> bool {
        let Some(zone) = route.rate_zone else { return false };
        let is_spent = self.visit.spent_zone == Some(zone);
        if self.promise.counted_in.contains(&zone) {
            // A zone that has refused the request may refuse it on its fallback too.
            self.promise.is_optional |= is_spent;
            return false;
        }
        self.promise.counted_in.push(zone);
        is_spent
    }

    fn handle(&mut self, index: usize, route: &Route) -> Option<usize> {
        match route.handler {
            Handler::Respond => Some(index),
            _ if self.stage == Stage::FallbackToRespond => None,
            Handler::Upstream => Some(index),
            Handler::DeadUpstream => {
                // `corsOnError` wants the same status.
                self.promise.is_optional |= route.has_cors;
                self.fail(route, 502, Stage::Fallback)
            }
            Handler::SickUpstream => {
                // A POST that has been sent goes to no second upstream.
                self.promise.is_optional |= self.method == "POST";
                self.fail(route, 503, Stage::Fallback)
            }
            Handler::Files { otherwise } if self.document.name == "missing" => self.follow(otherwise?),
            Handler::Files { .. } => (self.method == "GET").then_some(index),
        }
    }

    fn fail(&mut self, route: &Route, status: u16, next: Stage) -> Option<usize> {
        let (_, link) =
            route.on_error.filter(|(statuses, _)| statuses.contains(&status) && self.stage == Stage::FirstTry)?;
        self.stage = next;
        if !matches!(link, Link::Route(_)) {
            self.method = "GET";
        }
        self.follow(link)
    }

    fn follow(&mut self, link: Link) -> Option<usize> {
        self.document = match link {
            Link::Route(to) => return self.enter(to),
            Link::Page(owner) => Document { owner, name: "page" },
            Link::Below(owner) => Document { owner, name: "missing" },
        };
        self.route_by_path()
    }
}
