//! "Send again". The request takes the router's whole way once more, as if from the same client on the same listener.
//!
//! It enters through a pipe in memory, so it needs neither the listener's TLS nor a client's certificate.

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;

use super::exchange::Exchange;
use crate::proxy::{Client, Worker, handle};
use crate::route::Peer;

/// How long the reply's body is read. An event stream would go on for ever.
const READ_FOR: Duration = Duration::from_secs(30);
const PIPE_SIZE: usize = 64 << 10;

/// Marks a request that is sent again. It travels in the request's extensions, where no client can put it.
#[derive(Clone, Copy)]
pub struct Replayed {
    /// The id that the page has been told to expect.
    pub id: u64,
    pub original: u64,
}

pub struct Order {
    pub exchange: Exchange,
    pub id: u64,
    /// Its place among the replays that are open.
    pub _permit: OwnedSemaphorePermit,
}

pub async fn carry_out(worker: Rc<Worker>, mut orders: UnboundedReceiver<Order>) {
    while let Some(order) = orders.recv().await {
        let worker = worker.clone();
        spawn_local(async move {
            if let Err(error) = send(worker, order).await {
                tracing::warn!(%error, "a request that was sent again got no reply");
            }
        });
    }
}

async fn send(worker: Rc<Worker>, Order { exchange, id, _permit }: Order) -> Result<(), Box<dyn Error>> {
    let client = Client::new(worker, Peer::new(exchange.client, exchange.listener, exchange.is_tls), None);
    let mark = Replayed { id, original: exchange.id };
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(mark);
        handle(client.clone(), request)
    });
    let request = rebuild(exchange)?;
    let (near, far) = tokio::io::duplex(PIPE_SIZE);
    let mut server = hyper::server::conn::http1::Builder::new();
    spawn_local(server.max_headers(request.headers().len() + 1).serve_connection(TokioIo::new(far), service));
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await?;
    spawn_local(connection);

    // The capture keeps the reply, as it does any other.
    let mut body = sender.send_request(request).await?.into_body();
    let _ = tokio::time::timeout(READ_FOR, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    Ok(())
}

fn rebuild(exchange: Exchange) -> Result<Request<Full<Bytes>>, http::Error> {
    let mut request = Request::builder().method(&exchange.method).uri(&exchange.target);
    for (name, value) in exchange.end_to_end_headers() {
        request = request.header(name, &**value);
    }
    if exchange.has_request_body() {
        request = request.header(header::CONTENT_LENGTH, exchange.request.length);
    }
    request.body(exchange.request.start.into())
}
