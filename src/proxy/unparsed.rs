//! Requests that never reach the handler, because their heads were refused. They are logged and counted like any other.

use std::rc::Rc;

use super::client::Client;
use super::outgoing::Outgoing;
use super::own_reply;
use super::transaction::Transaction;
use crate::failure::Failure;
use crate::http1::Refused;
use crate::message::Reply;
use crate::route::{Request, Routing};
use crate::upstream::ReplyBody;

/// The reply that explains the refusal.
pub fn refuse(client: &Rc<Client>, mut refused: Refused, failure: Failure) -> Reply<Outgoing> {
    let (cause, mut transaction) = (failure.cause, begin(client, &refused, failure));
    let mut reply = own_reply::explain(cause.status(), cause, None, &mut transaction.record);
    refused.head.extensions.insert(transaction.record.id().clone());
    let request = Request { head: &refused.head, peer: &client.peer };
    Routing::new(&client.worker.routes().compiled.table).add_reply_headers(request, &mut reply);
    reply.map(|body| Outgoing::new(ReplyBody::Own(body), transaction))
}

/// Logs a refusal that gets no reply from us.
pub fn log(client: &Rc<Client>, refused: &Refused, failure: Failure) {
    drop(begin(client, refused, failure));
}

fn begin(client: &Rc<Client>, refused: &Refused, failure: Failure) -> Box<Transaction> {
    let (recorder, routes) = (&client.worker.recorder, client.worker.routes());
    let mut record = recorder.begin(Request { head: &refused.head, peer: &client.peer }, routes.compiled.config());
    record.replace_target(&refused.target);
    record.routed(routes.label(None, recorder));
    record.fail(failure);
    Transaction::begin(client.clone(), record)
}
