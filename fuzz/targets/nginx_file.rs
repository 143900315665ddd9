//! No nginx file causes a panic, and one that loads can be printed as a native file that loads too.
#![no_main]

use internal_router::config::{from_native, nginx, to_native, validate};
use internal_router::route::{Peer, Request, Table, lint};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = nginx::substitute(text, |name| (name == "PORT").then(|| "8080".into()));
    let Ok(config) = nginx::parse("fuzz", &text) else { return };
    if validate(&config).is_err() {
        return;
    }
    let (table, peer) = (Table::new(config.clone()), Peer::new([10, 0, 0, 1].into(), ([0; 4], 8080).into(), false));
    lint(&table);
    for path in ["/", "/app-proxy/x?y", "/workflows/a%2Fb", "/webhooks/ci/github/push", "/a/%C3%A9;x"] {
        let (head, ()) = http::Request::get(path).header("host", "a.example.com").body(()).unwrap().into_parts();
        table.decide(Request { head: &head, peer: &peer });
    }
    let printed = to_native(&config).unwrap();
    if let Err(error) = from_native("printed", &printed) {
        panic!("{error}\n{printed}");
    }
});
