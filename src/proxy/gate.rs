//! The work behind a route's guards: waiting for limits, and asking the service of `forwardAuth`.

use http::StatusCode;

use super::activity::Held;
use super::auth_request::{AuthRequest, answer_of, outage_status};
use super::failed::Failed;
use super::limits::{Wait, has_room};
use super::routes::Routes;
use super::transaction::Transaction;
use crate::config::Refusal;
use crate::failure::{Cause, Failure};
use crate::message::{Reply, name};
use crate::route::{
    self, AddedHeader, Admitted, Auth, AuthAnswer, Handler, OverLimit, Quota, Request, Routing, Stopped, Subrequest,
    Visit, Webhooks,
};
use crate::telemetry::debug_line;
use crate::upstream::{ReplyBody, RequestBody};

pub struct Gate<'a, 't> {
    routes: &'t Routes,
    request: Request<'a>,
    transaction: &'a mut Transaction,
    /// Only for a webhook that can be stored. It does not wait here, since the spool is a better place than a queue.
    put_off: Option<&'a mut Vec<Wait<'t>>>,
    /// What has come of asking the auth service.
    asked: Option<Result<Reply<ReplyBody>, Failure>>,
}

impl<'a, 't> Gate<'a, 't> {
    pub fn new(
        routes: &'t Routes,
        request: Request<'a>,
        transaction: &'a mut Transaction,
        put_off: Option<&'a mut Vec<Wait<'t>>>,
    ) -> Self {
        Self { routes, request, transaction, put_off, asked: None }
    }

    /// Finds room for the request in the router, and takes it through its route's guards.
    pub async fn admit(
        mut self,
        routing: &mut Routing<'t>,
        visit: Visit<'t>,
        body: &Option<RequestBody>,
    ) -> Result<Admitted<'t>, Box<Failed>> {
        // The router's own answers, the probes among them, cost no more than a refusal would.
        if !has_room(self.transaction.client()) && !matches!(visit.route.handler, Handler::Respond(_)) {
            let is_small = body.as_ref().is_none_or(|body| Held::of_upload(body.remaining()) == Held::Little);
            let is_webhook = visit.route.webhooks != Webhooks::NotExpected;
            self.wait(if is_webhook && is_small { Wait::Reserve } else { Wait::Room }).await?;
        }
        match routing.guard(visit, self.request, &mut self).await {
            Ok(admitted) => Ok(admitted),
            Err(Stopped::Denied(cause)) => Err(Failed::new(cause)),
            Err(Stopped::OverLimit(over)) => Err(over.into()),
            Err(Stopped::NotSignedIn(auth, cause)) => Err(self.refuse_sign_in(routing, auth, cause)),
        }
    }

    async fn wait(&mut self, wait: Wait<'t>) -> Result<(), OverLimit> {
        match &mut self.put_off {
            Some(later) => later.push(wait),
            None => wait.pass(self.transaction).await?,
        }
        Ok(())
    }

    fn refuse_sign_in(self, routing: &mut Routing<'t>, auth: &Auth, cause: Cause) -> Box<Failed> {
        let relays = auth.spec.refusal == Refusal::Relay;
        let reply = match self.asked.unwrap_or_else(|| Err(cause.into())) {
            Ok(reply) => reply,
            Err(failure) => {
                let status = if relays { outage_status(&failure) } else { StatusCode::INTERNAL_SERVER_ERROR };
                let unavailable = Failure { address: failure.address, ..Cause::AuthUnavailable.with(&failure) };
                return Failed::new(unavailable).with_status(status);
            }
        };
        // A redirect is how some services say that the client must sign in.
        let shown = if reply.status.is_redirection() && relays { Cause::AuthRequired } else { cause };
        let mut failed = Failed::new(shown.with(format!("it answered {}", reply.status)));
        if cause == Cause::AuthRequired
            && let Some(redirect) = routing.sign_in_redirect(auth, self.request)
        {
            failed.reply = Some(redirect.map(ReplyBody::Own));
        } else if relays && !self.request.is_grpc() {
            failed.reply = Some(reply);
        } else if cause == Cause::AuthRequired {
            routing.lasting.extend(AddedHeader::copies(&reply.fields, name::WWW_AUTHENTICATE));
        }
        failed
    }
}

impl<'t> route::Gate<'t> for Gate<'_, 't> {
    async fn count(&mut self, quota: Quota<'t>) -> Result<(), OverLimit> {
        self.wait(Wait::within(quota)?).await
    }

    async fn ask(&mut self, auth: &'t Auth, question: &mut Subrequest<'t>) -> AuthAnswer {
        debug_line!(self.transaction.record.attempt, "asking the auth service");
        let (routes, request, auth) = (self.routes, self.request, &auth.spec);
        let asked = Box::pin(AuthRequest { routes, request, transaction: self.transaction, auth }.send(question)).await;
        let answer = answer_of(asked.as_ref());
        match answer.refusal() {
            Some(_) => self.asked = Some(asked),
            // The log names the upstream that serves the request.
            None => self.transaction.record.attempt.start_over(),
        }
        answer
    }
}
