//! The actions that few requests need. They are kept out of the handler, whose future they would make large.

use http::request::Parts;
use http::{Method, Response, header};

use super::forward::{Failed, forward};
use super::handler::carry_out;
use super::reply_body::Source;
use super::transaction::Transaction;
use super::worker::Routes;
use super::{auth, files};
use crate::failure::Cause;
use crate::route::{Action, Decision, Destination, Extras, Forward, Handler, Request};
use crate::upstream::{Delivery, RequestBody, is_repeatable};

/// How far an action has brought a request.
pub enum Progress {
    Answered(Response<Source>),
    /// The decision now says what comes next.
    Continues,
}

/// Carries out one decision after another, until there is an answer. The trail bounds their number.
pub async fn follow<'t>(
    routes: &'t Routes,
    decision: &mut Decision<'t>,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Box<Failed>> {
    let progress = match std::mem::replace(&mut decision.action, Action::Refuse(Cause::NoRoute)) {
        Action::Ask(question) => auth::ask(routes, &question, decision, request, transaction).await?,
        Action::Files(lookup) => files::serve(&routes.compiled.table, &lookup, decision, request).await?,
        Action::Forward(plan) => {
            let method = plan.extras.as_ref().and_then(|extras| extras.method).unwrap_or(&request.head.method);
            let is_safe = is_repeatable(method, body);
            let response = forward_changed(routes, &plan, request, body, transaction).await?;
            // Nothing can have come of a request that is safe to repeat, so it counts as one that was never sent.
            let delivery = if is_safe { Delivery::NotSent } else { Delivery::Sent };
            Progress::Answered(intercept(routes, decision, request, delivery, response)?)
        }
        Action::Respond(response) => Progress::Answered(response.map(Source::Own)),
        Action::Refuse(cause) => return Err(Failed::new(cause)),
    };
    match progress {
        Progress::Answered(response) => Ok(response),
        Progress::Continues => Box::pin(carry_out(routes, decision, request, body, transaction)).await,
    }
}

/// Forwards with the method, headers and body that the route asks for.
pub async fn forward_changed(
    routes: &Routes,
    plan: &Forward<'_>,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Box<Failed>> {
    let Some(extras) = &plan.extras else { return forward(routes, plan, request, body, transaction).await };
    let head = changed_head(request.head, extras);
    let body = if extras.drops_body { &mut None } else { body };
    let mut response = forward(routes, plan, Request { head: &head, ..request }, body, transaction).await?;
    // The reply to a HEAD announces a body that a client who sent something else would wait for.
    if head.method == Method::HEAD && request.head.method != Method::HEAD {
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    Ok(response)
}

pub fn changed_head(original: &Parts, extras: &Extras<'_>) -> Parts {
    let mut head = if extras.drops_body { without_body(original) } else { original.clone() };
    head.method = extras.method.unwrap_or(&original.method).clone();
    for name in &extras.dropped {
        head.headers.remove(name);
    }
    head
}

/// A copy of the head that announces no body.
pub fn without_body(head: &Parts) -> Parts {
    let mut head = head.clone();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    head
}

/// Turns the upstream's reply into an error, if `onError` wants it and can answer in its place.
pub fn intercept(
    routes: &Routes,
    decision: &Decision<'_>,
    request: Request<'_>,
    delivery: Delivery,
    response: Response<Source>,
) -> Result<Response<Source>, Box<Failed>> {
    let can_answer = |to: &Destination| match to {
        Destination::Route(index) => {
            delivery == Delivery::NotSent
                || matches!(routes.compiled.table.routes()[*index].handler, Handler::Respond(_))
        }
        Destination::Uri(_) => true,
    };
    let status = response.status();
    if request.is_grpc() || !decision.fallback(status).is_some_and(|it| it.from_upstream && can_answer(&it.to)) {
        return Ok(response);
    }
    Err(Box::new(Failed { delivery, ..*Failed::new(Cause::Intercepted).with_status(status) }))
}
