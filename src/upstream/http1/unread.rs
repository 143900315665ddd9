//! Keeping a request body that the upstream has left unread away from the next request on its connection.
//!
//! Go, Node and nginx drain such a body in the server. Python's http.server leaves it to each handler, and takes what is
//! left for the next request, so that another client gets the reply to it. No reply shows whether a body was read. So
//! there are three guards, each for what the one before may miss:
//!
//! 1. A connection that has carried a body is used again only if its address has passed the drain check.
//! 2. It is never used again if the body begins like a request. Any other body can only draw a parser's error.
//! 3. Such an error, in the next reply, is not passed on, and it undoes the check.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use http::{Method, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::connection::Connection;
use crate::http1::{Decoder, ReplyHead, ReplyReader, Reuse};
use crate::message::name;
use crate::net::Socket;
use crate::net::alarm::Moment;

/// With fewer bodies a second than this, reuse would save next to nothing, and the upstream is not troubled with a check.
const WORTH_CHECKING: u8 = 20;
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(300);
/// The most that the head of a reply to the check may take.
const MOST_HEAD: usize = 16 << 10;
/// How much of a body is looked at. No method is as long.
const START_LENGTH: usize = 32;

/// What one worker knows of whether an address drains request bodies.
pub struct Draining {
    authority: String,
    state: Cell<Knowledge>,
}

#[derive(Clone, Copy)]
enum Knowledge {
    /// `bodies` have been sent in the second that is running.
    Unknown {
        bodies: u8,
        second_ends: Moment,
        target: Target,
    },
    Checking,
    Drains,
    Distrusted {
        until: Moment,
    },
}

/// What the check asks about.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// `OPTIONS *`, which many servers answer without the application.
    Server,
    /// `OPTIONS /`, for one that refuses the asterisk as malformed, as nginx does.
    Root,
}

impl Knowledge {
    fn unknown(target: Target) -> Self {
        Self::Unknown { bodies: 0, second_ends: Moment::default(), target }
    }

    fn distrusted() -> Self {
        Self::Distrusted { until: Moment::now() + CHECK_AGAIN_AFTER }
    }
}

impl Draining {
    pub fn new(authority: String) -> Rc<Self> {
        Rc::new(Self { authority, state: Knowledge::unknown(Target::Server).into() })
    }

    #[inline]
    pub fn is_proven(&self) -> bool {
        matches!(self.state.get(), Knowledge::Drains)
    }

    pub fn distrust(&self) {
        self.state.set(Knowledge::distrusted());
    }

    /// Takes a connection that may hold an unread body. It is closed, after it has served for a check if one is due.
    pub fn retire(self: &Rc<Self>, connection: Box<Connection>) {
        let now = Moment::now();
        match self.state.get() {
            Knowledge::Unknown { second_ends, target, .. } if second_ends <= now => {
                self.state.set(Knowledge::Unknown { bodies: 1, second_ends: now + Duration::from_secs(1), target });
            }
            Knowledge::Unknown { bodies: bodies @ ..WORTH_CHECKING, second_ends, target } => {
                self.state.set(Knowledge::Unknown { bodies: bodies + 1, second_ends, target });
            }
            Knowledge::Unknown { target, .. } => {
                self.state.set(Knowledge::Checking);
                tokio::task::spawn_local(self.clone().check(connection, target));
                return;
            }
            Knowledge::Distrusted { until } if until <= now => self.state.set(Knowledge::unknown(Target::Server)),
            Knowledge::Distrusted { .. } | Knowledge::Checking | Knowledge::Drains => {}
        }
        connection.close();
    }

    async fn check(self: Rc<Self>, mut connection: Box<Connection>, target: Target) {
        let verdict = tokio::time::timeout(CHECK_TIMEOUT, self.judge(&mut connection.socket, target)).await;
        self.state.set(verdict.ok().flatten().unwrap_or_else(Knowledge::distrusted));
        connection.close();
    }

    /// An address drains if it answers a request after a body just as it answered the one before. The body is chunked,
    /// since a handler that reads bodies by itself seldom decodes chunks. Left unread, it is no request line.
    async fn judge(&self, socket: &mut Socket, target: Target) -> Option<Knowledge> {
        let path = if target == Target::Server { "*" } else { "/" };
        let head = format!(
            "OPTIONS {path} HTTP/1.1\r\nhost: {}\r\nuser-agent: internal-router drain check\r\n",
            self.authority
        );
        let before = ask(socket, &format!("{head}transfer-encoding: chunked\r\n\r\n2\r\n{{}}\r\n0\r\n\r\n")).await?;
        if before.reuse == Reuse::Never {
            let refuses_asterisk = target == Target::Server && before.reply.status == StatusCode::BAD_REQUEST;
            return refuses_asterisk.then(|| Knowledge::unknown(Target::Root));
        }
        let after = ask(socket, &format!("{head}\r\n")).await?;
        (after.reply.status == before.reply.status && !is_parser_error(&after)).then_some(Knowledge::Drains)
    }
}

/// The head of the reply, once its body has been read. `None` if there is no such reply, or more than one.
async fn ask(socket: &mut Socket, request: &str) -> Option<ReplyHead> {
    socket.write_all(request.as_bytes()).await.ok()?;
    socket.flush().await.ok()?;
    let (mut reader, mut buffer) = (ReplyReader::new(&Method::OPTIONS, MOST_HEAD), [0; 4096]);
    let mut receive = async |buffer: &mut [u8]| socket.read(buffer).await.ok().filter(|length| *length > 0);
    let (head, mut data) = loop {
        let length = receive(&mut buffer).await?;
        if let Some((head, used)) = reader.feed(&buffer[..length]).ok()? {
            break (head, used..length);
        }
    };
    let mut decoder = Decoder::new(head.reply.body);
    while decoder.decode(&mut buffer[data.clone()]).ok()?.used == data.len() {
        if decoder.is_done() || head.reuse == Reuse::Never {
            return Some(head);
        }
        data = 0..receive(&mut buffer).await?;
    }
    None
}

/// Whether a server could take the start of a body for a method and the space after it. `piece` is the first of the body.
#[inline]
pub fn may_begin_request(piece: &[u8], is_whole_body: bool) -> bool {
    // Python splits the line at all that Unicode calls a space, and at the four separators.
    let is_space = |byte: &u8| char::from(*byte).is_whitespace() || (0x1c..=0x1f).contains(byte);
    let start = &piece[..piece.len().min(START_LENGTH)];
    let spaces = start.iter().take_while(|byte| is_space(byte)).count();
    let letters = start[spaces..].iter().take_while(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte)).count();
    match start.get(spaces + letters) {
        Some(next) => is_space(next),
        None if is_whole_body && piece.len() == start.len() => false,
        None => letters < START_LENGTH,
    }
}

/// Whether this is how a server answers a line that is no request. Its page may quote that line. JSON or plain text is the
/// application's own answer, such as the one that an event source gives while it stops.
#[inline]
pub fn is_parser_error(head: &ReplyHead) -> bool {
    let is_page = || head.reply.fields.get(name::CONTENT_TYPE).is_none_or(|it| it.starts_with(b"text/html"));
    head.reuse == Reuse::Never && matches!(head.reply.status.as_u16(), 400 | 414 | 431 | 501 | 505) && is_page()
}
