//! An error that a fallback is to replace, and what the client gets if it cannot.

use http::{Method, StatusCode};

use super::failed::Failed;
use super::own_reply;
use crate::failure::Cause;
use crate::message::{Reply, RequestHead, name};
use crate::route::{Action, AddedHeader, Destination, Fallback, Purpose, Request, Route, Routing};
use crate::telemetry::Record;
use crate::upstream::{Delivery, ReplyBody};

pub struct Caught<'t> {
    pub error: Box<Failed>,
    /// The route whose error it is.
    pub route: Option<&'t Route>,
    pub fallback: &'t Fallback,
    /// The request as the fallback gets it.
    pub head: RequestHead,
}

/// The fallback that takes an error, if the route has one for it.
pub fn fallback_for<'t>(routing: &Routing<'t>, cause: Cause, status: StatusCode) -> Option<&'t Fallback> {
    let is_outage_of_sign_in = matches!(cause, Cause::AuthUnavailable | Cause::AuthFailed);
    routing.fallback(status).filter(|fallback| fallback.covers_sign_in || !is_outage_of_sign_in)
}

/// Turns the upstream's reply into an error, if `onError` wants it and can answer in its place.
#[inline]
pub fn intercept(
    routing: &mut Routing<'_>,
    request: Request<'_>,
    delivery: Delivery,
    reply: &Reply<ReplyBody>,
) -> Result<(), Box<Failed>> {
    let status = reply.status;
    let can_answer = |fallback: &Fallback| {
        delivery == Delivery::NotSent || fallback.is_own_reply || matches!(fallback.to, Destination::Uri(_))
    };
    let is_intercepted = match routing.fallback(status) {
        Some(fallback) => fallback.from_upstream && can_answer(fallback),
        None => routing.trail.purpose == Purpose::ReplaceError && routing.hides(status),
    };
    if !is_intercepted || request.is_grpc() {
        return Ok(());
    }
    // Without its challenge, a client would not know how to sign in.
    if status == StatusCode::UNAUTHORIZED {
        routing.lasting.extend(AddedHeader::copies(&reply.fields, name::WWW_AUTHENTICATE));
    }
    Err(Box::new(Failed { delivery, ..*Failed::new(Cause::Intercepted).with_status(status) }))
}

/// The router's own account of an error, with this status.
pub fn explain(error: &Failed, status: StatusCode, record: &mut Record) -> Reply<ReplyBody> {
    record.fail(error.failure.cause.into());
    own_reply::explain(status, error.failure.cause, error.retry_after, record).map(ReplyBody::Own)
}

impl<'t> Caught<'t> {
    /// The status with which the error stands, if what the fallback would do cannot replace it.
    pub fn stands(&self, action: &Action<'_>, routing: &mut Routing<'t>) -> Option<StatusCode> {
        let is_sent = self.error.delivery != Delivery::NotSent && matches!(self.fallback.to, Destination::Route(_));
        match action {
            // An error without a body of its own gets ours, and a timeout stays a 504.
            Action::Respond(response) if response.body.is_empty() && response.status.as_u16() >= 400 => {
                let statuses = (self.error.status, response.status);
                Some(if statuses == (StatusCode::GATEWAY_TIMEOUT, StatusCode::BAD_GATEWAY) {
                    statuses.0
                } else {
                    statuses.1
                })
            }
            // A request that has been sent goes to no second upstream.
            Action::Forward(_) if is_sent => {
                routing.route = self.route;
                Some(self.error.status)
            }
            _ => None,
        }
    }
}

/// Gives a fallback's page the status that `onError` asks for, in the place of `error`.
pub fn restate(fallback: &Fallback, error: StatusCode, response: &mut Reply<ReplyBody>) {
    let has_page = if let ReplyBody::Own(body) = &response.body { !body.is_empty() } else { fallback.as_in_nginx };
    let Some(wanted) = fallback.status.filter(|_| has_page || response.status.is_success()) else { return };
    response.status = wanted.instead_of(error);
    if response.is_bodiless() {
        response.body = ReplyBody::default();
        response.fields.remove(name::CONTENT_LENGTH);
    }
    // These describe the page, which is not what was asked for.
    if !response.status.is_success() {
        response.fields.remove(name::LAST_MODIFIED);
        response.fields.remove(name::ACCEPT_RANGES);
    }
}

/// The request as the fallback gets it.
pub fn head_for(fallback: &Fallback, original: &RequestHead) -> RequestHead {
    let mut head = original.clone();
    if matches!(fallback.to, Destination::Uri(_)) {
        head = original.without_body();
        head.fields.remove(name::UPGRADE);
        if head.method != Method::HEAD {
            // `{method.sent}` finds the client's own there.
            head.extensions.insert(std::mem::replace(&mut head.method, Method::GET));
        }
    }
    // An error page comes whole: the client's ranges and validators are about something else.
    if fallback.status.is_some() {
        use name::{IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_UNMODIFIED_SINCE, RANGE};
        for name in [RANGE, IF_MATCH, IF_NONE_MATCH, IF_MODIFIED_SINCE, IF_UNMODIFIED_SINCE] {
            head.fields.remove(name);
        }
    }
    head
}
