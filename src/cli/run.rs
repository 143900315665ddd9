//! `serve` and `stand-ins`, and how a command runs until a signal.

use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;

use super::{CommandResult, print};
use crate::admin;
use crate::config::{Inputs, ListenAddress};
use crate::dev::stand_ins;
use crate::net::listener::bind;
use crate::platform::{self, Signal, Signals};
use crate::server::{Loader, Server};

pub fn addresses(sockets: &[TcpListener]) -> Vec<SocketAddr> {
    sockets.iter().filter_map(|socket| socket.local_addr().ok()).collect()
}

pub fn join(addresses: &[SocketAddr], show: impl Fn(&SocketAddr) -> String) -> String {
    addresses.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// Starts the server with its admin port, tells `announce` of the admin addresses, and serves.
pub async fn run(
    loader: impl Loader + 'static,
    extension: Option<Arc<dyn admin::Extension>>,
    announce: impl FnOnce(&Server, &[SocketAddr]),
) -> CommandResult {
    let mut server = Server::start(Box::new(loader)).await?;
    let admin_addresses = addresses(&server.admin_sockets);
    admin::spawn(std::mem::take(&mut server.admin_sockets), &server.state, extension)?;
    announce(&server, &admin_addresses);
    server.run().await;
    Ok(ExitCode::SUCCESS)
}

pub async fn serve(inputs: Inputs) -> CommandResult {
    run(inputs, None, |Server { state, .. }, admin| {
        let current = state.config.borrow();
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            source = state.source,
            listen = join(&state.network.listening.borrow(), ToString::to_string),
            admin = (!admin.is_empty()).then(|| join(admin, ToString::to_string)),
            routes = current.compiled.config().routes.len(),
            workers = state.connections.len(),
            "listening"
        );
    })
    .await
}

pub async fn stand_ins(listen: &[ListenAddress]) -> CommandResult {
    let mut signals = Signals::install()?;
    platform::raise_file_limit();
    let mut sockets = Vec::new();
    for address in listen {
        sockets.extend(bind(*address, &[])?);
    }
    for _ in 0..std::thread::available_parallelism()?.get() {
        stand_ins::spawn(sockets.iter().map(TcpListener::try_clone).collect::<Result<_, _>>()?)?;
    }
    print(&format!("Stand-ins  {}\n", join(&addresses(&sockets), |address| format!("http://{address}"))))?;
    while signals.next().await == Signal::Reload {}
    Ok(ExitCode::SUCCESS)
}
