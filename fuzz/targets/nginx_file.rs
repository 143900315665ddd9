//! No nginx file causes a panic, and one that loads can be printed as a native file that decides alike.
#![no_main]

use internal_router::config::{from_native, nginx, to_native, validate};
use internal_router::route::{Peer, Request, Routing, Table, lint};

/// Whatever the file's own `#>` comments ask for reaches its scripts, maps and rewrites.
fn requests(text: &str) -> Vec<http::request::Parts> {
    let fixed = ["/", "/app-proxy/x?y", "/workflows/a%2Fb", "/webhooks/ci/github/push", "/a/%C3%A9;x?a=1&b"];
    let written = text.lines().filter_map(|line| {
        let mut parts = line.trim_start().strip_prefix("#> ")?.split(" | ");
        let mut words = parts.next()?.split(' ').skip(1);
        let request = http::Request::builder().method(words.next()?).uri(words.next()?);
        Some(
            parts
                .filter_map(|it| it.split_once(": "))
                .fold(request, |request, (name, value)| request.header(name, value)),
        )
    });
    let all = fixed.into_iter().map(http::Request::get).chain(written).take(64);
    all.filter_map(|request| Some(request.header("host", "a.example.com").body(()).ok()?.into_parts().0)).collect()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = nginx::substitute(text, |name| (name == "PORT").then(|| "8080".into()));
    let Ok(config) = nginx::parse("fuzz", &text) else { return };
    if validate(&config).is_err() {
        return;
    }
    let printed = to_native(&config).unwrap();
    let native = match from_native("printed", &printed) {
        Ok(native) => Table::new(native),
        Err(error) => panic!("{error}\n{printed}"),
    };
    let (table, peer) = (Table::new(config), Peer::new([10, 0, 0, 1].into(), ([0; 4], 8080).into(), false));
    lint(&table);
    for parts in requests(&text) {
        let head = (&parts).into();
        let route = |table: &Table| {
            let mut routing = Routing::new(table);
            (routing.decide(Request { head: &head, peer: &peer }).err(), routing.route.map(|route| route.index))
        };
        // A request's id is random, so a script may well decide otherwise the second time.
        assert!(route(&table) == route(&native) || printed.contains("{request.id}"), "{parts:?}\n{printed}");
    }
});
