//! What a source's reply says about a webhook.

use std::task::{Context, Poll};
use std::time::Duration;

use http::StatusCode;
use tokio::time::timeout;

use crate::failure::Failure;
use crate::message::{Body, Name, Piece, Reply, Transfer, next_piece};
use crate::upstream::ReplyBody;

/// One router tells another in front of it, in the words of RFC 9209, what its own errors mean for a webhook.
pub const PROXY_STATUS: Name<'static> = Name::new("Proxy-Status");
/// The source is not in DNS. Without this, the router in front would count every made-up name as a lost webhook.
pub const NO_SUCH_SOURCE: &[u8] = b"internal-router; error=dns_error";
/// The source gave no answer. Without this, the router in front would take the 502 for a refusal, and send it again.
pub const UNANSWERED: &[u8] = b"internal-router; error=http_response_incomplete";

/// How an event source of Argo's answers, with 400, while it stops.
const INACTIVE: &[u8] = b"endpoint is inactive";
/// How long a 400's text may take to follow its head.
const TEXT_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Taken,
    /// Argo's "endpoint is inactive". Only `read` tells it from another 400.
    Inactive,
    /// Any other status that is no 2xx.
    NotTaken(StatusCode),
    /// A router in between has sent it, and got no answer.
    Unanswered,
    /// A router in between does not find the source in DNS.
    NoSuchSource,
}

impl Answer {
    #[inline]
    pub fn of_head<B>(reply: &Reply<B>) -> Self {
        if reply.status.is_success() {
            return Self::Taken;
        }
        match reply.fields.get(PROXY_STATUS) {
            Some(NO_SUCH_SOURCE) => Self::NoSuchSource,
            Some(UNANSWERED) => Self::Unanswered,
            _ => Self::NotTaken(reply.status),
        }
    }

    /// Looks at the start of the body where the head is not enough. The reply stays whole.
    pub async fn read(reply: &mut Reply<ReplyBody>) -> Self {
        let answer = Self::of_head(reply);
        if answer != Self::NotTaken(StatusCode::BAD_REQUEST) {
            return answer;
        }
        let (mut start, mut next) = (Vec::new(), None);
        let read_start = async {
            while start.len() < INACTIVE.len() && next.is_none() {
                match next_piece(&mut reply.body).await {
                    Ok(Some(Piece::Data(data))) => start.extend_from_slice(&data),
                    other => next = Some(other),
                }
            }
        };
        let _ = timeout(TEXT_TIMEOUT, read_start).await;
        let is_inactive = start.starts_with(INACTIVE);
        reply.body = ReplyBody::Stream(Box::new(Peeked { start, next, rest: std::mem::take(&mut reply.body) }));
        if is_inactive { Self::Inactive } else { answer }
    }

    /// Puts the answer into words for the log and the status page.
    pub fn describe(self, status: StatusCode) -> String {
        match self {
            Self::Inactive => format!("{ANSWERED} {status}: endpoint is inactive"),
            Self::Taken | Self::NotTaken(_) => format!("{ANSWERED} {status}"),
            Self::Unanswered => "the next router has sent it, and got no answer".into(),
            Self::NoSuchSource => "the next router does not find the source in DNS".into(),
        }
    }
}

/// How the message about a refusal begins. Stored entries are told from lost ones by it, so it must never change.
pub const ANSWERED: &str = "the source answered";

/// A body whose start has been read already.
struct Peeked {
    start: Vec<u8>,
    /// What has followed the start, if that was no data.
    next: Option<Result<Option<Piece>, Failure>>,
    rest: ReplyBody,
}

impl Body for Peeked {
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        if !self.start.is_empty() {
            return Poll::Ready(Ok(Some(Piece::Data(std::mem::take(&mut self.start).into()))));
        }
        self.next.take().map_or_else(|| self.rest.poll_piece(cx, transfer), Poll::Ready)
    }

    fn remaining(&self) -> Option<u64> {
        Some(self.rest.remaining()? + self.start.len() as u64)
    }

    fn is_done(&self) -> bool {
        self.start.is_empty() && matches!(self.next, None | Some(Ok(None))) && self.rest.is_done()
    }
}
