//! What a worker is told to do.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::connection::{Accepted, Port};
use crate::proxy::Compiled;

pub enum Command {
    Serve(TcpStream, Accepted),
    Reload(Arc<Compiled>),
    /// Accept from these instead of the earlier ones, and report when those are closed.
    Listen(Vec<(TcpListener, Port)>, oneshot::Sender<()>),
    Drain,
    CloseIdle,
    Stop,
}
