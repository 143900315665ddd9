//! What the router itself does for each request, without sockets: `cargo bench`.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use internal_router::config::{AccessFormat, Config, Files, Inputs, Log, Options, Source, from_native, nginx};
use internal_router::http1::{ReplyReader, RequestReader};
use internal_router::message::RequestHead;
use internal_router::proxy::{normalise, outbound};
use internal_router::route::{Action, Decoding, Path, Peer, Request, Routing, Table};
use internal_router::telemetry::Recorder;
use internal_router::upstream::dns::{Resolver, SystemLookup};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATHS: [(&str, &str); 4] = [
    ("app-proxy", "/app-proxy/api/graphql"),
    ("workflows", "/workflows/api/v1/workflows/ci"),
    ("webhook", "/webhooks/ci/github/push"),
    ("argocd", "/argocd/api/v1/applications"),
];

fn head_text(path: &str) -> String {
    let fields = [
        ("host", "runtime.example.com"),
        ("connection", "keep-alive"),
        ("user-agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0"),
        ("accept", "application/json, text/plain, */*"),
        ("accept-encoding", "gzip, deflate, br, zstd"),
        ("accept-language", "en-US,en;q=0.9"),
        ("referer", "https://g.codefresh.io/2.0/applications-dashboard/list"),
        ("cookie", "theme=dark; session=0123456789abcdef0123456789abcdef"),
        ("x-forwarded-for", "203.0.113.7"),
    ];
    format!("GET {path} HTTP/1.1\r\n{}\r\n", fields.map(|(name, value)| format!("{name}: {value}\r\n")).concat())
}

fn parse(text: &str) -> RequestHead {
    let parsed = RequestReader::default().feed(text.as_bytes(), &Default::default());
    parsed.expect("a valid request").expect("a whole head").0.0
}

fn head(path: &str) -> RequestHead {
    parse(&head_text(path))
}

fn peer() -> Peer {
    Peer::new([10, 1, 2, 3].into(), ([0; 4], 8080).into(), false)
}

fn load(source: Source) -> Config {
    let options = Options { argocd: Some("http://argo-cd-server/argocd".into()), ..Options::default() };
    Inputs { source, options }.load(&mut Files::default()).expect("a valid source")
}

/// `match` is normalising and finding the route. `decide` adds access rules, captures and the upstream's target.
fn route(criterion: &mut Criterion, group: &str, case: &str, config: &Config, path: &str) {
    let (table, head, peer) = (Table::new(config.clone()), head(path), peer());
    let request = Request { head: &head, peer: &peer };
    assert!(Routing::new(&table).decide(request).is_ok(), "{path} has no route in {group}");
    let mut group = criterion.benchmark_group(group);
    group.bench_function(BenchmarkId::new("match", case), |bench| {
        bench.iter(|| {
            Path::parse(black_box(path), Decoding::Harmless).and_then(|path| table.find(request, path.normal()))
        })
    });
    group.bench_function(BenchmarkId::new("decide", case), |bench| {
        bench.iter(|| Routing::new(&table).decide(black_box(request)))
    });
}

fn sources(criterion: &mut Criterion) {
    let sources = [
        ("native", Source::BuiltIn),
        ("nginx", Source::Nginx("tests/fixtures/nginx/runtime.conf".into())),
        ("values", Source::Values(vec!["tests/fixtures/values/rootpath.yaml".into()])),
    ];
    for (group, source) in sources {
        let config = load(source);
        PATHS.iter().for_each(|(case, path)| route(criterion, group, case, &config, path));
        route(criterion, group, "exact", &config, "/healthz");
        route(criterion, group, "escaped", &config, "/workflows/artifact-files/ci/a%2Fb/../c%2Fd");
    }
}

fn table_sizes(criterion: &mut Criterion) {
    for size in [5, 100, 1000] {
        let repeat = |line: &dyn Fn(usize) -> String| (0..size).map(line).collect::<String>();
        let native = |line| from_native("bench", &format!("routes:\n{}", repeat(line))).expect("a valid file");
        let prefixes = native(&|n| format!("- {{name: r{n}, prefix: /team-{n}/api, upstream: 'http://s{n}'}}\n"));
        let hooks =
            native(&|n| format!("- {{name: r{n}, prefix: '/team-{n}/{{id}}', upstream: 'http://{{id}}.ci'}}\n"));
        let locations = repeat(&|n| format!("location /team-{n}/api {{ proxy_pass http://s{n}; }}\n"));
        let locations = nginx::parse("bench", &format!("server {{ listen 8080; {locations} }}")).expect("a valid file");
        for (group, config) in [("prefixes", prefixes), ("webhooks", hooks), ("locations", locations)] {
            route(criterion, group, &size.to_string(), &config, &format!("/team-{}/api/items", size - 1));
        }
    }
}

fn header_rewriting(criterion: &mut Criterion) {
    let (table, peer, authority) = (Table::new(load(Source::BuiltIn)), peer(), b"ap:3017");
    let mut head = head(PATHS[0].1);
    let Ok(Action::Forward(forward)) = Routing::new(&table).decide(Request { head: &head, peer: &peer }) else {
        panic!("no route")
    };
    criterion.bench_function("headers", |bench| {
        bench.iter(|| {
            let checked = normalise(&mut head, &peer, &table.config);
            let request = Request { head: &head, peer: &peer };
            let additions = outbound::Additions::new(request, &forward, None);
            (checked, outbound::build(request, false, &forward, authority, &additions).fields().count())
        })
    });
}

fn heads(criterion: &mut Criterion) {
    let request = head_text(PATHS[0].1);
    criterion.bench_function("request-head", |bench| bench.iter(|| parse(black_box(&request))));
    let head = b"HTTP/1.1 200 OK\r\nDate: Fri, 01 Jan 2027 10:00:00 GMT\r\nContent-Type: application/json\r\n\
        Content-Length: 1024\r\nConnection: keep-alive\r\nKeep-Alive: timeout=5\r\nETag: \"5f3a1c2\"\r\n\r\n";
    let read = || ReplyReader::new(&http::Method::GET, 1 << 17).feed(black_box(head)).expect("a valid head");
    criterion.bench_function("reply-head", |bench| bench.iter(read));
}

/// A worker comes to the shared cache about once a second for each name, and otherwise compares two numbers.
fn dns_cache(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let resolver = Resolver::new(Arc::new(SystemLookup), runtime.handle().clone());
    let name = resolver.configured("127.0.0.1", 80);
    let lookup = || runtime.block_on(resolver.addresses(&name)).expect("an address");
    criterion.bench_function("dns-cache", |bench| bench.iter(lookup));
}

fn log_line(criterion: &mut Criterion) {
    let config = load(Source::BuiltIn);
    for (case, format) in [("main", AccessFormat::Main), ("json", AccessFormat::Json)] {
        for (kind, path) in [("plain", PATHS[0].1), ("query", "/argocd/api/v1/applications?project=ci&limit=50")] {
            let (recorder, head, peer) = (Recorder::new(None, None), head(path), peer());
            recorder.configure(&Table::new(Config { log: Log { access: format, ..Log::default() }, ..config.clone() }));
            criterion.bench_function(&format!("log/{case}/{kind}"), |bench| {
                bench.iter(|| {
                    let mut record = recorder.begin(Request { head: &head, peer: &peer }, &config);
                    record.responded(200);
                    recorder.finish(&mut record);
                    recorder.take_lines(|line| assert!(!black_box(line).is_empty()));
                })
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(std::time::Duration::from_millis(200))
        .measurement_time(std::time::Duration::from_millis(600));
    targets = sources, table_sizes, header_rewriting, heads, dns_cache, log_line
}
criterion_main!(benches);
