//! All that differs between operating systems.

mod listener;
mod memory;
mod pipe;
pub mod private;
mod signals;
#[cfg(target_os = "linux")]
mod sock_diag;
pub mod tcp;
mod timer;

use std::io;

use tokio::net::TcpStream;

pub use self::listener::Listener;
pub use self::memory::{MemoryLimit, MemoryMeter};
pub use self::pipe::Pipe;
pub use self::signals::{Signal, Signals};
pub use self::timer::Timer;

/// The process's own use of the machine, for metrics.
pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub open_files: u64,
}

#[cfg(target_os = "linux")]
pub fn usage() -> Option<Usage> {
    let process = procfs::process::Process::myself().ok()?;
    let stat = process.stat().ok()?;
    Some(Usage {
        cpu_seconds: (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64,
        resident_bytes: stat.rss * procfs::page_size(),
        open_files: process.fd_count().ok()? as u64,
    })
}

#[cfg(not(target_os = "linux"))]
pub fn usage() -> Option<Usage> {
    None
}

/// What has become of the bytes that were written to a socket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SendQueue {
    /// Written, but not acknowledged by the peer.
    pub bytes: u32,
    /// How many retransmissions or window probes in a row the peer has left unanswered.
    pub unanswered: u8,
}

/// `None` if the connection has ended, or the system does not say.
#[cfg(target_os = "linux")]
pub fn send_queue(tcp: &TcpStream) -> Option<SendQueue> {
    let (bytes, unanswered) = sock_diag::SockDiag::open()?.send_queue(tcp.local_addr().ok()?, tcp.peer_addr().ok()?)?;
    Some(SendQueue { bytes, unanswered })
}

#[cfg(not(target_os = "linux"))]
pub fn send_queue(_: &TcpStream) -> Option<SendQueue> {
    None
}

/// Bounds what waits in a socket to be sent. Unlike a small send buffer, that does not slow a distant peer.
#[cfg(target_os = "linux")]
pub fn limit_unsent(socket: &socket2::Socket, bytes: usize) {
    // A socket that refuses the option just holds more.
    let _ = socket.set_tcp_notsent_lowat(u32::try_from(bytes).unwrap_or(u32::MAX));
}

#[cfg(not(target_os = "linux"))]
pub fn limit_unsent(_: &socket2::Socket, _: usize) {}

/// Raises the soft limit on descriptors as far as it goes, and returns it.
pub fn raise_file_limit() -> u64 {
    rlimit::increase_nofile_limit(1 << 20).unwrap_or(1024)
}

/// Whether the process or the machine has run out of descriptors. The numbers are the same on every Unix.
pub fn is_out_of_files(error: &io::Error) -> bool {
    cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24))
}

/// Lets a restart bind while old connections linger. On Windows the same option would share the port instead.
pub fn allow_quick_rebind(socket: &socket2::Socket) -> io::Result<()> {
    if cfg!(unix) { socket.set_reuse_address(true) } else { Ok(()) }
}

/// Tells a file from another that takes its name. Windows needs no such id, since an open file cannot be replaced
/// there.
#[cfg(unix)]
pub fn file_id(metadata: &std::fs::Metadata) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(not(unix))]
pub fn file_id(_: &std::fs::Metadata) -> Option<u64> {
    None
}

/// It changes when a file is written to or replaced, unless two writes fall within one step of the file system's clock.
/// Only Unix has one, since only it has a time of change that no program can set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStamp {
    device_and_inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl FileStamp {
    #[cfg(unix)]
    pub fn of(file: &std::fs::Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let changed = (file.ctime(), file.ctime_nsec());
        Some(Self { device_and_inode: (file.dev(), file.ino()), size: file.size(), changed })
    }

    #[cfg(not(unix))]
    pub fn of(_: &std::fs::Metadata) -> Option<Self> {
        None
    }

    /// Whether the clock has moved on since the change, so that another write would give another stamp. It moves every few
    /// milliseconds, unless the file system keeps whole seconds only.
    pub fn is_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let step = if nanoseconds == 0 { 2000 } else { 50 };
        let changed_at = seconds.saturating_mul(1000).saturating_add(nanoseconds / 1_000_000);
        changed_at < jiff::Timestamp::now().as_millisecond() - step
    }
}

/// The file is opened, since only that makes NFS ask its server.
pub fn file_stamp(path: &std::path::Path) -> Option<FileStamp> {
    FileStamp::of(&std::fs::File::open(path).ok()?.metadata().ok()?)
}

pub const HAS_RESOLV_CONF: bool = cfg!(unix);
