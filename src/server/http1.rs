//! An HTTP/1 connection: read a head, handle the request, write the reply, and round again.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use super::ending::Ending;
use super::http1_reply::{Asked, Sending};
use super::inbound::{Inbound, poll_client_of};
use crate::failure::{Cause, Failure};
use crate::http1::{Framing, RequestReader};
use crate::message::RequestHead;
use crate::net::alarm::Moment;
use crate::proxy::{Client, ConnectionState, Held, Phase, Stall, Upload, handle, unparsed};
use crate::telemetry::counters::PROCESS;

/// Most webhooks come whole in this much. What follows a head is held until an upstream takes it, so it is no more.
const FIRST_READ: usize = 32 << 10;
/// An unfinished head past this counts as a stall.
const LONG_HEAD: usize = 16 << 10;
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

/// It ends only with an error, which says how to close.
pub async fn serve(client: &Rc<Client>, inbound: &Rc<Inbound>) -> Result<(), Ending> {
    loop {
        let mut sending = 'reply: {
            let answering = match read_head(client, inbound).await? {
                Next::Request(head, framing) => answer(client, inbound, head, framing),
                Next::Refused(sending) => break 'reply *sending,
            };
            answering.await?
        };
        poll_fn(|cx| sending.poll(client, inbound, cx)).await?;
    }
}

enum Next {
    Request(RequestHead, Framing),
    Refused(Box<Sending>),
}

/// What follows the head stays in the socket.
#[inline]
fn read_head(client: &Rc<Client>, inbound: &Rc<Inbound>) -> impl Future<Output = Result<Next, Ending>> {
    let (mut reader, since) = (RequestReader::default(), Moment::now());
    poll_fn(move |cx| {
        let socket = &mut *inbound.socket();
        while let Poll::Ready(read) = socket.poll_receive(cx, FIRST_READ) {
            let mut input = read.ok().filter(|input| !input.is_empty()).ok_or(Ending::Drop)?;
            match reader.feed(&input, &client.worker.routes().compiled.config().limits) {
                Ok(Some(((head, framing), used))) => {
                    input.advance(used);
                    socket.unread(input);
                    return Poll::Ready(Ok(Next::Request(head, framing)));
                }
                // A head that keeps trickling in must not keep the connection from its deadline.
                Ok(None) if client.idle_deadline(since) <= Moment::now() => break,
                Ok(None) => {}
                Err(_)
                    if reader.so_far().starts_with(HTTP2_PREFACE)
                        && matches!(client.state(), ConnectionState::New { .. }) =>
                {
                    socket.unread(reader.so_far().to_vec().into());
                    return Poll::Ready(Err(Ending::Http2));
                }
                Err(failure) => return Poll::Ready(Ok(Next::Refused(refuse(client, inbound, &reader, failure)))),
            }
        }
        let is_long = reader.so_far().len() > LONG_HEAD;
        client.note_wait(is_long.then(|| Stall { since: socket.moved_at(), holds: Held::Unclaimed }));
        socket.poll_deadline(cx, client.idle_deadline(since)).map(|()| Err(expire(client, &reader)))
    })
}

/// Runs the request up to the head of its reply. Its future is boxed, so that a connection keeps no room for it.
#[inline]
fn answer<'a>(
    client: &'a Rc<Client>,
    inbound: &'a Rc<Inbound>,
    head: RequestHead,
    framing: Framing,
) -> impl Future<Output = Result<Sending, Ending>> + use<'a> {
    let upload = Upload::of_request(client, &head.method, inbound.body(&head, framing));
    let mut asked = Asked::by(&head, upload.as_ref());
    let mut handling = Box::pin(handle(client.clone(), head, upload));
    poll_fn(move |cx| match handling.as_mut().poll(cx) {
        Poll::Ready(Ok(reply)) => Poll::Ready(Ok(Sending::new(reply, &mut asked, client, inbound))),
        Poll::Ready(Err(_)) => Poll::Ready(Err(Ending::Drop)),
        Poll::Pending => poll_client_of(asked.custody(), client, &mut inbound.socket(), cx).map(Err),
    })
}

#[cold]
fn refuse(client: &Rc<Client>, inbound: &Rc<Inbound>, reader: &RequestReader, failure: Failure) -> Box<Sending> {
    PROCESS.unparsed_requests.inc();
    let refused = reader.refused();
    let mut asked = Asked::by_refused(&refused.head);
    Sending::new(unparsed::refuse(client, refused, failure), &mut asked, client, inbound).into()
}

/// A connection's time is up. If it was in the middle of a head, that is a request which gets no answer.
#[cold]
fn expire(client: &Rc<Client>, reader: &RequestReader) -> Ending {
    if !reader.so_far().is_empty() {
        let is_closing = matches!(client.worker.phase.get(), Phase::Closing { .. });
        unparsed::log(client, &reader.refused(), if is_closing { Cause::Shutdown } else { Cause::HeadTimeout }.into());
    }
    Ending::Drop
}
