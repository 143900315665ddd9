//! Whom `forwardAuth` asks, and what follows from the answer. `proxy::auth` sends the request.

use http::{StatusCode, header};

use super::compiled::Auth;
use super::decide::{Action, Decision, Question};
use super::reply::redirect;
use super::reply_header::AddedHeader;
use super::request::Request;
use super::table::{Found, Table};
use super::trail::{AuthAnswer, Purpose, Trail};
use crate::failure::Cause;

impl Auth {
    pub(super) fn ask<'t>(&'t self, found: Found<'t>) -> Action<'t> {
        Action::Ask(Box::new(Question { auth: self, found }))
    }
}

impl Table {
    /// Decides where the request to the auth service goes.
    pub fn decide_question<'t>(
        &'t self,
        request: Request<'_>,
        question: &Question<'t>,
        trail: Option<&Trail<'t>>,
    ) -> Decision<'t> {
        let mut trail = trail.cloned().unwrap_or_default();
        trail.purpose = Purpose::Authorize;
        // The service may need a header that it then replaces, such as `Authorization`.
        trail.auth_only_headers.clear();
        self.send_on(request, &question.auth.service, trail).unwrap_or_else(Decision::refuse)
    }

    /// What would happen to a request if its auth service let it in. It is for callers that do not ask the service.
    pub fn assume_admitted<'t>(&'t self, request: Request<'_>, decision: Decision<'t>) -> Decision<'t> {
        let Action::Ask(question) = &decision.action else { return decision };
        self.decide_answered(request, question, decision.trail.as_deref(), &AuthAnswer::default())
    }

    /// What happens to the request, now that the service has answered.
    pub fn decide_answered<'t>(
        &'t self,
        request: Request<'_>,
        Question { auth, found }: &Question<'t>,
        trail: Option<&Trail<'t>>,
        answer: &AuthAnswer,
    ) -> Decision<'t> {
        let (spec, refusal) = (&auth.spec, answer.refusal());
        let mut trail = trail.cloned().unwrap_or_default();
        trail.auth = Some(answer.clone());
        let sign_in = spec.sign_in.as_ref().filter(|_| refusal == Some(Cause::AuthRequired) && !request.is_grpc());
        let decision = self.conclude(request, found.route, trail.into(), |scope| match (sign_in, refusal) {
            (Some(link), _) => redirect(StatusCode::FOUND, scope.link(link)).map(Action::Respond),
            (None, Some(cause)) => Err(cause),
            (None, None) => self.serve(scope, found),
        });
        let mut decision = decision.unwrap_or_else(Decision::refuse);
        if spec.pass_cookies.0 && (refusal.is_none() || sign_in.is_some()) {
            decision.headers.extend(AddedHeader::copies(&answer.headers, header::SET_COOKIE));
        }
        decision
    }
}
