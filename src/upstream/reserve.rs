//! Sending in two steps, for a caller that must do something once there is a connection, and before any byte goes out.

use std::rc::Rc;

use super::body::ReplyBody;
use super::endpoint::Endpoint;
use super::error::SendError;
use super::http1::{self, Checkout};
use super::outcome::Pending;
use super::request::RequestBody;
use super::send::{Sender, note_outcome};
use crate::message::Reply;

/// A connection on which nothing has been sent.
pub struct Reserved<'a> {
    connection: Box<http1::Connection>,
    endpoint: Rc<Endpoint>,
    pending: Pending<'a>,
}

impl<'a> Sender<'a, '_> {
    pub async fn reserve(&mut self) -> Result<Reserved<'a>, Box<SendError>> {
        self.resolve().await?;
        let mut endpoint = self.choose()?;
        let mut pending = Pending::begin(self.upstream, self.origin, &endpoint, self.request);
        let connection = match endpoint.http1.take(Checkout::Fresh) {
            Some(connection) => connection,
            None => self.open_http1(&mut endpoint, &mut pending).await?,
        };
        Ok(Reserved { connection, endpoint, pending })
    }

    pub async fn send_on(&self, reserved: Reserved<'_>, body: RequestBody) -> Result<Reply<ReplyBody>, Box<SendError>> {
        let Reserved { connection, endpoint, pending } = reserved;
        let (settings, wait) = (&self.origin.settings, pending.wait.as_ref());
        let outcome = http1::exchange(connection, &endpoint.http1, settings, self.request, Some(body), wait).await;
        note_outcome(&endpoint, pending, &outcome);
        outcome
    }
}
