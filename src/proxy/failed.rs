//! Why a route has no reply of its own for a request.

use std::time::Duration;

use http::StatusCode;

use crate::failure::Failure;
use crate::message::Reply;
use crate::route::OverLimit;
use crate::upstream::{Delivery, ReplyBody, SendError};

pub struct Failed {
    pub failure: Failure,
    pub status: StatusCode,
    pub delivery: Delivery,
    pub retry_after: Option<Duration>,
    /// What the client gets instead of an error: an auth service's own refusal, or the redirect to the sign-in.
    pub reply: Option<Reply<ReplyBody>>,
}

impl Failed {
    /// For a request that has gone nowhere.
    #[cold]
    pub fn new(failure: impl Into<Failure>) -> Box<Self> {
        let failure = failure.into();
        let (status, retry_after) = (failure.cause.status(), failure.cause.retry_after());
        Box::new(Self { status, failure, delivery: Delivery::NotSent, retry_after, reply: None })
    }

    pub fn with_status(mut self: Box<Self>, status: StatusCode) -> Box<Self> {
        self.status = status;
        self
    }
}

impl From<OverLimit> for Box<Failed> {
    #[cold]
    fn from(OverLimit { cause, status, retry_after }: OverLimit) -> Self {
        let status = status.map_or(cause.status(), |status| status.0);
        Box::new(Failed { status, retry_after: retry_after.or(cause.retry_after()), ..*Failed::new(cause) })
    }
}

impl From<Box<SendError>> for Box<Failed> {
    #[cold]
    fn from(error: Box<SendError>) -> Self {
        Box::new(Failed { delivery: error.delivery, ..*Failed::new(error.failure) })
    }
}
