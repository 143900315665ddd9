//! Taking connections off a listener, and spreading them over the workers.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedSender;

use super::command::Command;
use super::connection::{self, Accepted, Port};
use super::state::ServerState;
use crate::budget::{Descriptor, Purpose};
use crate::net::listener::accept;
use crate::platform::Listener;
use crate::proxy::Worker;
use crate::throttle::at_most_each_minute;

/// Runs on the first worker.
pub struct Acceptor {
    pub worker: Rc<Worker>,
    pub state: Arc<ServerState>,
    pub workers: Vec<UnboundedSender<Command>>,
}

impl Acceptor {
    /// Accepts until `stop`. Then it empties the queue, since closing the socket would reset whoever waits there.
    pub async fn run(self: Rc<Self>, listener: Listener, port: Arc<Port>, stop: impl Future) {
        let accepting = async {
            loop {
                let descriptor = wait_for_descriptor().await;
                let (stream, from) = accept(&listener).await;
                self.dispatch(stream, from, &port, descriptor);
            }
        };
        tokio::select! {
            biased;
            () = accepting => {}
            _ = stop => {}
        }
        let Ok(listener) = listener.into_std() else { return };
        while let Some(descriptor) = Descriptor::take(Purpose::Client)
            && let Ok((stream, from)) = listener.accept()
        {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                self.dispatch(stream, from, &port, descriptor);
            }
        }
    }

    fn dispatch(&self, stream: TcpStream, from: SocketAddr, port: &Arc<Port>, descriptor: Descriptor) {
        let accepted = Accepted { from, port: port.clone(), permit: self.state.admit(descriptor) };
        let chosen = accepted.permit.worker;
        if chosen == 0 {
            connection::spawn(&self.worker, stream, accepted);
        } else if let Ok(stream) = stream.into_std() {
            let _ = self.workers[chosen].send(Command::Serve(stream, accepted));
        }
    }
}

/// Connections past `limits.connections` are accepted too, since only their requests can show that they are probes.
async fn wait_for_descriptor() -> Descriptor {
    loop {
        if let Some(descriptor) = Descriptor::take(Purpose::Client) {
            return descriptor;
        }
        at_most_each_minute!(tracing::warn!("out of descriptors; new connections wait until some close"));
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
