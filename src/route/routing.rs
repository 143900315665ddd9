//! One request's way through the table: from where it starts, or is sent on to, to the route that is to serve it.

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{Method, StatusCode};

use super::compiled::{Fallback, Guard, PlainHttp, Route, StepOrder};
use super::context::Destination;
use super::matcher::Kind;
use super::path::{Decoding, Path, escape};
use super::readings::Rivals;
use super::reply::{redirect, redirect_to_https};
use super::reply_header::AddedHeader;
use super::request::Request;
use super::rewrite::internal_target;
use super::scope::Scope;
use super::script::{End, Script};
use super::table::{Found, Table};
use super::trail::{Purpose, Trail};
use super::value::Spelling;
use crate::config;
use crate::failure::Cause;
use crate::message::{Reply, name};

/// How often one request may be routed again.
const MAX_HOPS: u8 = 10;

/// Where a request stands. It allocates nothing for a request that goes straight to a plain route.
#[derive(Clone)]
pub struct Routing<'t> {
    pub(super) table: &'t Table,
    /// The route that has the request now.
    pub route: Option<&'t Route>,
    /// Those of the route's guards that the request has yet to pass. No fallback may serve it until it has.
    pub(super) owed: &'t [Guard],
    /// The zones whose limits have counted it. Counted twice, it could wait for the place that it holds already.
    pub(super) counted: Vec<u64>,
    /// Changes to the reply's headers that hold whichever route gives it.
    pub lasting: Vec<AddedHeader<'t>>,
    pub trail: Trail<'t>,
    pub(super) hops: u8,
}

/// Where routing begins.
#[derive(Clone, Copy)]
pub enum Next {
    /// At the steps that come before the choice of a route.
    Start,
    /// At that choice.
    Lookup,
    /// At the route with this index.
    Route(usize),
}

pub enum Routed<'t> {
    /// By a redirect, by `byMethod` or by a step. These come before the guards, and give nothing of what they guard.
    Answered(Box<Reply<Bytes>>),
    Reached(Visit<'t>),
}

/// A request in front of a route's guards.
pub struct Visit<'t> {
    pub route: &'t Route,
    pub(super) kind: Kind,
    /// How much of the path the route's prefix has taken.
    pub(super) length: usize,
    /// Only if the route's steps hand the request on.
    pub(super) next: Option<Next>,
}

enum Leg<'t> {
    Ends(Routed<'t>),
    LeadsTo(Next),
}

impl<'t> Routing<'t> {
    #[inline]
    pub fn new(table: &'t Table) -> Self {
        let (counted, lasting, trail) = Default::default();
        Self { table, route: None, owed: &[], counted, lasting, trail, hops: 0 }
    }

    /// Goes from route to route until something answers, or a route has guards to pass or is to serve the request.
    #[inline]
    pub fn route(&mut self, request: Request<'_>, mut next: Next) -> Result<Routed<'t>, Cause> {
        loop {
            (self.route, self.owed, self.trail.reply_headers) = (None, &[], None);
            let leg = match next {
                Next::Start if self.table.has_steps_before_routing => self.run_first_steps(request)?,
                Next::Start | Next::Lookup => self.visit(request, None)?,
                Next::Route(index) => self.visit(request, Some(index))?,
            };
            match leg {
                Leg::Ends(routed) => return Ok(routed),
                Leg::LeadsTo(to) => next = to,
            }
        }
    }

    fn run_first_steps(&mut self, request: Request<'_>) -> Result<Leg<'t>, Cause> {
        let (table, trail) = (self.table, &mut self.trail);
        // Otherwise a step that shows a maintenance page would fail the probes, and Kubernetes would restart the pod.
        let is_probe = |scope: &mut Scope<'t, '_>| Ok(table.find_probe(request, scope.path.normal()).is_some());
        if trail.target.is_none() && trail.scope(&table.config, request, is_probe)? {
            return Ok(Leg::LeadsTo(Next::Lookup));
        }
        trail.spelling = Spelling::of(table.config.decode_variables);
        for steps in table.steps_before_routing(request) {
            match (Script { config: &table.config, request, trail }).run(steps)? {
                End::Answer(response) => return Ok(Leg::Ends(Routed::Answered(response))),
                End::Route(index) => return Ok(Leg::LeadsTo(Next::Route(index))),
                End::RanOut | End::Reroute | End::Stay => {}
            }
        }
        Ok(Leg::LeadsTo(Next::Lookup))
    }

    /// Takes the request through one route: the one that is named, or else the one that its path leads to.
    #[inline]
    fn visit(&mut self, request: Request<'_>, named: Option<usize>) -> Result<Leg<'t>, Cause> {
        let Self { table, route: current, owed, trail, hops, .. } = self;
        let table = *table;
        trail.scope(&table.config, request, |scope| {
            let found = match named {
                Some(index) => Found::by_name(&table.routes()[index]),
                None => table.look_up(request, scope.path.normal(), scope.trail.target.is_some())?,
            };
            let (route, is_guarded) = (found.route, scope.trail.purpose != Purpose::Authorize);
            *current = Some(route);
            route.receive(scope, &found.segments);
            if is_guarded {
                *owed = &route.guards;
                if table.config.body_size_by_path && named.is_none() {
                    check_length(scope, table.spec(route))?;
                }
                if let Some(answer) = redirect_or_refuse(scope, &found) {
                    return answer.map(|response| Leg::Ends(Routed::Answered(response)));
                }
                table.check_lists(scope, &found).inspect_err(|cause| settle(owed, *cause))?;
                if let Some(reply) = route.rule_for(&request.head.method).and_then(|rule| rule.reply.as_ref()) {
                    return Ok(Leg::Ends(Routed::Answered(reply.render(scope).into())));
                }
            }
            let end = Script { config: &table.config, request, trail: scope.trail }.run(&route.steps)?;
            // The scope still has the path that has led here, whatever the steps have made of it.
            if is_guarded && !matches!(end, End::Answer(_)) {
                // A request that another route has handed here by name has had its readings checked there.
                let rivals = if named.is_some() && *hops > 0 { Rivals::Checked } else { Rivals::Unchecked };
                table.check_readings(scope, route, rivals).inspect_err(|cause| settle(owed, *cause))?;
            }
            let next = match end {
                End::RanOut if scope.trail.has_left_prefix => Ok(Next::Lookup),
                End::Reroute => Ok(Next::Lookup),
                End::Route(index) => Ok(Next::Route(index)),
                End::Answer(response) => Err(response),
                End::RanOut | End::Stay => return Ok(reach(&found, None)),
            };
            if route.step_order == StepOrder::BeforeGuards {
                *owed = &[];
            }
            match next {
                Err(response) => Ok(Leg::Ends(Routed::Answered(response))),
                Ok(next) => {
                    hop(hops).map(|()| if owed.is_empty() { Leg::LeadsTo(next) } else { reach(&found, Some(next)) })
                }
            }
        })
    }

    /// What answers in place of an error with this status. A request is handed on for one error only.
    pub fn fallback(&self, status: StatusCode) -> Option<&'t Fallback> {
        self.route.filter(|_| matches!(self.trail.purpose, Purpose::Serve | Purpose::Substitute))?.fallback(status)
    }

    /// Whether the route hides an upstream's reply with this status even from a request that no fallback is left for.
    pub fn hides(&self, status: StatusCode) -> bool {
        self.route.and_then(|route| route.fallback(status)).is_some_and(|it| it.from_upstream && it.as_in_nginx)
    }

    /// Where a variable decides between a fallback's `uri` and its `route`, the way that this request takes.
    pub fn choose(&mut self, fallback: &'t Fallback, request: Request<'_>) -> &'t Fallback {
        let (Some(other), Destination::Uri(uri)) = (&fallback.if_no_path, &fallback.to) else { return fallback };
        let value = self.trail.scope(&self.table.config, request, |scope| Ok(scope.bytes(uri)));
        if value.is_ok_and(|value| value.starts_with(b"/")) { fallback } else { other }
    }

    /// Sends the request on from its route, to a named one or with a new target.
    pub fn send_on(&mut self, request: Request<'_>, to: &Destination, purpose: Purpose) -> Result<Next, Cause> {
        self.leave_route(request);
        self.trail.purpose = self.trail.purpose.max(purpose);
        hop(&mut self.hops)?;
        match to {
            Destination::Route(index) => Ok(Next::Route(*index)),
            Destination::Uri(uri) => {
                let target = self.trail.scope(&self.table.config, request, |scope| internal_target(scope, uri))?;
                self.trail.target = Some(target);
                self.trail.has_become_get |= purpose == Purpose::ReplaceError && request.head.method != Method::HEAD;
                Ok(Next::Start)
            }
        }
    }

    /// Of the route's reply headers, only `setResponseHeaders` stay.
    pub fn leave_route(&mut self, request: Request<'_>) {
        let (Some(route), lasting) = (self.route.take(), &mut self.lasting) else { return };
        let _ = self.trail.scope(&self.table.config, request, |scope| {
            let kept = route.replaced_headers.iter().filter(|header| header.lasts());
            kept.for_each(|header| header.render(scope, |change| lasting.push(change)));
            Ok(())
        });
        self.trail.reply_headers = None;
    }

    /// Gives a reply the headers of the top level, and those of the routes that have had the request.
    #[inline]
    pub fn add_reply_headers<B>(&mut self, request: Request<'_>, response: &mut Reply<B>) {
        let (table, lasting) = (self.table, std::mem::take(&mut self.lasting));
        let replaced = self.route.map_or(&[][..], |route| &route.replaced_headers);
        let of_route = || self.route.map(|route| route.reply_headers(&request.head.method));
        let added = self.trail.reply_headers.or_else(of_route).unwrap_or_default();
        if table.replaced_headers.is_empty() && lasting.is_empty() && replaced.is_empty() && added.is_empty() {
            return;
        }
        // The reply to a malformed path gets its headers too.
        if self.trail.target.is_none() && Path::parse(request.head.path(), Decoding::of(&table.config)).is_none() {
            self.trail.target = Some(PathAndQuery::from_static("/"));
        }
        let _ = self.trail.scope(&table.config, request, |scope| {
            table.replaced_headers.iter().for_each(|header| header.render(scope, |change| change.add_to(response)));
            lasting.into_iter().for_each(|change| change.add_to(response));
            replaced.iter().chain(added).for_each(|header| header.render(scope, |change| change.add_to(response)));
            Ok(())
        });
    }
}

#[inline]
fn reach<'t>(found: &Found<'t>, next: Option<Next>) -> Leg<'t> {
    Leg::Ends(Routed::Reached(Visit { route: found.route, kind: found.kind, length: found.length, next }))
}

fn hop(hops: &mut u8) -> Result<(), Cause> {
    *hops = hops.saturating_add(1);
    if *hops > MAX_HOPS { Err(Cause::RewriteLoop) } else { Ok(()) }
}

/// The path of an error page gets no body, so any length will do there.
fn check_length(scope: &mut Scope<'_, '_>, route: &config::Route) -> Result<(), Cause> {
    if scope.trail.purpose == Purpose::ReplaceError {
        return Ok(());
    }
    let (request, limit) = (scope.request, route.body_size.unwrap_or(scope.config.limits.body_size).0);
    let declared = request
        .head
        .fields
        .get(name::CONTENT_LENGTH)
        .filter(|_| !request.is_grpc() || scope.config.limits_calls(route));
    let Some(length) = declared.and_then(|it| str::from_utf8(it).ok()?.parse::<u64>().ok()) else { return Ok(()) };
    scope.trail.is_length_accepted = limit == 0 || length <= limit;
    if scope.trail.is_length_accepted { Ok(()) } else { Err(Cause::BodyTooLarge) }
}

/// A fallback for a denial is meant for strangers, so they owe it nothing.
fn settle(owed: &mut &[Guard], cause: Cause) {
    if matches!(cause, Cause::PathDenied | Cause::AddressDenied) {
        *owed = &[];
    }
}

/// For a request that has come without TLS where it needs that, or without the final slash of a prefix.
#[inline]
fn redirect_or_refuse(scope: &Scope<'_, '_>, found: &Found<'_>) -> Option<Result<Box<Reply<Bytes>>, Cause>> {
    let (route, request) = (found.route, scope.request);
    match route.plain_http {
        PlainHttp::Redirected { port } if !request.came_over_https() => return Some(redirect_to_https(request, port)),
        PlainHttp::Refused if !request.came_over_https() => return Some(Err(Cause::HttpsRequired)),
        _ => {}
    }
    (found.kind == Kind::BareName).then(|| {
        let location = format!("{}/{}", escape(scope.path.normal()), scope.query_with_mark());
        redirect(StatusCode::MOVED_PERMANENTLY, location.into())
    })
}
