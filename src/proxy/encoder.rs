//! The gzip and zstd compressors. Setting one up costs more than a small reply, so each worker keeps a few.

use std::cell::RefCell;
use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};
use zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use crate::budget;

/// Level 2 of zlib-rs comes to about a tenth over nginx's level 6, in a third of the time.
const GZIP_LEVEL: u32 = 2;
/// At that level 16 KiB compresses as well as 32, and an open stream holds less.
const GZIP_WINDOW_LOG: u8 = 14;
const ZSTD_LEVEL: i32 = 1;
/// A 64 KiB window keeps what an open stream holds well under a megabyte.
const ZSTD_WINDOW_LOG: u32 = 16;
const SPARES: usize = 8;
const ENCODER_SIZE: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Gzip,
    Zstd,
}

impl Coding {
    /// How much is compressed before the worker's other requests get a turn: about 200 µs of work.
    pub fn slice(self) -> usize {
        if self == Self::Gzip { 64 << 10 } else { 192 << 10 }
    }
}

/// What must have been written once the input is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// Whatever is convenient; more input is at hand.
    Convenient,
    /// Enough for the client to decode all input so far.
    Flushed,
    Finished,
}

pub enum Encoder {
    Gzip(Compress),
    Zstd(CCtx<'static>),
}

thread_local! {
    static SPARE: RefCell<Vec<Encoder>> = const { RefCell::new(Vec::new()) };
}

impl Encoder {
    pub fn take(coding: Coding) -> io::Result<Self> {
        let fits = |encoder: &Self| matches!(encoder, Self::Gzip(_)) == (coding == Coding::Gzip);
        let spare = SPARE.with_borrow_mut(|spare| spare.iter().rposition(fits).map(|at| spare.remove(at)));
        budget::charge(if spare.is_some() { 0 } else { ENCODER_SIZE });
        match spare {
            Some(encoder) => Ok(encoder),
            None if coding == Coding::Gzip => {
                Ok(Self::Gzip(Compress::new_gzip(Compression::new(GZIP_LEVEL), GZIP_WINDOW_LOG)))
            }
            None => {
                let mut zstd = CCtx::try_create().ok_or(io::ErrorKind::OutOfMemory)?;
                zstd.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL)).map_err(zstd_error)?;
                zstd.set_parameter(CParameter::WindowLog(ZSTD_WINDOW_LOG)).map_err(zstd_error)?;
                Ok(Self::Zstd(zstd))
            }
        }
    }

    /// Keeps a compressor that has finished its stream for the next one.
    pub fn give_back(mut self) -> io::Result<()> {
        match &mut self {
            Self::Gzip(gzip) => gzip.reset(),
            Self::Zstd(zstd) => _ = zstd.reset(ResetDirective::SessionOnly).map_err(zstd_error)?,
        }
        SPARE.with_borrow_mut(|spare| {
            if spare.len() == SPARES {
                spare.remove(0);
            }
            spare.push(self);
        });
        Ok(())
    }

    /// Compresses all of `input` onto the end of `out`.
    pub fn encode(&mut self, mut input: &[u8], out: &mut Vec<u8>, until: Until) -> io::Result<()> {
        if matches!(self, Self::Zstd(_)) && until == Until::Finished {
            // With room for the worst case, zstd works straight from the input instead of copying it first.
            out.reserve(zstd_safe::compress_bound(input.len()));
        }
        loop {
            out.reserve(input.len() / 3 + 256);
            let (taken, is_done) = self.step(input, out, until)?;
            input = &input[taken..];
            if input.is_empty() && is_done {
                return Ok(());
            }
        }
    }

    /// Works until the input or the room in `out` is used up. Gives how much input it took, and whether it got there.
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>, until: Until) -> io::Result<(usize, bool)> {
        match self {
            Self::Gzip(gzip) => {
                let flush = match until {
                    Until::Convenient => FlushCompress::None,
                    Until::Flushed => FlushCompress::Sync,
                    Until::Finished => FlushCompress::Finish,
                };
                let before = gzip.total_in();
                let status = gzip.compress_vec(input, out, flush)?;
                let is_done =
                    if until == Until::Finished { status == Status::StreamEnd } else { out.len() < out.capacity() };
                Ok(((gzip.total_in() - before) as usize, is_done))
            }
            Self::Zstd(zstd) => {
                let (mut source, filled) = (InBuffer::around(input), out.len());
                let mut sink = OutBuffer::around_pos(out, filled);
                let end = match until {
                    Until::Convenient => ZSTD_EndDirective::ZSTD_e_continue,
                    Until::Flushed => ZSTD_EndDirective::ZSTD_e_flush,
                    Until::Finished => ZSTD_EndDirective::ZSTD_e_end,
                };
                let left = zstd.compress_stream2(&mut sink, &mut source, end).map_err(zstd_error)?;
                Ok((source.pos(), left == 0 || until == Until::Convenient))
            }
        }
    }
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
