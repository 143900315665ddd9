//! Reading and writing a plain TCP socket.
//!
//! On Linux the system calls are made directly. The way through tokio, std and the C library is several calls deep, and
//! after a system call the processor mispredicts each return.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

/// What follows the bytes of a write.
#[derive(Clone, Copy)]
pub enum AfterWrite {
    StaysOpen,
    /// The last bytes can share a packet with the close.
    Closes,
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, ErrorKind, IoSlice};
    use std::task::{Context, Poll, ready};

    use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, send, sendmsg};
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    use super::AfterWrite;

    #[inline(always)]
    pub fn poll_read(tcp: &mut TcpStream, cx: &mut Context<'_>, room: &mut [u8]) -> Poll<io::Result<usize>> {
        let (tcp, length) = (&*tcp, room.len());
        poll_io(tcp, Interest::READABLE, cx, length, || Ok(recv(tcp, &mut *room, RecvFlags::empty())?.0))
    }

    #[inline(always)]
    pub fn poll_write(
        tcp: &mut TcpStream,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
        after: AfterWrite,
    ) -> Poll<io::Result<usize>> {
        let flags = match after {
            AfterWrite::StaysOpen => SendFlags::NOSIGNAL,
            AfterWrite::Closes => SendFlags::NOSIGNAL | SendFlags::MORE,
        };
        let (tcp, length) = (&*tcp, parts.iter().map(|part| part.len()).sum());
        poll_io(tcp, Interest::WRITABLE, cx, length, || match parts {
            // `send` takes a shorter way through the kernel.
            [only] => Ok(send(tcp, only, flags)?),
            _ => Ok(sendmsg(tcp, parts, &mut SendAncillaryBuffer::default(), flags)?),
        })
    }

    /// Makes `call` once the socket is ready, and again whenever it would block. If it moves fewer bytes than `full`, it has
    /// emptied or filled the socket, and the next call waits for epoll without trying first. A splice passes zero,
    /// since it may also stop at the end of its pipe.
    #[inline(always)]
    pub fn poll_io(
        tcp: &TcpStream,
        interest: Interest,
        cx: &mut Context<'_>,
        full: usize,
        mut call: impl FnMut() -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut moved = 0;
            // `WouldBlock` is what makes tokio forget that the socket was ready.
            let outcome = tcp.try_io(interest, || {
                moved = call()?;
                if (1..full).contains(&moved) { Err(ErrorKind::WouldBlock.into()) } else { Ok(moved) }
            });
            match outcome {
                _ if moved > 0 => return Poll::Ready(Ok(moved)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
            ready!(if interest.is_readable() { tcp.poll_read_ready(cx) } else { tcp.poll_write_ready(cx) })?;
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::io::{self, IoSlice};
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
    use tokio::net::TcpStream;

    use super::AfterWrite;

    pub fn poll_read(tcp: &mut TcpStream, cx: &mut Context<'_>, room: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut room = ReadBuf::new(room);
        Pin::new(tcp).poll_read(cx, &mut room).map_ok(|()| room.filled().len())
    }

    pub fn poll_write(
        tcp: &mut TcpStream,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
        _: AfterWrite,
    ) -> Poll<io::Result<usize>> {
        Pin::new(tcp).poll_write_vectored(cx, parts)
    }
}
