//! Bytes on their way from one socket to another.
//!
//! A worker reads into a large block, and gets the block back as soon as the bytes have been passed on. Whoever must wait
//! first calls `keep`, which moves them to an allocation of their own size. So a connection that waits holds no block.

use std::cell::RefCell;
use std::ops::{Deref, Range};

use bytes::{Buf, Bytes};

/// Linux sends just under 64 KiB at a time, so passing on a full 128 KiB would cost a third, tiny packet.
pub const BLOCK_SIZE: usize = 128_000;
const MOST_SPARE: usize = 2;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub struct Buffer(Storage);

enum Storage {
    Own(Block, Range<usize>),
    Shared(Bytes),
}

/// One of `BLOCK_SIZE` goes back to the worker when it is dropped.
struct Block(Vec<u8>);

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.0.len() == BLOCK_SIZE {
            give_back(std::mem::take(&mut self.0));
        }
    }
}

fn give_back(block: Vec<u8>) {
    let _ = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.len() < MOST_SPARE {
            spare.push(block);
        }
    });
}

impl Buffer {
    /// Room to read `length` bytes into, which is at most `BLOCK_SIZE`.
    #[inline]
    pub fn borrow(length: usize) -> Self {
        let block = SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| vec![0; BLOCK_SIZE]);
        Self(Storage::Own(Block(block), 0..length))
    }

    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        if let Storage::Shared(bytes) = &self.0 {
            *self = bytes.to_vec().into();
        }
        match &mut self.0 {
            Storage::Own(block, range) => &mut block.0[range.clone()],
            Storage::Shared(_) => &mut [],
        }
    }

    /// Drops bytes from the front.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        match &mut self.0 {
            Storage::Own(_, range) => range.start += count,
            Storage::Shared(bytes) => bytes.advance(count),
        }
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        match &mut self.0 {
            Storage::Own(_, range) => range.end = range.end.min(range.start + length),
            Storage::Shared(bytes) => bytes.truncate(length),
        }
    }

    /// Gives the worker's block back, if the bytes are in one.
    #[inline]
    pub fn keep(&mut self) {
        if matches!(&self.0, Storage::Own(block, range) if block.0.len() == BLOCK_SIZE && range.len() < BLOCK_SIZE) {
            *self = self.to_vec().into();
        }
    }

    pub fn into_bytes(mut self) -> Bytes {
        match &mut self.0 {
            Storage::Own(block, _) if block.0.len() == BLOCK_SIZE => Bytes::copy_from_slice(&self),
            Storage::Own(block, range) => {
                let mut bytes = Bytes::from(std::mem::take(&mut block.0));
                bytes.truncate(range.end);
                bytes.advance(range.start);
                bytes
            }
            Storage::Shared(bytes) => std::mem::take(bytes),
        }
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Own(block, range) => &block.0[range.clone()],
            Storage::Shared(bytes) => bytes,
        }
    }
}

impl From<Vec<u8>> for Buffer {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        let range = 0..bytes.len();
        Self(Storage::Own(Block(bytes), range))
    }
}

impl From<Bytes> for Buffer {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Shared(bytes))
    }
}
