//! What both sides of the proxy share: sockets, TLS material and cheap timeouts.

pub mod alarm;
mod batched;
mod buffer;
pub mod certificates;
mod error;
pub mod listener;
mod monitor;
pub mod pem;
mod socket;
mod stream;

pub use batched::Batched;
pub use buffer::Buffer;
pub use error::connection_failure;
pub use monitor::Expiry;
pub use socket::{LINGER, Socket};
pub use stream::Stream;

/// Runs hyper's HTTP/2 tasks on the worker's own thread.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}
