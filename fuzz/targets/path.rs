//! No path causes a panic, normalises differently the second time, picks a foreign host or reaches a denied path.
#![no_main]

use std::sync::LazyLock;

use internal_router::config::{Files, Inputs, Options, Source};
use internal_router::route::{Action, Decoding, Path, Peer, Request, Routing, Table};
use internal_router::telemetry::redact;

static TABLES: LazyLock<[Table; 2]> = LazyLock::new(|| {
    let overrides = Some("routes: [{name: workflows, denyPaths: [/workflows/metrics]}]".into());
    let nginx = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/nginx/runtime.conf");
    [Source::BuiltIn, Source::Nginx(nginx.into())].map(|source| {
        let options = Options { overrides: overrides.clone(), ..Options::default() };
        Table::new(Inputs { source, options }.load(&mut Files::default()).unwrap())
    })
});

libfuzzer_sys::fuzz_target!(|target: &str| {
    redact(target.as_bytes());
    for decoding in [Decoding::Harmless, Decoding::Full] {
        let Some(path) = Path::parse(target, decoding) else { continue };
        assert_eq!(Path::parse(path.normal(), decoding).unwrap().normal(), path.normal());
        assert_eq!(Path::parse(path.sent(), decoding).unwrap().normal(), path.normal());
    }
    let Ok(request) = http::Request::get(target).body(()) else { return };
    let (head, peer) = ((&request.into_parts().0).into(), Peer::new([10, 0, 0, 1].into(), ([0; 4], 8080).into(), false));
    for table in &*TABLES {
        let request = Request { head: &head, peer: &peer };
        let Ok(Action::Forward(forward)) = Routing::new(table).decide(request) else { continue };
        if let Some(host) = &forward.host {
            let labels = host.strip_suffix(".svc.cluster.local").unwrap().split_once("-eventsource-svc.").unwrap();
            assert!([labels.0, labels.1].concat().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
        }
        if table.spec(forward.route).name == "workflows" {
            let sent = Path::parse(forward.target(request).split('?').next().unwrap(), Decoding::Harmless).unwrap();
            for reading in sent.other_readings().unwrap().iter().map(String::as_str).chain([sent.normal()]) {
                assert!(!format!("{reading}/").to_ascii_lowercase().starts_with("/metrics/"), "{reading}");
            }
        }
    }
});
