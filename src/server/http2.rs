//! An HTTP/2 connection. hyper runs each of its requests in a task of its own.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use http::Version;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::http2_body::{Backlog, ReplyStream, RequestStream};
use super::hyper_io::HyperIo;
use super::seen_through::SeenThrough;
use crate::budget::{self, share};
use crate::failure::{Cause, sources};
use crate::http1::Refused;
use crate::message::{Frames, RequestHead};
use crate::net::alarm::{Alarm, Moment, TICK};
use crate::net::{Batched, LocalExecutor, Socket};
use crate::proxy::{Client, ConnectionState, Evictable, Held, Stall, Upload, handle, unparsed};
use crate::route::Request;
use crate::telemetry::counters::PROCESS;
use crate::telemetry::http2_refusals::{self, Refusal};

/// How long a client that has timed out gets to read its GOAWAY.
const FAREWELL: Duration = Duration::from_millis(200);
/// What a request takes in hyper and in its own task.
const STREAM_CHARGE: usize = 8 << 10;

pub async fn serve(client: &Rc<Client>, socket: &RefCell<Socket>) {
    let backlog = Rc::new(Backlog::new(client.clone()));
    let (owner, tracked) = (client.clone(), backlog.clone());
    let service = service_fn(move |request: http::Request<Incoming>| {
        budget::charge(STREAM_CHARGE);
        let (parts, body) = request.into_parts();
        let body = (!body.is_end_stream()).then(|| Frames(RequestStream(Some(body))));
        let upload = Upload::of_request(&owner, &parts.method, body);
        let (head, backlog) = (RequestHead::from(&parts), tracked.clone());
        let is_grpc = Request { head: &head, peer: &owner.peer }.is_grpc();
        let progress = upload.as_ref().map(|upload| upload.progress.clone());
        SeenThrough::new(handle(owner.clone(), head, upload), progress)
            .map_ok(move |reply| ReplyStream::respond(reply, backlog, is_grpc))
    });
    let io = TokioIo::new(Batched::new(HyperIo(socket)));
    let mut connection = pin!(builder(client).serve_connection(io, service));

    // A client that connects during the drain gets to send its first request before it is told to go away.
    let came_early = client.worker.is_serving();
    let mut has_said_goaway = false;
    let has_timed_out = poll_fn(|cx| {
        let is_due =
            !client.worker.is_serving() && (came_early || !matches!(client.state(), ConnectionState::New { .. }));
        if is_due && !has_said_goaway {
            has_said_goaway = true;
            connection.as_mut().graceful_shutdown();
        }
        let (polled, refusals) = http2_refusals::during(|| connection.as_mut().poll(cx));
        refusals.into_iter().for_each(|refusal| log_refusal(client, refusal));
        match polled {
            Poll::Ready(outcome) => {
                outcome.unwrap_or_else(|error| log_broken_protocol(client, &error));
                Poll::Ready(false)
            }
            Poll::Pending => poll_timeout(client, &mut socket.borrow_mut(), &backlog, cx).map(|()| true),
        }
    });
    if has_timed_out.await {
        client.cut(Cause::DownloadTimeout);
        connection.as_mut().graceful_shutdown();
        Alarm::default().timeout(FAREWELL, connection).await;
    }
}

#[cold]
fn log_refusal(client: &Rc<Client>, Refusal { failure, target }: Refusal) {
    PROCESS.unparsed_requests.inc();
    let unknown = Refused::unknown(Version::HTTP_2);
    unparsed::log(client, &Refused { target: target.unwrap_or(unknown.target), ..unknown }, failure);
}

/// h2 ends the connection of a client that breaks its rules, and with it every request on that.
#[cold]
fn log_broken_protocol(client: &Client, error: &hyper::Error) {
    let own = sources(error).filter_map(|source| source.downcast_ref::<h2::Error>()).find(|error| error.is_library());
    if let Some(error) = own {
        tracing::info!(peer = %client.peer.ip, %error, "closed the connection of a client that broke the rules of HTTP/2");
    }
}

fn builder(client: &Client) -> Builder<LocalExecutor> {
    let head_size = client.worker.routes().compiled.config().limits.head_size.0;
    let (mut builder, window) = (Builder::new(LocalExecutor), share::http2_connection_window());
    builder
        // A head that is just past the limit reaches the handler, whose refusal has a cause and an id, unlike that of h2.
        .max_header_list_size(u32::try_from(head_size.saturating_mul(2)).unwrap_or(u32::MAX))
        // A gRPC client puts all of its watches on one connection, and queues what is over this limit.
        .max_concurrent_streams(share::http2_streams())
        .max_pending_accept_reset_streams(256)
        // An upload to a slow upstream must not use up the window of the streams beside it.
        .initial_stream_window_size((window / 8).min(512 << 10))
        .initial_connection_window_size(window)
        .max_send_buf_size(Socket::read_size());
    builder
}

/// Whether the connection waits with bytes in its buffers: of replies, or of uploads.
fn stall(client: &Client, socket: &Socket, backlog: &Backlog) -> Option<Stall> {
    if socket.is_write_blocked() || !backlog.is_empty() {
        return Some(Stall { since: backlog.moved_at(), holds: Held::Bulk });
    }
    // A quiet gRPC stream is a request that has not ended too.
    let holds = Held::of_upload(Some(socket.received()));
    (client.state() == ConnectionState::Receiving && holds == Held::Bulk)
        .then(|| Stall { since: socket.moved_at(), holds })
}

/// Ready when the client has been idle, or has not read, for too long.
fn poll_timeout(client: &Client, socket: &mut Socket, backlog: &Backlog, cx: &Context<'_>) -> Poll<()> {
    client.note_wait(stall(client, socket, backlog));
    if socket.is_write_blocked() {
        return socket.poll_timeout(cx, client.download_limit);
    }
    let deadline = match client.state() {
        _ if !backlog.is_empty() => backlog.moved_at().deadline(client.download_limit),
        ConnectionState::New { since } | ConnectionState::Idle { since } => {
            client.idle_deadline(since.max(backlog.moved_at()))
        }
        ConnectionState::Receiving | ConnectionState::Answering => Moment::NEVER,
    };
    // The requests' tasks change all this without waking the connection's.
    let soonest = if client.worker.is_serving() { client.idle_limit.min(client.download_limit) } else { TICK };
    socket.poll_deadline(cx, deadline.min(Moment::now().deadline(soonest)))
}
