//! A copy of a webhook's body, made as it goes to its source, so that it can still be stored if the source refuses it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll, ready};

use bytes::Bytes;

use crate::budget::{Reservation, share};
use crate::failure::{Cause, Failure};
use crate::message::{Body, Piece, Transfer};
use crate::upstream::RequestBody;

/// By default an event source refuses a larger body, so a copy of one would be of no use.
const LARGEST: usize = 1 << 20;

static COPIED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The copies of other webhooks have used up their share of the memory.
pub struct NoRoom;

pub struct BodyCopy(Rc<RefCell<Recording>>);

struct Recording {
    /// What has not been read yet. It is gone once the body has been taken back.
    rest: Option<RequestBody>,
    /// `None` if the body has turned out too large, or broken.
    copy: Option<(Vec<u8>, Reservation)>,
}

impl BodyCopy {
    /// Puts a body that records itself in the place of `body`. It gives `None` for one that is known to be too large.
    #[inline]
    pub fn record(body: &mut Option<RequestBody>) -> Result<Option<Self>, NoRoom> {
        let announced = body.as_ref().and_then(|body| body.remaining()).unwrap_or(0);
        let Some(length) = usize::try_from(announced).ok().filter(|length| *length <= LARGEST) else { return Ok(None) };
        let reservation = Reservation::take(&COPIED_BYTES, length, share::webhook_copies()).ok_or(NoRoom)?;
        let has_body = body.is_some();
        let recording = Rc::new(RefCell::new(Recording { rest: body.take(), copy: Some((Vec::new(), reservation)) }));
        if has_body {
            *body = Some(Box::new(RecordingBody(recording.clone())));
        }
        Ok(Some(Self(recording)))
    }

    /// Whether `take_back` would give the whole body.
    pub fn is_whole(&self) -> bool {
        self.0.borrow().copy.is_some()
    }

    /// Gives what has been read, and the rest. An upload to the source that is still under way then fails.
    pub fn take_back(self) -> UnsentBody {
        let Recording { rest, copy } = &mut *self.0.borrow_mut();
        let (start, reservation) = copy.take().unzip();
        UnsentBody { start: start.unwrap_or_default().into(), rest: rest.take(), _reservation: reservation }
    }
}

/// A body for the spool, of which the start may be in memory.
pub struct UnsentBody {
    pub start: Bytes,
    pub rest: Option<RequestBody>,
    _reservation: Option<Reservation>,
}

impl From<Option<RequestBody>> for UnsentBody {
    fn from(rest: Option<RequestBody>) -> Self {
        Self { start: Bytes::new(), rest, _reservation: None }
    }
}

struct RecordingBody(Rc<RefCell<Recording>>);

impl Body for RecordingBody {
    fn poll_piece(&mut self, cx: &mut Context<'_>, _: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let Recording { rest, copy } = &mut *self.0.borrow_mut();
        let rest = rest.as_mut().ok_or(Cause::UploadBroken)?;
        let piece = ready!(rest.poll_piece(cx, Transfer::Copy)).inspect_err(|_| *copy = None)?;
        if let (Some(Piece::Data(data)), Some((bytes, reservation))) = (&piece, copy.as_mut()) {
            let length = bytes.len() + data.len();
            if length <= LARGEST && reservation.grow_to(length, share::webhook_copies()) {
                bytes.reserve(data.len() + rest.remaining().unwrap_or(0) as usize);
                bytes.extend_from_slice(data);
            } else {
                *copy = None;
            }
        }
        Poll::Ready(Ok(piece))
    }

    fn remaining(&self) -> Option<u64> {
        self.0.borrow().rest.as_ref()?.remaining()
    }

    fn is_done(&self) -> bool {
        self.0.borrow().rest.as_ref().is_some_and(|rest| rest.is_done())
    }
}
