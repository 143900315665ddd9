//! What a client gets when its request has failed.

use http::request::Parts;
use http::{Method, Response, StatusCode, header};

use super::detour::without_body;
use super::forward::Failed;
use super::handler::carry_out;
use super::own_reply;
use super::reply_body::Source;
use super::transaction::Transaction;
use super::worker::Routes;
use crate::config::ErrorStatus;
use crate::failure::Cause;
use crate::route::{Action, AddedHeader, Decision, Destination, Fallback, Handler, Request};
use crate::telemetry::counters::NO_ROUTE;
use crate::telemetry::{step, steps};
use crate::upstream::{Delivery, RequestBody};

/// Answers after a failure: from the route's fallback if it has one, else with an explanation. `decision` is left with
/// the headers of whichever route has answered.
pub async fn recover<'t>(
    routes: &'t Routes,
    decision: &mut Decision<'t>,
    Failed { failure, mut status, delivery, retry_after }: Failed,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Response<Source> {
    let (cause, error) = (failure.cause, status);
    step!(
        transaction.record.attempt,
        "failed",
        cause = cause.code(),
        error = steps::text(failure.to_string()),
        ?delivery
    );
    // An upstream that answers has not failed, whatever its status.
    if cause != Cause::Intercepted {
        transaction.record.fail(failure);
    }
    if request.is_grpc() {
        AddedHeader::hand_over(&mut decision.headers, Vec::new());
        return own_reply::explain_to_grpc(cause, &mut transaction.record).map(Source::Own);
    }
    let relays_refusals = decision.route.and_then(|route| routes.compiled.table.spec(route).forward_auth.as_ref());
    let is_outage = cause == Cause::AuthUnavailable
        && relays_refusals.is_some_and(|auth| auth.refusal == crate::config::Refusal::Relay);
    if let Some(fallback) = decision.fallback(status).filter(|_| !is_outage) {
        let head = head_for(fallback, request.head);
        let request = Request { head: &head, ..request };
        let is_new_request = matches!(fallback.to, Destination::Uri(_));
        let next = routes.compiled.table.decide_fallback(request, fallback, decision.trail.as_deref());
        // A folder that has nothing for the request may hand it to an upstream as well.
        let may_forward = next.route.is_some_and(|route| match &route.handler {
            Handler::Proxy(_) => true,
            Handler::Files(folder) => folder.otherwise.is_some(),
            Handler::Respond(_) => false,
        });
        // A route for refusals is meant for strangers. One for outages and limits is not.
        let is_refusal =
            matches!(cause, Cause::AuthRequired | Cause::AuthDenied | Cause::PathDenied | Cause::AddressDenied);
        let must_stay = delivery != Delivery::NotSent || (decision.lacks_admission() && !is_refusal);
        match &next.action {
            // An error without a body of its own gets ours, and a timeout stays a 504.
            Action::Respond(response) if response.body().is_empty() && response.status().as_u16() >= 400 => {
                if status != StatusCode::GATEWAY_TIMEOUT || response.status() != StatusCode::BAD_GATEWAY {
                    status = response.status();
                }
                decision.hand_over(next);
            }
            Action::Forward(_) | Action::Files(_)
                if decision.lacks_admission() && cause.phase() != "auth" && !is_refusal => {}
            // A request that has been sent goes to no second upstream, and one that has not been let in goes to none.
            Action::Forward(_) | Action::Ask(_) | Action::Files(_) if may_forward && must_stay && !is_new_request => {}
            _ => {
                let route = next.route.map_or(NO_ROUTE, |route| &routes.compiled.table.spec(route).name);
                step!(transaction.record.attempt, "falling back", route);
                transaction.record.fall_back(route);
                decision.hand_over(next);
                let body = if is_new_request { &mut None } else { body };
                match carry_out(routes, decision, request, body, transaction).await {
                    Ok(response) => return with_status(response, fallback.status, error),
                    Err(second) => {
                        status = second.status;
                        if let Some(fallback) = &mut transaction.record.fallback {
                            fallback.failure = Some(second.failure);
                        }
                    }
                }
            }
        }
    }
    transaction.record.fail(cause.into());
    own_reply::explain(status, cause, retry_after, &mut transaction.record).map(Source::Own)
}

/// The request as the fallback gets it.
pub fn head_for(fallback: &Fallback, original: &Parts) -> Parts {
    let mut head = original.clone();
    if matches!(fallback.to, Destination::Uri(_)) {
        head = without_body(original);
        head.headers.remove(header::UPGRADE);
        if head.method != Method::HEAD {
            head.method = Method::GET;
        }
    }
    // An error page comes whole: the client's ranges and validators are about something else.
    if fallback.status.is_some() {
        use header::{IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_UNMODIFIED_SINCE, RANGE};
        for name in [RANGE, IF_MATCH, IF_NONE_MATCH, IF_MODIFIED_SINCE, IF_UNMODIFIED_SINCE] {
            head.headers.remove(name);
        }
    }
    head
}

fn with_status(mut response: Response<Source>, wanted: Option<ErrorStatus>, error: StatusCode) -> Response<Source> {
    let is_page = response.status().is_success() || matches!(response.body(), Source::Own(body) if !body.is_empty());
    let Some(wanted) = wanted.filter(|_| is_page) else { return response };
    *response.status_mut() = wanted.instead_of(error);
    // These describe the page, which is not what was asked for.
    if !response.status().is_success() {
        response.headers_mut().remove(header::LAST_MODIFIED);
        response.headers_mut().remove(header::ACCEPT_RANGES);
    }
    response
}
