//! The lines of a log of any size, in constant memory.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use crate::config::Files;

/// Far more than the longest request that a server takes, even with every byte escaped.
const MAX_LINE: usize = 1 << 20;

pub enum Line<'a> {
    Text(&'a [u8]),
    TooLong,
}

pub struct Lines {
    source: BufReader<DecodeReaderBytes<Box<dyn Read>, Vec<u8>>>,
    line: Vec<u8>,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        let source = Files::open(path)?;
        Ok(Self { source: BufReader::with_capacity(64 << 10, DecodeReaderBytes::new(source)), line: Vec::new() })
    }

    pub fn read(&mut self) -> io::Result<Option<Line<'_>>> {
        self.line.clear();
        let length = self.source.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut self.line)?;
        if length == MAX_LINE && !self.line.ends_with(b"\n") {
            self.source.skip_until(b'\n')?;
            return Ok(Some(Line::TooLong));
        }
        Ok((length > 0).then(|| Line::Text(self.line.trim_ascii())))
    }
}
