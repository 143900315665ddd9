//! Requests that never reach the handler, because hyper has refused them. They are logged and counted like any other.

use std::rc::Rc;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Response, Version};

use super::client::Client;
use super::own_reply;
use super::transaction::Transaction;
use crate::failure::Failure;
use crate::route::{Request, RequestId, Routing};

/// What stands in the log for a method or a target that could not be read.
const UNKNOWN: &str = "-";

/// As much of a request as could be read.
pub struct Unparsed {
    /// Its URI means nothing, since a `Uri` cannot hold every target.
    pub head: Parts,
    pub target: Vec<u8>,
}

impl Unparsed {
    pub fn unknown(version: Version) -> Self {
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.version) = (Method::from_bytes(UNKNOWN.as_bytes()).unwrap_or_default(), version);
        Self { head, target: UNKNOWN.into() }
    }

    /// Logs the refusal, and gives the reply that explains it.
    pub fn refuse(mut self, client: &Rc<Client>, failure: Failure) -> Response<Bytes> {
        let (cause, mut transaction) = (failure.cause, self.begin(client, failure));
        let mut response = own_reply::explain(cause.status(), cause, None, &mut transaction.record);
        self.head.extensions.insert(RequestId(transaction.record.id().clone()));
        let request = Request { head: &self.head, peer: &client.peer };
        Routing::new(&client.worker.routes().compiled.table).add_reply_headers(request, &mut response);
        if self.head.method != Method::HEAD {
            transaction.record.bytes_out = response.body().len() as u64;
        }
        response
    }

    /// Logs a refusal that gets no reply from us.
    pub fn log(self, client: &Rc<Client>, failure: Failure) {
        drop(self.begin(client, failure));
    }

    fn begin(&self, client: &Rc<Client>, failure: Failure) -> Box<Transaction> {
        let (recorder, routes) = (&client.worker.recorder, client.worker.routes());
        let mut record = recorder.begin(Request { head: &self.head, peer: &client.peer }, routes.compiled.config());
        record.replace_target(&self.target);
        record.routed(routes.label(None, recorder));
        record.fail(failure);
        Transaction::begin(client.clone(), record)
    }
}
