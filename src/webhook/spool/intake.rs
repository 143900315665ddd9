//! Storing a webhook as its body comes in, one piece at a time.
//!
//! Memory is bounded twice, whatever the disk does. A large body is read only as its pieces get one of a few permits
//! for the writer's queue, so that TCP holds its sender back. And the webhooks that wait for a permit have a share of
//! the budget, beyond which they are refused.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::Spool;
use super::source::Arrival;
use super::store::{Completeness, Durability, Envelope};
use crate::budget::{self, Pressure, Reservation, share};
use crate::failure::{Cause, Failure};
use crate::message::{Piece, next_piece};
use crate::telemetry::{Custody, Record, Stage};
use crate::webhook::body_copy::UnsentBody;

const PIECE_BYTES: usize = 64 << 10;
/// A socket that nobody reads takes no more than this from its peer.
const SOCKET_BYTES: u64 = 128 << 10;
/// What a waiting webhook takes besides its body: its head, its task and its socket.
const WAITING_OVERHEAD: usize = 16 << 10;

/// There are enough for two transactions, so that the next is gathered while one is being synced.
static QUEUE_PERMITS: Semaphore = Semaphore::const_new(64);
static WAITING_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A request's body, with its route's limits.
pub struct Upload {
    /// Its `start` is what has been read beyond the last piece.
    body: UnsentBody,
    /// It comes before `start`, and is longer than a piece only after `read_ahead`.
    piece: BytesMut,
    /// How much more may be read.
    limit: u64,
    timeout: Duration,
}

impl Upload {
    pub fn new(body: UnsentBody, limit: u64, timeout: Duration) -> Result<Self, Cause> {
        let limit = limit.checked_sub(body.start.len() as u64).ok_or(Cause::BodyTooLarge)?;
        Ok(Self { body, piece: BytesMut::new(), limit, timeout })
    }

    /// How many bytes are left, if that is known.
    fn remaining(&self) -> Option<u64> {
        let unread = self.body.rest.as_ref().map_or(Some(0), |rest| rest.remaining())?;
        Some(unread + (self.body.start.len() + self.piece.len()) as u64)
    }

    /// Fills the piece from what the sender has sent already. `None` if that is not enough.
    fn fill_piece(&mut self) -> Result<Option<Completeness>, Cause> {
        loop {
            let ahead = &mut self.body.start;
            let room = PIECE_BYTES.saturating_sub(self.piece.len());
            self.piece.extend_from_slice(&ahead.split_to(ahead.len().min(room)));
            if !ahead.is_empty() || self.piece.len() > PIECE_BYTES {
                return Ok(Some(Completeness::MoreToCome));
            }
            // Even an empty view would keep the last read's memory.
            *ahead = Bytes::new();
            if self.body.rest.is_none() {
                return Ok(Some(Completeness::Complete));
            }
            if unconstrained(self.read()).now_or_never().transpose()?.is_none() {
                return Ok(None);
            }
        }
    }

    fn take_piece(&mut self) -> Bytes {
        let is_long = self.piece.len() > PIECE_BYTES;
        let piece = if is_long { self.piece.split_to(PIECE_BYTES) } else { std::mem::take(&mut self.piece) };
        piece.freeze()
    }

    /// Reads the rest of a body that its socket would hold anyway. It takes less memory here, since the kernel frees
    /// nothing of a packet that has been read in part.
    async fn read_ahead(&mut self) -> Result<(), Cause> {
        let Some(remaining) = self.remaining().filter(|bytes| *bytes <= SOCKET_BYTES) else { return Ok(()) };
        self.piece.reserve(remaining as usize - self.piece.len());
        while self.body.rest.is_some() {
            self.piece.extend_from_slice(&std::mem::take(&mut self.body.start));
            self.read().await?;
        }
        Ok(())
    }

    async fn wait_for_permit(&mut self) -> Result<SemaphorePermit<'static>, Cause> {
        let mut permit = pin!(QUEUE_PERMITS.acquire().map_err(|_| Cause::Shutdown));
        tokio::select! {
            biased;
            permit = &mut permit => return permit,
            read = self.read_ahead() => read?,
        }
        permit.await
    }

    async fn read(&mut self) -> Result<(), Cause> {
        let Some(rest) = &mut self.body.rest else { return Ok(()) };
        match next_piece(&mut **rest).await.map_err(|failure| failure.cause)? {
            Some(Piece::Data(data)) => self.body.start = data.into_bytes(),
            Some(Piece::Piped(_) | Piece::Trailers(_)) => {}
            None => self.body.rest = None,
        }
        self.limit = self.limit.checked_sub(self.body.start.len() as u64).ok_or(Cause::BodyTooLarge)?;
        Ok(())
    }
}

/// How much of a webhook the store has.
enum Progress {
    Nothing { envelope: Box<Envelope>, fields: Bytes },
    Begun { id: i64, offset: u64 },
}

/// A piece with its permit for the writer's queue.
struct Queued {
    data: Bytes,
    completeness: Completeness,
    _permit: SemaphorePermit<'static>,
}

/// What a webhook holds while it waits for the disk, if it has so many bytes left.
fn waiting_size(remaining: Option<u64>) -> usize {
    remaining.map_or(SOCKET_BYTES, |bytes| bytes.min(SOCKET_BYTES)) as usize + WAITING_OVERHEAD
}

fn overloaded() -> Failure {
    Cause::SpoolUnavailable.with("its disk is too slow, and no more webhooks can wait for it")
}

/// Fails unless one more webhook of this length could wait for the disk.
#[inline]
pub(super) fn check_queue(length: u64) -> Result<(), Failure> {
    let waiting = WAITING_BYTES.load(Relaxed);
    // As on their way to a source, small webhooks are still taken when other requests no longer are.
    let refused_from = if length <= SOCKET_BYTES { Pressure::Critical } else { Pressure::Exhausted };
    let is_full = || {
        waiting + waiting_size(Some(length)) > share::spool_queue()
            || (budget::pressure() >= refused_from && QUEUE_PERMITS.available_permits() == 0)
    };
    if waiting > 0 && is_full() { Err(overloaded()) } else { Ok(()) }
}

impl Spool {
    /// Gives the webhook's id once all of it is on the disk. What is left of one that fails is removed by the writer.
    ///
    /// It waits for the disk for as long as that takes, since only the outcome of the write tells the webhook's fate.
    pub async fn store(
        self: &Arc<Self>,
        arrival: &Arrival,
        (envelope, fields): (Envelope, Bytes),
        mut upload: Upload,
        record: &mut Record,
    ) -> Result<i64, Failure> {
        arrival.begin_storing();
        let upload_state = record.upload.clone().unwrap_or_default();
        let mut progress = Progress::Nothing { envelope: envelope.clone().into(), fields };
        loop {
            let size = waiting_size(upload.remaining());
            let waiting = Reservation::take(&WAITING_BYTES, size, share::spool_queue()).ok_or_else(overloaded)?;
            upload_state.custody.set(Custody::Spool);
            let permit = upload.wait_for_permit().await?;
            let Some(completeness) = upload.fill_piece()? else {
                // A slow sender holds no permit, and is a stalled upload like any other.
                drop((permit, waiting));
                upload_state.custody.set(Custody::Router);
                timeout(upload.timeout, upload.read()).await.map_err(|_| Cause::UploadTimeout)??;
                continue;
            };
            if let Some(note) = record.webhook.as_mut().filter(|_| completeness == Completeness::Complete) {
                note.stage = Stage::Committing;
            }
            let piece = Queued { data: upload.take_piece(), completeness, _permit: permit };
            let (id, offset) = self.add_piece(arrival, progress, piece).await?;
            if completeness == Completeness::Complete {
                self.stored.inc();
                let identity = record.webhook.as_ref().map(|note| note.identity.clone()).unwrap_or_default();
                self.ledger.add(envelope.record(id, &identity));
                return Ok(id);
            }
            progress = Progress::Begun { id, offset };
        }
    }

    /// Gives the webhook's id, and the length of its body so far.
    async fn add_piece(
        self: &Arc<Self>,
        arrival: &Arrival,
        progress: Progress,
        piece: Queued,
    ) -> Result<(i64, u64), Failure> {
        let is_last = piece.completeness == Completeness::Complete;
        let durability = if is_last { Durability::Synced } else { Durability::Written };
        let (spool, source, length) = (self.clone(), arrival.source.clone(), piece.data.len() as u64);
        let added = self.run_for(&arrival.source, durability, move |store| {
            // The job takes the whole piece, so that its permit is given back only when its bytes are.
            let piece = piece;
            // The sums are read here, since other webhooks of the same transaction count too.
            let (total, of_source) = (store.total()?.bytes, store.tally(&source.name)?.bytes);
            let room = spool.shared().check_room(total, of_source, length);
            if let Err(failure) = room {
                // Other large webhooks may be coming in, and need this one's room at once.
                if let Progress::Begun { id, .. } = progress {
                    store.remove(id)?;
                }
                return Ok(Err(failure));
            }
            let (id, offset) = match progress {
                Progress::Nothing { envelope, fields } => (store.begin(&envelope, &fields)?, 0),
                Progress::Begun { id, offset } => (id, offset),
            };
            if !store.append(id, offset, &piece.data, piece.completeness)? {
                return Ok(Err(Cause::SpoolUnavailable.with("the store has lost the start of the body")));
            }
            Ok(Ok((id, offset + length)))
        });
        added.await?
    }
}
