//! The loop that takes a request from its route to its reply: route, guard, handle, and round again for a fallback.

use http::Method;

use super::failed::Failed;
use super::forward::forward;
use super::gate::Gate;
use super::limits::{Wait, has_room};
use super::on_error::{self, Caught};
use super::routes::Routes;
use super::spooling::Webhook;
use super::transaction::Transaction;
use super::{files, own_reply};
use crate::failure::Cause;
use crate::message::Reply;
use crate::route::{
    Action, Admitted, Destination, Forward, Next, Purpose, Request, Route, Routed, Routing, Visit, Webhooks,
};
use crate::telemetry::counters::NO_ROUTE;
use crate::telemetry::{debug_line, debug_log};
use crate::upstream::{Delivery, ReplyBody, RequestBody, is_repeatable};
use crate::webhook::accounting;

/// One request, while it has no reply.
pub struct Exchange<'a, 't> {
    pub routes: &'t Routes,
    pub routing: &'a mut Routing<'t>,
    pub body: &'a mut Option<RequestBody>,
    pub transaction: &'a mut Transaction,
    /// The waits that a webhook skips if it is stored.
    pub put_off: Vec<Wait<'t>>,
}

/// How one round has ended, unless it has failed.
enum Outcome {
    Reply(Reply<ReplyBody>),
    GoOn(Result<Next, Cause>),
}

impl<'t> Exchange<'_, 't> {
    /// `routed` is where routing has first led. The rarer phases are boxed, so that this future stays small.
    #[inline]
    pub async fn run(&mut self, mut routed: Result<Routed<'t>, Cause>, original: Request<'_>) -> Reply<ReplyBody> {
        let mut caught: Option<Box<Caught<'t>>> = None;
        loop {
            let request = caught.as_ref().map_or(original, |caught| Request { head: &caught.head, ..original });
            self.note_route();
            let next = match (self.serve(routed, request, caught.as_deref()).await, &caught) {
                (Ok(Outcome::Reply(response)), None) => return response,
                (Ok(Outcome::Reply(mut response)), Some(caught)) => {
                    on_error::restate(caught.fallback, caught.error.status, &mut response);
                    let cause = caught.error.failure.cause;
                    accounting::inform_router_in_front(&self.transaction.record, cause, &mut response.fields);
                    return response;
                }
                (Ok(Outcome::GoOn(next)), _) => next,
                (Err(second), Some(caught)) => return self.fail_again(caught, *second),
                (Err(error), None) => match Box::pin(self.catch(error, request)).await {
                    Ok(error) => {
                        self.put_off.clear();
                        let to = &caught.insert(error).fallback.to;
                        self.routing.send_on(original, to, Purpose::ReplaceError)
                    }
                    Err(response) => return response,
                },
            };
            let request = caught.as_ref().map_or(original, |caught| Request { head: &caught.head, ..original });
            routed = next.and_then(|next| self.routing.route(request, next));
        }
    }

    /// One round: the route's guards, and then its handler.
    #[inline]
    async fn serve(
        &mut self,
        routed: Result<Routed<'t>, Cause>,
        request: Request<'_>,
        caught: Option<&Caught<'t>>,
    ) -> Result<Outcome, Box<Failed>> {
        let found = match routed.map_err(|cause| self.fail_in_routing(cause, request))? {
            Routed::Answered(response) => Action::Respond(response),
            Routed::Reached(visit) => {
                let has_no_wait = self.put_off.is_empty() && has_room(self.transaction.client());
                let admitted = match if has_no_wait { visit.unguarded() } else { Err(visit) } {
                    Ok(admitted) => admitted,
                    Err(visit) => Box::pin(self.guard(visit, request)).await?,
                };
                self.routing.handle(admitted, request).map_err(Failed::new)?
            }
        };
        // After this move, the future can use the same room for the guards' values and for the action.
        let action = found;
        if let Some(caught) = caught
            && let Some(status) = caught.stands(&action, self.routing)
        {
            self.transaction.record.cancel_fallback();
            return Err(Failed::new(caught.error.failure.cause).with_status(status));
        }
        match action {
            Action::Forward(ref plan) => self.forward(plan, request).await.map(Outcome::Reply),
            Action::Files(lookup) => Ok(match files::serve(self.routes, &lookup, self.routing, request)? {
                files::Served::Reply(response) => Outcome::Reply(response),
                files::Served::Elsewhere(next) => Outcome::GoOn(next),
            }),
            // As in nginx, a bare error status goes to the route that is there for that error.
            Action::Respond(response)
                if response.body.is_empty() && self.routing.fallback(response.status).is_some() =>
            {
                Err(Failed::new(Cause::Configured).with_status(response.status))
            }
            Action::Respond(response) => Ok(Outcome::Reply(response.map(ReplyBody::Own))),
            Action::GoOn(next) => {
                if caught.is_none() {
                    accounting::forget_arrival(&mut self.transaction.record);
                }
                Ok(Outcome::GoOn(Ok(next)))
            }
        }
    }

    async fn guard(&mut self, visit: Visit<'t>, request: Request<'_>) -> Result<Admitted<'t>, Box<Failed>> {
        self.note_webhook(visit.route, request);
        let is_spooled = self.is_spooled(visit.route, request);
        // A webhook that a step has handed on can put its waits off further only if this route can store it too.
        if !is_spooled {
            for wait in std::mem::take(&mut self.put_off) {
                wait.pass(self.transaction).await?;
            }
        }
        let put_off = is_spooled.then_some(&mut self.put_off);
        Gate::new(self.routes, request, self.transaction, put_off).admit(self.routing, visit, self.body).await
    }

    #[cold]
    fn fail_in_routing(&mut self, cause: Cause, request: Request<'_>) -> Box<Failed> {
        if let Some(route) = self.routing.route.filter(|_| cause == Cause::BodyTooLarge) {
            self.note_webhook(route, request);
        }
        Failed::new(cause)
    }

    /// A webhook is lost too if its size, a limit or the auth service fails it, or if its sender gives up meanwhile.
    fn note_webhook(&mut self, route: &Route, request: Request<'_>) {
        if let Some(proxy) = route.proxy().filter(|_| route.webhooks != Webhooks::NotExpected)
            && let Some(host) = self.routing.upstream_host(proxy, request)
        {
            accounting::note_arrival(&mut self.transaction.record, &proxy.url, Some(&host), request);
        }
    }

    #[inline]
    fn is_spooled(&self, route: &Route, request: Request<'_>) -> bool {
        route.webhooks == Webhooks::Spooled
            && request.head.method == Method::POST
            && self.transaction.client().worker.webhooks.spool.is_some()
    }

    #[inline]
    async fn forward(&mut self, plan: &Forward<'t>, request: Request<'_>) -> Result<Reply<ReplyBody>, Box<Failed>> {
        if plan.route.webhooks != Webhooks::NotExpected {
            accounting::note_arrival(&mut self.transaction.record, &plan.proxy.url, plan.host.as_deref(), request);
        }
        accounting::note_forwarding(&mut self.transaction.record, plan, request);
        // Nothing can have come of a request that is safe to repeat, so it counts as one that was never sent.
        let method = plan.extras.as_ref().and_then(|extras| extras.method).unwrap_or(&request.head.method);
        let delivery = if is_repeatable(method, self.body) { Delivery::NotSent } else { Delivery::Sent };
        let sent = if self.is_spooled(plan.route, request) {
            let Self { routes, body, transaction, put_off, .. } = self;
            Box::pin(Webhook { routes, plan, request, waits: put_off, body, transaction }.forward_or_store()).await
        } else {
            forward(self.routes, plan, request, self.body, self.transaction).await
        };
        accounting::note_outcome(&mut self.transaction.record, sent.as_ref().map_err(|failed| failed.delivery));
        let response = sent?;
        if !matches!(&response.body, ReplyBody::Own(_)) {
            on_error::intercept(self.routing, request, delivery, &response)?;
        }
        Ok(response)
    }

    /// Finds the fallback for a request's first error, or else gives the reply that explains the error.
    async fn catch(
        &mut self,
        mut error: Box<Failed>,
        request: Request<'_>,
    ) -> Result<Box<Caught<'t>>, Reply<ReplyBody>> {
        let (cause, record) = (error.failure.cause, &mut self.transaction.record);
        let delivery = error.delivery;
        debug_line!(
            record.attempt,
            "failed",
            cause = cause.code(),
            error = debug_log::text(error.failure.to_string()),
            ?delivery
        );
        // An upstream that answers has not failed, whatever its status.
        if cause != Cause::Intercepted {
            record.fail(error.failure.clone());
        }
        if let Some(reply) = error.reply.take() {
            return Err(reply);
        }
        if request.is_grpc() {
            self.routing.leave_route(request);
            return Err(own_reply::explain_to_grpc(cause, record).map(ReplyBody::Own));
        }
        let Some(fallback) = on_error::fallback_for(self.routing, cause, error.status) else {
            return Err(on_error::explain(&error, error.status, record));
        };
        let fallback = self.routing.choose(fallback, request);
        // What stands in for a guarded route is guarded as well, unless it is only a notice.
        let mut gate = Gate::new(self.routes, request, self.transaction, None);
        if !fallback.is_own_reply && self.routing.pass_owed(request, &mut gate).await.is_err() {
            drop(gate);
            return Err(on_error::explain(&error, error.status, &mut self.transaction.record));
        }
        if matches!(fallback.to, Destination::Uri(_)) {
            *self.body = None;
        }
        Ok(Box::new(Caught {
            error,
            route: self.routing.route,
            fallback,
            head: on_error::head_for(fallback, request.head),
        }))
    }

    /// The fallback has no reply either. If its own guards have refused the client, that is what the client is told.
    /// Otherwise the first error is what matters.
    fn fail_again(&mut self, caught: &Caught<'_>, mut second: Failed) -> Reply<ReplyBody> {
        let record = &mut self.transaction.record;
        if let Some(fallback) = &mut record.fallback {
            fallback.failure = Some(second.failure.clone());
        }
        record.fail(caught.error.failure.cause.into());
        let is_refusal = matches!(
            second.failure.cause,
            Cause::AddressDenied | Cause::AuthRequired | Cause::AuthDenied | Cause::RateLimited
        );
        let relayed = second.reply.take();
        relayed.unwrap_or_else(|| {
            on_error::explain(if is_refusal { &second } else { &caught.error }, second.status, record)
        })
    }

    /// Tells the log which route has the request.
    #[inline]
    fn note_route(&mut self) {
        let Transaction { record, in_flight, .. } = &mut *self.transaction;
        match self.routing.trail.purpose {
            Purpose::Serve => {
                record.routed(self.routes.label(self.routing.route, &in_flight.client.worker.recorder));
                debug_line!(record.attempt, "routed", route = record.route_name());
            }
            Purpose::ReplaceError if record.fallback.is_none() => {
                let route = self.routing.route.map_or(NO_ROUTE, |route| &self.routes.compiled.table.spec(route).name);
                debug_line!(record.attempt, "falling back", route);
                record.fall_back(route);
            }
            Purpose::Substitute | Purpose::ReplaceError | Purpose::Authorize => {}
        }
    }
}
