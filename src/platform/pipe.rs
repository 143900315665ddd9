//! Kernel pipes, through which Linux moves bytes between two sockets without copying them.

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::Pipe;
#[cfg(target_os = "linux")]
pub use self::linux::Pipe;

#[cfg(target_os = "linux")]
mod linux {
    use std::cell::{Cell, RefCell};
    use std::io;
    use std::os::fd::OwnedFd;
    use std::task::{Context, Poll, ready};

    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    use crate::platform::tcp::poll_io;

    const CAPACITY: usize = 512 << 10;
    /// A slow client keeps its pipe full, so their number bounds memory as well as descriptors.
    const PIPES_PER_WORKER: usize = 8;

    thread_local! {
        static OPEN: Cell<usize> = const { Cell::new(0) };
        static SPARE: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
    }

    pub struct Pipe {
        reader: OwnedFd,
        writer: OwnedFd,
        held: usize,
    }

    impl Pipe {
        /// An empty pipe, unless the worker has used up its share or the system has none to give.
        pub fn take() -> Option<Self> {
            SPARE.with_borrow_mut(Vec::pop).or_else(Self::open)
        }

        fn open() -> Option<Self> {
            if OPEN.get() >= PIPES_PER_WORKER {
                return None;
            }
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
            // Past the user's allowance a pipe stays so small that copying is faster.
            fcntl_setpipe_size(&writer, CAPACITY).ok()?;
            OPEN.set(OPEN.get() + 1);
            Some(Self { reader, writer, held: 0 })
        }

        /// Keeps an empty pipe for the next transfer.
        pub fn give_back(self) {
            if self.held == 0 {
                SPARE.with_borrow_mut(|spare| spare.push(self));
            }
        }

        pub fn close_spares() {
            SPARE.take();
        }

        pub fn held(&self) -> usize {
            self.held
        }

        /// Takes at most `most` bytes from a socket, into a pipe that is empty. Zero is the end of the stream.
        pub fn poll_fill(&mut self, from: &TcpStream, most: u64, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
            let length = usize::try_from(most).map_or(CAPACITY, |most| most.min(CAPACITY));
            let call = || Ok(splice(from, None, &self.writer, None, length, SpliceFlags::NONBLOCK)?);
            self.held = ready!(poll_io(from, Interest::READABLE, cx, 0, call))?;
            Poll::Ready(Ok(self.held))
        }

        /// Takes at most `most` bytes from a file's current position.
        pub fn fill_from_file(&mut self, from: &std::fs::File, most: u64) -> io::Result<()> {
            let length = most.min(CAPACITY as u64) as usize;
            self.held = splice(from, None, &self.writer, None, length, SpliceFlags::NONBLOCK)?;
            Ok(())
        }

        /// Gives a socket as much as it takes at once.
        pub fn poll_drain(&mut self, to: &TcpStream, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
            let call = || Ok(splice(&self.reader, None, to, None, self.held, SpliceFlags::NONBLOCK)?);
            let moved = ready!(poll_io(to, Interest::WRITABLE, cx, 0, call))?;
            self.held -= moved;
            Poll::Ready(Ok(moved))
        }
    }

    impl Drop for Pipe {
        fn drop(&mut self) {
            OPEN.set(OPEN.get() - 1);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::io;
    use std::task::{Context, Poll};

    use tokio::net::TcpStream;

    pub enum Pipe {}

    impl Pipe {
        pub fn take() -> Option<Self> {
            None
        }

        pub fn give_back(self) {}

        pub fn close_spares() {}

        pub fn held(&self) -> usize {
            match *self {}
        }

        pub fn poll_fill(&mut self, _: &TcpStream, _: u64, _: &mut Context<'_>) -> Poll<io::Result<usize>> {
            match *self {}
        }

        pub fn fill_from_file(&mut self, _: &std::fs::File, _: u64) -> io::Result<()> {
            match *self {}
        }

        pub fn poll_drain(&mut self, _: &TcpStream, _: &mut Context<'_>) -> Poll<io::Result<usize>> {
            match *self {}
        }
    }
}
