//! Asking the service of `forwardAuth` whether a request may pass.

use http::{Method, Response, StatusCode, Version, header};

use super::detour::{Progress, forward_changed, without_body};
use super::forward::Failed;
use super::reply_body::Source;
use super::transaction::Transaction;
use super::worker::Routes;
use crate::config::Refusal;
use crate::failure::{Cause, Failure};
use crate::route::{Action, AddedHeader, AuthAnswer, Decision, Question, Request, Trail};
use crate::telemetry::step;

/// `decision` waits for the answer to `question`. If the request is refused, it is left with what `onError` may need.
pub async fn ask<'t>(
    routes: &'t Routes,
    question: &Question<'t>,
    decision: &mut Decision<'t>,
    request: Request<'_>,
    transaction: &mut Transaction,
) -> Result<Progress, Box<Failed>> {
    let spec = &question.auth.spec;
    step!(transaction.record.attempt, "asking the auth service");
    let asked = send(routes, question, decision.trail.as_deref(), request, transaction).await;
    let answer = match &asked {
        Ok(reply) => AuthAnswer { status: reply.status(), headers: reply.headers().clone() },
        Err(failure) => {
            AuthAnswer { status: failure.cause.status().max(StatusCode::BAD_GATEWAY), ..AuthAnswer::default() }
        }
    };
    let next = routes.compiled.table.decide_answered(request, question, decision.trail.as_deref(), &answer);
    // The route's headers are made anew, since they may read the answer.
    decision.hand_over(next);
    let Some(cause) = answer.refusal() else {
        // The log names the upstream that serves the request.
        transaction.record.attempt.start_over();
        return Ok(Progress::Continues);
    };
    let own_status = |usual| if spec.refusal == Refusal::Own { StatusCode::INTERNAL_SERVER_ERROR } else { usual };
    let reply = asked.map_err(|failure| {
        let unavailable = Failure { address: failure.address, ..Cause::AuthUnavailable.with(&failure) };
        Failed::new(unavailable).with_status(own_status(answer.status))
    })?;
    // A redirect is how some services say that the client must sign in.
    let is_sign_in = reply.status().is_redirection() && spec.refusal == Refusal::Relay;
    let failure = if is_sign_in { Cause::AuthRequired } else { cause }.with(format!("it answered {}", reply.status()));
    if matches!(decision.action, Action::Respond(_)) {
        transaction.record.fail(failure);
        Ok(Progress::Continues)
    } else if spec.refusal == Refusal::Relay && !request.is_grpc() {
        transaction.record.fail(failure);
        Ok(Progress::Answered(reply))
    } else {
        decision.headers.extend(AddedHeader::copies(&answer.headers, header::WWW_AUTHENTICATE));
        Err(Failed::new(failure))
    }
}

/// The service gets the client's headers in a plain GET, whatever the request is.
async fn send<'t>(
    routes: &'t Routes,
    question: &Question<'t>,
    trail: Option<&Trail<'t>>,
    request: Request<'_>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Failure> {
    let plan = match routes.compiled.table.decide_question(request, question, trail).action {
        Action::Forward(plan) => plan,
        Action::Respond(response) => return Ok(response.map(Source::Own)),
        Action::Refuse(cause) => return Err(cause.into()),
        Action::Ask(_) | Action::Files(_) => return Err(Cause::NoRoute.with("files cannot say who may pass")),
    };
    let mut head = without_body(request.head);
    (head.method, head.version) = (Method::GET, Version::HTTP_11);
    // These are about the resource, and could make the service answer 101, 206 or 304.
    for name in [header::UPGRADE, header::RANGE, header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE] {
        head.headers.remove(name);
    }
    let sent = forward_changed(routes, &plan, Request { head: &head, ..request }, &mut None, transaction).await;
    sent.map_err(|failed| failed.failure)
}
