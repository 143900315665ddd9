//! The request to an auth service, from its route to its answer.

use http::{Method, StatusCode, Version};

use super::failed::Failed;
use super::files::{self, Served};
use super::forward::forward;
use super::limits::Wait;
use super::on_error::restate;
use super::routes::Routes;
use super::transaction::Transaction;
use crate::config::{ForwardAuth, Refusal};
use crate::failure::{Cause, Failure};
use crate::message::{Reply, name};
use crate::route::{Action, AuthAnswer, Fallback, Purpose, Request, Subrequest};
use crate::upstream::ReplyBody;

pub struct AuthRequest<'a, 't> {
    pub routes: &'t Routes,
    /// The client's request.
    pub request: Request<'a>,
    pub transaction: &'a mut Transaction,
    /// With `refusal: own` it fares as nginx's subrequest does: its route's limits and `onError` apply, and a file can
    /// answer.
    pub auth: &'t ForwardAuth,
}

impl<'t> AuthRequest<'_, 't> {
    pub async fn send(mut self, question: &mut Subrequest<'t>) -> Result<Reply<ReplyBody>, Failure> {
        let first = self.answer(question).await;
        let status = first.as_ref().map_or_else(|failed| failed.status, |reply| reply.status);
        let is_caught = |fallback: &&Fallback| match first.as_ref().map(|reply| &reply.body) {
            Ok(ReplyBody::Own(body)) => body.is_empty(),
            Ok(_) => fallback.from_upstream,
            Err(_) => true,
        };
        let route = question.routing.route.filter(|_| self.auth.refusal == Refusal::Own);
        let Some(fallback) = route.and_then(|route| route.fallback(status)).filter(is_caught) else {
            return first.or_else(|failed| as_refusal(*failed));
        };
        let fallback = question.routing.choose(fallback, self.request);
        question.next = question.routing.send_on(self.request, &fallback.to, Purpose::Authorize);
        let mut reply = self.answer(question).await.or_else(|failed| as_refusal(*failed))?;
        if matches!(reply.body, ReplyBody::Own(_)) || !question.routing.hides(reply.status) {
            restate(fallback, status, &mut reply);
        }
        // As in nginx, the service's own challenges take the place of those of its error page.
        if let Ok(first) = &first
            && first.fields.contains(name::WWW_AUTHENTICATE)
        {
            reply.fields.remove(name::WWW_AUTHENTICATE);
            for challenge in first.fields.get_all(name::WWW_AUTHENTICATE) {
                reply.fields.append(name::WWW_AUTHENTICATE, challenge);
            }
        }
        Ok(reply)
    }

    /// The service gets the client's headers in a plain GET, whatever the request is.
    async fn answer(&mut self, question: &mut Subrequest<'t>) -> Result<Reply<ReplyBody>, Box<Failed>> {
        let mut head = self.request.head.without_body();
        (head.method, head.version) = (Method::GET, Version::HTTP_11);
        // These are about the resource, and could make the service answer 101, 206 or 304.
        for name in [name::UPGRADE, name::RANGE, name::IF_NONE_MATCH, name::IF_MODIFIED_SINCE] {
            head.fields.remove(name);
        }
        loop {
            let (action, quotas) = question.route(self.request).map_err(Failed::new)?;
            for quota in quotas.into_iter().filter(|_| self.auth.refusal == Refusal::Own) {
                Wait::within(quota)?.pass(self.transaction).await?;
            }
            question.next = match action {
                Action::Forward(plan) => {
                    let request = Request { head: &head, ..self.request };
                    let sent = forward(self.routes, &plan, request, &mut None, self.transaction).await;
                    if !self.auth.set.is_empty() {
                        question.routing.trail.auth = Some(answer_of(sent.as_ref().map_err(|it| &it.failure)).into());
                    }
                    return sent;
                }
                Action::Respond(response) => return Ok(response.map(ReplyBody::Own)),
                Action::Files(lookup) if self.auth.refusal == Refusal::Own => {
                    head.fields.retain(|name| name != name::IF_MATCH && name != name::IF_UNMODIFIED_SINCE);
                    let request = Request { head: &head, ..self.request };
                    match files::serve(self.routes, &lookup, &mut question.routing, request)? {
                        Served::Reply(reply) => return Ok(reply),
                        Served::Elsewhere(next) => next,
                    }
                }
                Action::Files(_) => return Err(Failed::new(Cause::NoRoute.with("files cannot say who may pass"))),
                Action::GoOn(next) => Ok(next),
            };
        }
    }
}

pub fn answer_of(asked: Result<&Reply<ReplyBody>, &Failure>) -> AuthAnswer {
    match asked {
        Ok(reply) => AuthAnswer { status: reply.status, fields: reply.fields.clone() },
        Err(failure) => AuthAnswer { status: outage_status(failure), ..AuthAnswer::default() },
    }
}

pub fn outage_status(failure: &Failure) -> StatusCode {
    failure.cause.status().max(StatusCode::BAD_GATEWAY)
}

/// The router's own 401 and 403 are answers, as they would be from the service.
fn as_refusal(failed: Failed) -> Result<Reply<ReplyBody>, Failure> {
    match failed.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Ok(Reply::new(failed.status, ReplyBody::default())),
        _ => Err(failed.failure),
    }
}
