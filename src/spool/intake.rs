//! Storing a webhook as its body comes in. It holds one piece in memory at a time, however large the body is.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::Spool;
use super::source::Arrival;
use super::store::{Completeness, Durability, Envelope};
use crate::failure::{Cause, Failure};
use crate::message::{Piece, next_piece};
use crate::upstream::RequestBody;

const PIECE_BYTES: usize = 64 << 10;
/// A sender may have waited 5 s for its source already, and GitHub waits 10 s in all.
const DISK_TIMEOUT: Duration = Duration::from_secs(4);

/// A request's body, with its route's limits.
pub struct Upload {
    body: Option<RequestBody>,
    /// What has been read beyond the last piece.
    rest: Bytes,
    limit: u64,
    timeout: Duration,
}

impl Upload {
    pub fn new(body: Option<RequestBody>, limit: u64, timeout: Duration) -> Self {
        Self { body, rest: Bytes::new(), limit, timeout }
    }

    async fn next_piece(&mut self) -> Result<(Bytes, Completeness), Cause> {
        let mut piece = BytesMut::new();
        loop {
            piece.extend_from_slice(&self.rest.split_to(self.rest.len().min(PIECE_BYTES - piece.len())));
            if !self.rest.is_empty() {
                return Ok((piece.freeze(), Completeness::MoreToCome));
            }
            let Some(body) = &mut self.body else { return Ok((piece.freeze(), Completeness::Complete)) };
            let next = timeout(self.timeout, next_piece(&mut **body)).await.map_err(|_| Cause::UploadTimeout)?;
            match next.map_err(|failure| failure.cause)? {
                Some(Piece::Data(data)) => self.rest = data.into_bytes(),
                Some(Piece::Piped(_) | Piece::Trailers(_)) => {}
                None => self.body = None,
            }
            self.limit = self.limit.checked_sub(self.rest.len() as u64).ok_or(Cause::BodyTooLarge)?;
        }
    }
}

/// How much of a webhook the store has.
enum Progress {
    Nothing { envelope: Box<Envelope>, fields: Bytes },
    Begun { id: i64, offset: u64 },
}

impl Spool {
    /// Gives the webhook's id once all of it is on the disk. What is left of one that fails is removed by the keeper.
    ///
    /// `on_received` is called when the whole body has come. From then on the webhook is stored even if its sender leaves,
    /// since a write that has begun cannot be taken back.
    pub async fn store(
        self: &Arc<Self>,
        arrival: Arrival,
        (envelope, fields): (Envelope, Bytes),
        mut upload: Upload,
        on_received: impl FnOnce(),
    ) -> Result<i64, Failure> {
        arrival.begin_storing();
        let mut progress = Progress::Nothing { envelope: envelope.clone().into(), fields };
        let last_piece = loop {
            match upload.next_piece().await? {
                (piece, Completeness::Complete) => break piece,
                (piece, more) => {
                    let (id, offset) = self.add_piece(&arrival, progress, piece, more).await?;
                    progress = Progress::Begun { id, offset };
                }
            }
        };
        on_received();
        let (spool, (reply, result)) = (self.clone(), oneshot::channel());
        spawn_local(async move {
            let stored = spool.add_piece(&arrival, progress, last_piece, Completeness::Complete).await;
            spool.stored.add(stored.is_ok().into());
            if let Err(Err(failure)) = reply.send(stored.map(|(id, _)| id)) {
                spool.report_loss(envelope, Cause::ClientGone.status(), failure.to_string());
            }
        });
        result.await.unwrap_or_else(|_| Err(Cause::Shutdown.into()))
    }

    /// Gives the webhook's id, and the length of its body so far.
    async fn add_piece(
        self: &Arc<Self>,
        arrival: &Arrival,
        progress: Progress,
        piece: Bytes,
        completeness: Completeness,
    ) -> Result<(i64, u64), Failure> {
        let durability = if completeness == Completeness::Complete { Durability::Synced } else { Durability::Written };
        let (spool, source, length) = (self.clone(), arrival.source.clone(), piece.len() as u64);
        let added = self.ask(&arrival.source, durability, move |store| {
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
            if !store.append(id, offset, &piece, completeness)? {
                return Ok(Err(Cause::SpoolUnavailable.with("the store has lost the start of the body")));
            }
            Ok(Ok((id, offset + length)))
        });
        timeout(DISK_TIMEOUT, added).await.map_err(|_| Cause::SpoolUnavailable.with("its disk is too slow"))??
    }
}
