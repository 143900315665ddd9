//! How much one connection may take. Each figure follows the limit, and falls when memory is tight.

use super::descriptors;
use super::memory::{Pressure, limit, pressure};

/// Above this, a socket's buffers are left to the kernel's own tuning.
const LARGEST_SOCKET_BUFFER: u64 = 2 << 20;
/// Setting this restores a new socket's receive buffer, since the kernel doubles the value that it is given.
pub const USUAL_RECEIVE_BUFFER: usize = 64 << 10;
pub const SMALL_BUFFER: usize = 16 << 10;

#[inline]
pub fn is_tight() -> bool {
    pressure() >= Pressure::Tight
}

pub fn may_compress() -> bool {
    pressure() < Pressure::Short
}

/// How many short replies may be compressed at once. A compressor touches its memory only as it works, so measuring
/// would find out too late.
pub fn compressors() -> usize {
    usize::try_from(limit() / (2 << 20)).unwrap_or(usize::MAX)
}

/// How many small webhooks may be in flight while other requests are refused. They fit in a tenth of the budget.
pub fn reserved_webhooks() -> usize {
    usize::try_from(limit() / 10 / (256 << 10)).unwrap_or(usize::MAX)
}

/// How many bytes the copies of webhooks may take that are kept until their sources have answered.
pub fn webhook_copies() -> usize {
    usize::try_from(limit() / 8).unwrap_or(usize::MAX)
}

/// How many bytes the webhooks may hold that wait for the spool's disk.
pub fn spool_queue() -> usize {
    usize::try_from(limit() / 100 * 70).unwrap_or(usize::MAX)
}

/// What a socket may hold in each direction. `None` means no bound of ours.
pub fn socket_buffer() -> Option<usize> {
    Some(limit() / 2048).filter(|size| *size < LARGEST_SOCKET_BUFFER).map(|size| (size as usize).max(SMALL_BUFFER))
}

/// What a new upstream connection may hold. A burst opens its connections before any of them holds a byte, so their
/// number counts as well as what has been measured.
pub fn upstream_socket_buffer() -> Option<usize> {
    let is_crowded = socket_buffer().is_some_and(|size| (descriptors::open() * size) as u64 > limit() / 8);
    if is_tight() || is_crowded { Some(SMALL_BUFFER) } else { socket_buffer() }
}

/// How many requests one HTTP/2 client connection may have open. Each takes an upstream connection.
pub fn http2_streams() -> u32 {
    (limit() / (256 << 10)).min(descriptors::file_limit() as u64 / 8).clamp(16, 2048) as u32
}

/// How much of its request bodies one HTTP/2 client connection may send ahead.
pub fn http2_connection_window() -> u32 {
    (limit() / if is_tight() { 256 } else { 64 }).clamp(512 << 10, 16 << 20) as u32
}

/// How much of one reply an HTTP/2 upstream may send ahead.
pub fn http2_upstream_window() -> u32 {
    (if is_tight() { 0 } else { limit() / 2048 }).clamp(64 << 10, 512 << 10) as u32
}
