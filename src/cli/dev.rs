//! The `dev` command, and what it prints when it starts.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use super::args::DevArgs;
use super::run::{addresses, join, run};
use super::{CommandResult, print, route_row, table};
use crate::admin::Extension;
use crate::config::{Config, ListenAddress, Route, Source};
use crate::dev::{self, Cluster, DevLoader, Inspector, LocalAdmin, LocalCa, PortForwards, stand_ins};
use crate::net::listener::bind;
use crate::server::Server;

pub async fn dev(args: DevArgs, matches: &clap::ArgMatches) -> CommandResult {
    let routes = Some(dev::parse_routes(&args.route)?).filter(|routes| !routes.is_empty()).map(Source::Routes);
    let inputs = args.setup.inputs_or(matches, routes, Source::BuiltIn)?;
    let has_own_routes = matches!(inputs.source, Source::Routes(_));
    let local_ca = args.https.then(|| LocalCa::open(args.ca_dir)).transpose()?;
    let mut notes = String::new();

    let cluster = if args.kube {
        notes += "Services     reached through kubectl port-forward\n";
        Cluster::Kube(Arc::new(PortForwards::new(args.namespace, args.context)))
    } else {
        if !has_own_routes {
            notes += "Services     stand-ins that echo; add ?size=1MiB, ?delay=50ms, ?status=503 or ?events=5\n";
        }
        let sockets = bind(ListenAddress::One((Ipv4Addr::LOCALHOST, 0).into()), &[])?;
        let address = addresses(&sockets).pop().ok_or("the stand-ins have no address")?;
        stand_ins::spawn(sockets)?;
        Cluster::StandIns(address)
    };

    // The inspector has no password, so it must be out of reach of other machines.
    let is_private = inputs.options.admin.is_none_or(dev::is_loopback);
    let root = local_ca.as_ref().map(|ca| ca.root.clone());
    let inspector = (args.inspector && is_private).then(|| Inspector::install(root));
    if inspector.is_some() {
        notes += "Inspector    on the status page\n";
    } else if args.inspector {
        notes += "Inspector    off, because --admin is not on loopback\n";
    }
    if let Some(ca) = &local_ca {
        let (root, steps) = (ca.root.display(), table(&ca.how_to_trust()));
        notes += &format!("\nFor https, trust the local authority {root} once:\n{steps}");
    }

    let extension = is_private.then(|| Arc::new(LocalAdmin { inspector }) as Arc<dyn Extension>);
    let certificate = local_ca.map(LocalCa::install);
    let loader = DevLoader { inputs, upstreams: args.upstream, cluster, admin: dev::default_admin(), certificate };
    run(loader, extension, |Server { state, .. }, admin| {
        let current = state.config.borrow();
        let config = current.compiled.config();
        let _ = print(&format!(
            "Router       {}\nStatus page  {}\nSource       {}\n{notes}\n{}\n",
            urls(config, &state.network.listening.borrow()).join(" "),
            join(admin, |address| format!("http://{address}/")),
            state.source,
            table(&config.routes.iter().map(row).collect::<Vec<_>>()),
        ));
    })
    .await
}

fn row(route: &Route) -> [String; 3] {
    let [name, takes, action] = route_row(route);
    let is_stripped = route.strip_prefix && route.files.is_none();
    [name, takes, if is_stripped { action + ", without the prefix" } else { action }]
}

/// `bound` are the listeners' sockets, in the listeners' order.
fn urls(config: &Config, bound: &[SocketAddr]) -> Vec<String> {
    let mut on_any_port = config.listen.iter().filter(|listener| listener.address.port() == 0);
    let mut urls = Vec::new();
    for sockets in bound.chunk_by(|one, next| one.port() == next.port()) {
        let named = config.listen.iter().find(|listener| listener.address.covers(sockets[0]));
        let has_tls = named.or_else(|| on_any_port.next()).is_some_and(|listener| listener.tls.is_some());
        urls.extend(sockets.iter().map(|socket| match socket.ip() {
            _ if !has_tls => format!("http://{socket}"),
            IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST) => {
                format!("https://localhost:{}", socket.port())
            }
            _ => format!("https://{socket}"),
        }));
    }
    urls.dedup();
    urls
}
