//! "Send again". The request takes the router's whole way once more, as if from the same client on the same listener.
//!
//! It goes straight to the handler, so it needs neither the listener's TLS nor a client's certificate.

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;

use super::exchange::Exchange;
use crate::message::{Fields, RequestHead, name, next_piece};
use crate::proxy::{Client, Upload, Worker, handle};
use crate::route::Peer;
use crate::upstream::ReplyBody;

/// How long the reply's body is read. An event stream would go on for ever.
const READ_FOR: Duration = Duration::from_secs(30);

/// Marks a request that is sent again. It travels in the request's extensions, where no client can put it.
#[derive(Clone, Copy)]
pub struct Replayed {
    /// The id that the page has been told to expect.
    pub id: u64,
    pub original: u64,
}

pub struct ReplayJob {
    pub exchange: Exchange,
    pub id: u64,
    /// Its place among the replays that are open.
    pub _permit: OwnedSemaphorePermit,
}

pub async fn run(worker: Rc<Worker>, mut replays: UnboundedReceiver<ReplayJob>) {
    while let Some(job) = replays.recv().await {
        let worker = worker.clone();
        spawn_local(async move {
            if let Err(error) = send(worker, job).await {
                tracing::warn!(%error, "a request that was sent again got no reply");
            }
        });
    }
}

async fn send(worker: Rc<Worker>, ReplayJob { exchange, id, _permit }: ReplayJob) -> Result<(), Box<dyn Error>> {
    let client = Client::new(worker, Peer::new(exchange.client, exchange.listener, exchange.is_tls), None);
    let mut fields: Fields = exchange.end_to_end_headers().collect();
    if exchange.has_request_body() {
        fields.append(name::CONTENT_LENGTH, exchange.request.length.to_string());
    }
    let head = RequestHead::new(exchange.method, &exchange.target, Version::HTTP_11, fields);
    let mut head = head.ok_or("its target is malformed")?;
    head.extensions.insert(Replayed { id, original: exchange.id });
    let body = Some(Bytes::from(exchange.request.start)).filter(|body| !body.is_empty());
    let upload = body.map(|body| Upload::begin(&client, ReplyBody::Own(body)));

    // The capture keeps the reply, as it does any other.
    let mut body = handle(client, head, upload).await?.body;
    let _ = tokio::time::timeout(READ_FOR, async { while let Ok(Some(_)) = next_piece(&mut body).await {} }).await;
    Ok(())
}
