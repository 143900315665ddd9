//! A file's bytes, held to the length that the reply has announced.

use std::fs::File;
use std::io::Read;
use std::task::{Context, Poll};

use crate::budget::{Descriptor, share};
use crate::failure::{Cause, Failure};
use crate::message::{Body, Piece, Transfer};
use crate::net::Buffer;
use crate::platform::Pipe;

/// What a download holds in memory at most, while its client has no room.
const CHUNK: usize = 64 << 10;
/// Below this, a copy is cheaper than the way through a pipe.
const WORTH_SPLICING: u64 = 64 << 10;

/// It reads on from the file's position. The file may grow or shrink meanwhile.
pub struct FileBody {
    pub file: File,
    pub remaining: u64,
    pub _descriptor: Descriptor,
}

impl FileBody {
    fn read(&mut self, transfer: Transfer) -> std::io::Result<Piece> {
        if transfer == Transfer::Splice
            && self.remaining > WORTH_SPLICING
            && let Some(mut pipe) = Pipe::take()
            // Not every file system can splice.
            && pipe.fill_from_file(&self.file, self.remaining).is_ok()
        {
            return Ok(Piece::Piped(pipe));
        }
        let most = if share::is_tight() { share::SMALL_BUFFER } else { CHUNK };
        let mut buffer = Buffer::borrow(self.remaining.min(most as u64) as usize);
        let length = self.file.read(buffer.as_mut_slice())?;
        buffer.truncate(length);
        Ok(Piece::Data(buffer))
    }
}

impl Body for FileBody {
    fn poll_piece(&mut self, _: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        if self.is_done() {
            return Poll::Ready(Ok(None));
        }
        let piece = self.read(transfer).map_err(|error| Cause::FileUnreadable.because(&error))?;
        if piece.length() == 0 {
            return Poll::Ready(Err(Cause::FileUnreadable.with("it became shorter while it was being sent")));
        }
        self.remaining -= piece.length();
        Poll::Ready(Ok(Some(piece)))
    }

    fn remaining(&self) -> Option<u64> {
        Some(self.remaining)
    }

    fn is_done(&self) -> bool {
        self.remaining == 0
    }
}
