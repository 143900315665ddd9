//! A listening socket on the runtime.
//!
//! tokio accepts until that fails, and Linux makes a whole socket before it finds that nobody is waiting. That is a
//! twenty-fifth of a short connection's cost, so here the queue is looked at first.

#[cfg(not(target_os = "linux"))]
pub use tokio::net::TcpListener as Listener;

#[cfg(target_os = "linux")]
pub use self::linux::Listener;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::net::{SocketAddr, TcpListener};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::net::{SocketFlags, acceptfrom_with};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;
    use tokio::net::TcpStream;

    pub struct Listener(AsyncFd<TcpListener>);

    impl Listener {
        #[expect(deprecated, reason = "its successor is unsafe, and asks only for what a `TcpListener` ensures")]
        pub fn from_std(socket: TcpListener) -> io::Result<Self> {
            AsyncFd::with_interest(socket, Interest::READABLE).map(Self)
        }

        pub fn into_std(self) -> io::Result<TcpListener> {
            Ok(self.0.into_inner())
        }

        /// Dropping the future loses no connection.
        pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
            let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
            loop {
                // Unlike `readable`, this makes a task that always finds another connection give way to the others.
                let mut ready = std::future::poll_fn(|cx| self.0.poll_read_ready(cx)).await?;
                let Ok(accepted) = ready.try_io(|listener| Ok(acceptfrom_with(listener, flags)?)) else { continue };
                let (socket, from) = accepted?;
                if poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
                    ready.clear_ready();
                }
                let from = from.ok_or(io::ErrorKind::ConnectionAborted)?.try_into()?;
                return Ok((TcpStream::from_std(socket.into())?, from));
            }
        }
    }
}
