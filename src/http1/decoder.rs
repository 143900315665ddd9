//! Finding the data and the end of a body.
//!
//! Framing is strict: only CRLF ends the lines around a chunk, and a size has at least one digit.

use super::framing::Framing;
use super::head::parse_field;
use crate::failure::{Cause, Failure};
use crate::message::{Fields, Name, name};

/// The most that a chunk's size line, and that all trailers together, may take.
const MAX_SIZE_LINE: u32 = 16 << 10;
const MAX_TRAILERS: usize = 64 << 10;

#[derive(Debug)]
pub struct Decoder {
    state: Position,
    /// The trailer section so far, unparsed.
    trailers: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Position {
    /// This many bytes are left, and at least one.
    Length(u64),
    UntilClose,
    SizeStart,
    Size {
        size: u64,
        line: u32,
    },
    /// After the digits, where spaces may come before an extension.
    AfterSize {
        size: u64,
        line: u32,
    },
    Extension {
        size: u64,
        line: u32,
    },
    SizeLineFeed {
        size: u64,
    },
    Data(u64),
    DataReturn,
    DataLineFeed,
    Trailers,
    Done,
}

/// What `decode` made of some input.
#[derive(Debug, PartialEq)]
pub struct Decoded {
    /// How much data now stands at the start of the buffer.
    pub length: usize,
    /// How much of the input belonged to the body. Any more follows its end.
    pub used: usize,
}

impl Decoder {
    #[inline]
    pub fn new(framing: Framing) -> Self {
        let state = match framing {
            Framing::Length(0) => Position::Done,
            Framing::Length(length) => Position::Length(length),
            Framing::Chunked => Position::SizeStart,
            Framing::UntilClose => Position::UntilClose,
        };
        Self { state, trailers: Vec::new() }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state == Position::Done
    }

    /// How many bytes are left, if that is known.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        match self.state {
            Position::Length(left) => Some(left),
            Position::Done if !self.has_trailers() => Some(0),
            _ => None,
        }
    }

    /// How many of the next bytes are sure to be data, so that they can be passed on unseen.
    pub fn opaque_length(&self) -> u64 {
        match self.state {
            Position::Length(left) | Position::Data(left) => left,
            Position::UntilClose => u64::MAX,
            _ => 0,
        }
    }

    /// Counts bytes of data. They must be no more than `opaque_length`.
    #[inline]
    pub fn skip(&mut self, count: u64) {
        self.state = match self.state {
            Position::Length(left) if left > count => Position::Length(left - count),
            Position::Length(_) => Position::Done,
            Position::Data(left) if left > count => Position::Data(left - count),
            Position::Data(_) => Position::DataReturn,
            other => other,
        };
    }

    /// Takes the next bytes from the connection, and moves their data to the start of the buffer.
    #[inline]
    pub fn decode(&mut self, buffer: &mut [u8]) -> Result<Decoded, Failure> {
        let (mut at, mut length) = (0, 0);
        while at < buffer.len() && !self.is_done() {
            let data = self.opaque_length().min((buffer.len() - at) as u64) as usize;
            if data == 0 {
                self.state = self.after(buffer[at]).ok_or_else(|| Cause::BadResponse.with("a chunk is malformed"))?;
                at += 1;
            } else {
                if at != length {
                    buffer.copy_within(at..at + data, length);
                }
                self.skip(data as u64);
                (at, length) = (at + data, length + data);
            }
        }
        Ok(Decoded { length, used: at })
    }

    /// The connection has ended, which only a body without any other framing may do.
    pub fn on_close(&mut self) -> Result<(), Failure> {
        if !matches!(self.state, Position::UntilClose | Position::Done) {
            return Err(Cause::CutShort.into());
        }
        self.state = Position::Done;
        Ok(())
    }

    /// The state after one byte of framing.
    fn after(&mut self, byte: u8) -> Option<Position> {
        let digit = char::from(byte).to_digit(16).map(u64::from);
        Some(match (self.state, byte) {
            (Position::SizeStart, _) => Position::Size { size: digit?, line: 1 },
            (Position::Size { line, .. } | Position::AfterSize { line, .. } | Position::Extension { line, .. }, _)
                if line > MAX_SIZE_LINE =>
            {
                return None;
            }
            (
                Position::Size { size, .. } | Position::AfterSize { size, .. } | Position::Extension { size, .. },
                b'\r',
            ) => Position::SizeLineFeed { size },
            (Position::Size { size, line } | Position::AfterSize { size, line }, b' ' | b'\t') => {
                Position::AfterSize { size, line: line + 1 }
            }
            (Position::Size { size, line } | Position::AfterSize { size, line }, b';') => {
                Position::Extension { size, line }
            }
            (Position::Size { size, line }, _) => {
                Position::Size { size: size.checked_mul(16)? + digit?, line: line + 1 }
            }
            (Position::Extension { size, line }, _) if byte != b'\n' => Position::Extension { size, line: line + 1 },
            (Position::SizeLineFeed { size: 0 }, b'\n') => Position::Trailers,
            (Position::SizeLineFeed { size }, b'\n') => Position::Data(size),
            (Position::DataReturn, b'\r') => Position::DataLineFeed,
            (Position::DataLineFeed, b'\n') => Position::SizeStart,
            (Position::Trailers, _) if self.trailers.len() < MAX_TRAILERS => {
                // Within the section, too, a line feed comes after a carriage return and only there.
                if (byte == b'\n') != self.trailers.ends_with(b"\r") {
                    return None;
                }
                self.trailers.push(byte);
                let is_end = self.trailers == b"\r\n" || self.trailers.ends_with(b"\r\n\r\n");
                if is_end { Position::Done } else { Position::Trailers }
            }
            _ => return None,
        })
    }

    pub fn has_trailers(&self) -> bool {
        self.trailers.len() > b"\r\n".len()
    }

    /// The trailers of a body that is done, once. As in a head, a line that cannot be passed on is dropped.
    pub fn take_trailers(&mut self) -> Option<Fields> {
        let mut trailers = Fields::default();
        for (text, value) in
            std::mem::take(&mut self.trailers).split_inclusive(|byte| *byte == b'\n').filter_map(parse_field)
        {
            trailers.append(Name::new(&text), value);
        }
        trailers.remove_hop_by_hop();
        trailers.remove(name::CONTENT_LENGTH);
        Some(trailers).filter(|trailers| !trailers.is_empty())
    }
}
