//! Taking connections off a listener, and spreading them over the workers.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedSender;

use super::command::Command;
use super::connection::{self, Accepted, Port};
use super::state::State;
use crate::net::listener::accept;
use crate::proxy::Worker;

/// Descriptors that are kept from clients, for DNS, the admin port and reloads.
const RESERVED_FILES: u64 = 64;

/// Runs on the first worker.
pub struct Acceptor {
    pub worker: Rc<Worker>,
    pub state: Arc<State>,
    pub workers: Vec<UnboundedSender<Command>>,
}

impl Acceptor {
    /// Accepts until `stop`. Then it empties the queue, since closing the socket would reset whoever waits there.
    pub async fn run(self: Rc<Self>, listener: TcpListener, port: Arc<Port>, stop: impl Future) {
        let accepting = async {
            loop {
                self.wait_for_room().await;
                let (stream, from) = accept(&listener).await;
                self.dispatch(stream, from, &port);
            }
        };
        tokio::select! {
            biased;
            () = accepting => {}
            _ = stop => {}
        }
        let Ok(listener) = listener.into_std() else { return };
        while let Some((stream, from)) = self.has_room().then(|| listener.accept().ok()).flatten() {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                self.dispatch(stream, from, &port);
            }
        }
    }

    /// By default each client leaves a descriptor for its upstream.
    fn has_room(&self) -> bool {
        let by_files = usize::try_from(self.state.file_limit.saturating_sub(RESERVED_FILES) / 2).unwrap_or(usize::MAX);
        let configured = self.worker.routes().compiled.config().limits.connections;
        self.state.open_connections() < configured.map_or(by_files.max(8), usize::from)
    }

    async fn wait_for_room(&self) {
        if !self.has_room() {
            crate::throttle::at_most_each_minute!(tracing::warn!(
                connections = self.state.open_connections(),
                "at the limit of open connections; new ones wait until some close"
            ));
        }
        while !self.has_room() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn dispatch(&self, stream: TcpStream, from: SocketAddr, port: &Arc<Port>) {
        let accepted = Accepted { from, port: port.clone(), permit: self.state.admit() };
        let chosen = accepted.permit.worker;
        if chosen == 0 {
            connection::spawn(&self.worker, stream, accepted);
        } else if let Ok(stream) = stream.into_std() {
            let _ = self.workers[chosen].send(Command::Serve(stream, accepted));
        }
    }
}
