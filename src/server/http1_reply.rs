//! Writing an HTTP/1 reply, and what its head promises of the connection.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::{Method, StatusCode, Version};

use super::ending::Ending;
use super::inbound::{Inbound, check_presence, poll_client};
use crate::http1::Framing;
use crate::http1::encoder::{write_head_end, write_reply_start};
use crate::message::{Body, Reply, RequestHead, name, write_field};
use crate::net::Socket;
use crate::proxy::{Client, Outgoing, Tunnel, Upload};
use crate::pump::{AfterWrite, Broken, Pump, WORTH_JOINING};
use crate::telemetry::{Custody, UploadProgress};

/// What a request has said of its reply, and of the connection.
pub struct Asked {
    version: Version,
    wants_body: bool,
    takes_trailers: bool,
    /// How the connection is closed, if this request turns out to be its last.
    closing: Ending,
    /// `None` if the connection may carry another request.
    ending: Option<Ending>,
    upload: Option<Rc<UploadProgress>>,
}

impl Asked {
    #[inline]
    pub fn by(head: &RequestHead, upload: Option<&Upload>) -> Self {
        // Some clients send a line end after a body, which would draw a reset that cuts the reply. nginx lingers too.
        let closing = if upload.is_some_and(|upload| upload.body.is_some()) { Ending::Linger } else { Ending::Close };
        Self {
            version: head.version,
            wants_body: head.method != Method::HEAD,
            takes_trailers: head.fields.has_token(name::TE, "trailers"),
            closing,
            ending: (!head.connection.persists(head.version)).then_some(closing),
            upload: upload.map(|upload| upload.progress.clone()),
        }
    }

    #[inline]
    pub fn custody(&self) -> Custody {
        self.upload.as_ref().map_or(Custody::Client, |upload| upload.custody.get())
    }

    /// Nobody knows where such a request ends.
    pub fn by_refused(head: &RequestHead) -> Self {
        Self { version: Version::HTTP_11, ending: Some(Ending::Linger), ..Self::by(head, None) }
    }
}

/// A reply whose head is ready to go.
pub enum Sending {
    Message(Message),
    Tunnel(Box<Tunnel>),
}

pub struct Message {
    pump: Pump,
    body: Outgoing,
    progress: Progress,
    ending: Option<Ending>,
    /// The request's body, if the reply has come before its end.
    early_upload: Option<Rc<UploadProgress>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Writing,
    /// What came before the failure is still written. The missing end of the framing then tells the client of the cut.
    CutShort,
    Written,
}

impl Sending {
    #[inline]
    pub fn new(mut reply: Reply<Outgoing>, asked: &mut Asked, client: &Client, inbound: &Rc<Inbound>) -> Self {
        let length = reply.body.remaining();
        let framing = (asked.wants_body && !reply.is_bodiless()).then_some(match length {
            Some(length) => Framing::Length(length),
            None if asked.version == Version::HTTP_10 => Framing::UntilClose,
            None => Framing::Chunked,
        });
        let joined = length.and_then(|length| usize::try_from(length).ok()).filter(|length| *length <= WORTH_JOINING);
        let mut head = Vec::with_capacity(reply.fields.size_hint() + 128 + joined.unwrap_or(0));
        head.extend_from_slice(inbound.take_interim());
        write_reply_start(&mut head, &reply, asked.version, framing);
        if reply.status == StatusCode::SWITCHING_PROTOCOLS
            && let Some(tunnel) = reply.body.take_tunnel(&mut head)
        {
            return Self::Tunnel(tunnel);
        }

        let early_upload = asked.upload.take().filter(|upload| !upload.is_complete.get());
        let may_persist = || {
            framing != Some(Framing::UntilClose)
                && !reply.fields.has_token(name::CONNECTION, "close")
                && client.worker.is_serving()
                && client.take_slot()
        };
        let ending = match early_upload {
            // Clients stop sending when they read of a close, so an upstream that has accepted would get only a part.
            Some(_) if !(reply.status.is_success() && inbound.is_being_read()) => Some(Ending::Linger),
            _ => asked.ending.or_else(|| (!may_persist()).then_some(asked.closing)),
        };
        // The client is told, so that it sends no request into the void.
        match ending {
            Some(_) => write_field(&mut head, name::CONNECTION, b"close"),
            None if asked.version == Version::HTTP_10 => write_field(&mut head, name::CONNECTION, b"keep-alive"),
            None => {}
        }
        write_head_end(&mut head, framing);
        let after_body = if ending == Some(Ending::Close) { AfterWrite::Closes } else { AfterWrite::StaysOpen };
        let mut pump = Pump::new(head, framing, after_body);
        if asked.takes_trailers {
            pump.allow_trailers(reply.fields.announced_trailers());
        }
        if !pump.wants_more() {
            reply.body.complete();
        }
        Self::Message(Message { pump, body: reply.body, progress: Progress::Writing, ending, early_upload })
    }

    /// Ready when the connection can take the next request. An error says how it ends instead.
    #[inline]
    pub fn poll(&mut self, client: &Client, inbound: &Rc<Inbound>, cx: &mut Context<'_>) -> Poll<Result<(), Ending>> {
        let socket = &mut *inbound.socket();
        let message = match self {
            Self::Message(message) => message,
            Self::Tunnel(tunnel) => {
                return tunnel
                    .poll(socket, cx)
                    .map(|is_sending| Err(if is_sending { Ending::Linger } else { Ending::Drop }));
            }
        };
        // An upstream that has answered early may still be taking the rest of the request.
        if message.poll_write(socket, cx)?.is_ready() && inbound.poll_released(cx).is_ready() {
            return Poll::Ready(match message.ending {
                _ if message.early_upload.as_ref().is_some_and(|upload| !upload.is_complete.get()) => {
                    Err(Ending::DiscardUpload)
                }
                Some(Ending::Close) if socket.has_buffered_input() => Err(Ending::Linger),
                ending => ending.map_or(Ok(()), Err),
            });
        }
        if let Some(record) = message.body.record().filter(|_| socket.is_write_blocked()) {
            record.download_wait.start();
        }
        // A client may have closed only its own side. It is taken to have left only if an upstream could keep it waiting.
        if message.body.record().is_some_and(|record| record.attempt.upstream.is_some()) {
            check_presence(client, socket, cx)?;
        }
        poll_client(client, socket, cx).map(Err)
    }
}

impl Message {
    #[inline]
    fn poll_write(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Ending>> {
        if self.progress == Progress::Writing {
            self.progress = match ready!(self.pump.poll(&mut self.body, socket, cx)) {
                Ok(()) => Progress::Written,
                Err(Broken::Socket) => return Poll::Ready(Err(Ending::Drop)),
                Err(Broken::Body(failure)) => {
                    self.body.record().into_iter().for_each(|record| record.fail(*failure.clone()));
                    Progress::CutShort
                }
            };
            self.body.complete();
        }
        if self.progress == Progress::CutShort {
            _ = ready!(self.pump.poll_write(socket, cx));
            // Without any framing, only a reset can show it.
            if self.pump.ends_by_close() {
                socket.reset_on_close();
            }
            return Poll::Ready(Err(Ending::Drop));
        }
        Poll::Ready(Ok(()))
    }
}
