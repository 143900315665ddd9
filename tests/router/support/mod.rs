//! A router, an upstream, a DNS server and a client, each started in a line.

mod dns;
mod http;
mod manual;
mod router;
pub mod second_opinion;
mod troubles;
mod upstream;

use std::time::{Duration, Instant};

use proptest::prelude::{ProptestConfig, Strategy};
use proptest::test_runner::{RngSeed, TestRunner};

pub use self::dns::{Dns, Mode};
pub use self::http::{Connection, Message};
pub use self::manual::{Block, Page};
pub use self::router::{Folder, Router, explain, run, run_with};
pub use self::troubles::{Trouble, Troubled};
pub use self::upstream::{Seen, Upstream, closed_port, fall_silent};

pub const RUNTIME_NGINX: &str = include_str!("../../fixtures/nginx/runtime.conf");

/// The first `Some` that `look` gives.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// A router whose only route takes every path to `upstream`. `route` and `top` are further YAML.
pub fn proxy_to(upstream: &Upstream, route: &str, top: &str) -> Router {
    Router::native(&format!("{top}\nroutes: [{{name: all, prefix: /, upstream: '{}', {route}}}]", upstream.url()))
}

/// Seeded, so that a failure shows again on the next run.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config =
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() };
    let check = |value| {
        check(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, check).unwrap();
}
