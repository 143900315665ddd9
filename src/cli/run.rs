//! `serve`, `dev` and `stand-ins`: the commands that run until a signal.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;

use super::args::DevArgs;
use super::{Outcome, print, route_table};
use crate::admin;
use crate::config::{Inputs, ListenAddress, Source};
use crate::dev::{self, Cluster, DevLoader, PortForwards, stand_ins};
use crate::net::listener::bind;
use crate::net::platform::{self, Signal, Signals};
use crate::server::{Loader, Server};

fn addresses(sockets: &[TcpListener]) -> Vec<SocketAddr> {
    sockets.iter().filter_map(|socket| socket.local_addr().ok()).collect()
}

fn join(addresses: &[SocketAddr], show: impl Fn(&SocketAddr) -> String) -> String {
    addresses.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// Starts the server with its admin port, tells `announce` of the admin addresses, and serves.
async fn run(loader: impl Loader + 'static, announce: impl FnOnce(&Server, &[SocketAddr])) -> Outcome {
    let mut server = Server::start(Box::new(loader)).await?;
    let admin_addresses = addresses(&server.admin_sockets);
    admin::spawn(std::mem::take(&mut server.admin_sockets), &server.state, None)?;
    announce(&server, &admin_addresses);
    server.run().await;
    Ok(ExitCode::SUCCESS)
}

pub async fn serve(inputs: Inputs) -> Outcome {
    run(inputs, |Server { state, .. }, admin| {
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

pub async fn dev(args: DevArgs, matches: &clap::ArgMatches) -> Outcome {
    let mut inputs = args.setup.inputs_or(matches, Source::BuiltIn)?;
    if inputs.options.listen.is_empty() {
        inputs.options.listen = vec![ListenAddress::Loopback(dev::PORT)];
    }
    let (cluster, services) = if args.kube {
        (
            Cluster::Kube(Arc::new(PortForwards::new(args.namespace, args.context))),
            "reached through kubectl port-forward",
        )
    } else {
        let sockets = bind(ListenAddress::One((Ipv4Addr::LOCALHOST, 0).into()), &[])?;
        let address = addresses(&sockets).pop().ok_or("the stand-ins have no address")?;
        stand_ins::spawn(sockets)?;
        (Cluster::StandIns(address), "stand-ins that echo; add ?size=1MiB, ?delay=50ms, ?status=503 or ?events=5")
    };
    let loader = DevLoader { inputs, upstreams: args.upstream, cluster, admin: dev::default_admin() };
    run(loader, |Server { state, .. }, admin| {
        let current = state.config.borrow();
        let _ = print(&format!(
            "Router       {}\nStatus page  {}\nSource       {}\nServices     {services}\n\n{}\n",
            join(&state.network.listening.borrow(), |address| format!("http://{address}")),
            join(admin, |address| format!("http://{address}/")),
            state.source,
            route_table(current.compiled.config()),
        ));
    })
    .await
}

pub async fn stand_ins(listen: &[ListenAddress]) -> Outcome {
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
