//! A copy of the request head that hyper is reading. When hyper refuses a head, it has often dropped the bytes already.
//!
//! The invariant: the copy begins exactly where hyper's next request does, or else there is none. A mended copy is read
//! again as a request, so a copy that began anywhere else would let a body pass for one.

use memchr::memchr_iter;

use crate::budget;

/// The room that the copy keeps between requests.
const USUAL_SIZE: usize = 8 << 10;

#[derive(Default)]
pub struct NextHead {
    copy: Vec<u8>,
    /// The line ends that directly follow the head, which hyper drops with it even if they begin a body.
    line_ends: Vec<u8>,
    position: Position,
}

/// Where in the stream hyper's last read has ended.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    InHead,
    /// So many bytes after a whole head, which hyper has not handed over yet.
    PastHead(usize),
    /// With so many bytes of it left.
    InBody(u64),
    /// Only hyper knows, after a chunked body or with pipelined requests.
    Unknown,
}

impl NextHead {
    #[inline]
    pub fn on_read(&mut self, mut bytes: &[u8]) {
        if let Position::InBody(left) = self.position {
            let Some(rest) = usize::try_from(left).ok().and_then(|left| bytes.get(left..)) else {
                self.position = Position::InBody(left - bytes.len() as u64);
                return;
            };
            (self.position, bytes) = (Position::InHead, rest);
        }
        match self.position {
            Position::InHead => self.extend(bytes),
            Position::PastHead(_) => self.position = Position::Unknown,
            Position::InBody(_) | Position::Unknown => {}
        }
    }

    #[inline]
    fn extend(&mut self, mut bytes: &[u8]) {
        // Empty lines may come before a request.
        while let ([], [b'\r' | b'\n', rest @ ..]) = (&self.copy[..], bytes) {
            bytes = rest;
        }
        let ends_empty_line = |at: &usize| {
            let mut before = bytes[..*at].iter().rev().chain(self.copy.iter().rev());
            matches!((before.next(), before.next()), (Some(b'\n'), _) | (Some(b'\r'), Some(b'\n')))
        };
        // Only a head that comes in one read, as nearly all do, takes the quick way.
        let skipped = if self.copy.is_empty() { without_empty_line(bytes) } else { 0 };
        if let Some(last) = memchr_iter(b'\n', &bytes[skipped..]).map(|at| skipped + at).find(ends_empty_line) {
            let (head, rest) = bytes.split_at(last + 1);
            self.line_ends = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).copied().collect();
            (self.position, bytes) = (Position::PastHead(rest.len()), head);
        } else {
            // A head that does not end stays in memory twice, until its connection is parked.
            budget::charge(bytes.len());
        }
        self.copy.extend_from_slice(bytes);
    }

    /// hyper has accepted the head. A chunked body has no length.
    #[inline]
    pub fn on_request(&mut self, body_length: Option<u64>) {
        let left = match self.position {
            Position::PastHead(read) => body_length.and_then(|length| length.checked_sub(read as u64)),
            _ => None,
        };
        self.position = left.map_or(Position::Unknown, Position::InBody);
        self.copy.clear();
        self.copy.shrink_to(USUAL_SIZE);
    }

    #[inline]
    pub fn is_lost(&self) -> bool {
        self.position == Position::Unknown
    }

    /// How much of a head has come, unless that is all of it.
    pub fn unfinished_length(&self) -> Option<usize> {
        (self.position == Position::InHead).then_some(self.copy.len())
    }

    /// Splits what hyper has given up on into the head, as far as it came, and what followed it. `unread` is the rest
    /// of hyper's buffer, with or without that head.
    pub fn into_refused(self, unread: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        match self.position {
            Position::InHead => Some((self.copy, Vec::new())),
            Position::PastHead(count) => {
                let kept = unread.get(unread.len().checked_sub(count - self.line_ends.len())?..)?;
                Some((self.copy, [&self.line_ends, kept].concat()))
            }
            Position::InBody(_) | Position::Unknown => None,
        }
    }
}

/// The length of a start of `bytes` in which no empty line begins. Blocks of a fixed size compile to a few vector
/// instructions, which is far less than stopping at the end of each line.
#[inline]
fn without_empty_line(bytes: &[u8]) -> usize {
    const BLOCK: usize = 32;
    let begins_none = |(block, next): &(&[u8; BLOCK], &[u8; BLOCK])| {
        let pairs = block.iter().zip(*next);
        !pairs.fold(false, |found, (byte, next)| found | ((*byte == b'\n') & (*next <= b'\r')))
    };
    let shifted = bytes.get(1..).unwrap_or_default();
    bytes.as_chunks().0.iter().zip(shifted.as_chunks().0).take_while(begins_none).count() * BLOCK
}
