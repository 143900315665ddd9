//! What holds for every path and file.

use std::cell::Cell;

use internal_router::config::{Config, Files, Inputs, Options, Source, Template, from_native, nginx, to_native};
use internal_router::route::{Action, Decoding, Path, Peer, Request, Routing, Table};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

fn joined(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(parts), 0..most).prop_map(|parts| parts.concat())
}

fn paths() -> impl Strategy<Value = String> {
    const STARTS: &[&str] =
        &["/", "/workflows/", "/webhooks/", "/webhooks/ci/", "/webhooks/ci/git", "/app-proxy", "/argocd"];
    const PARTS: &[&str] = &[
        "/",
        "/",
        "/",
        ".",
        "..",
        "%2e",
        "%2E%2e",
        "%2F",
        "%2f",
        ";",
        "%3B",
        ";a=b",
        "%25",
        "%252F",
        "\\",
        "%20",
        "é",
        "@",
        ":",
        "-",
        "a",
        "B",
        "%61",
        "metrics",
        "METRICS",
        "%6detrics",
        "workflows",
        "webhooks",
    ];
    (select(STARTS), joined(PARTS, 9)).prop_map(|(start, rest)| format!("{start}{rest}"))
}

/// The upstream's host and target, or the router's own status.
fn outcome(table: &Table, method: &str, host: &str, path: &str) -> (Option<String>, Result<(String, String), u16>) {
    let (head, ()) =
        http::Request::builder().method(method).uri(path).header("host", host).body(()).unwrap().into_parts();
    let peer = Peer::new([127, 0, 0, 1].into(), ([0; 4], 8080).into(), false);
    let head = (&head).into();
    let request = Request { head: &head, peer: &peer };
    let mut routing = Routing::new(table);
    let result = match routing.decide(request) {
        Ok(Action::GoOn(_)) => unreachable!("a dry run follows steps to their end"),
        Ok(Action::Files(lookup)) => Ok(("files".into(), lookup.to_string())),
        Ok(Action::Forward(to)) => {
            Ok((to.host.clone().unwrap_or_else(|| to.proxy.url.to_string()), to.target(request).into()))
        }
        Ok(Action::Respond(response)) => Err(response.status.as_u16()),
        Err(cause) => Err(cause.status().as_u16()),
    };
    (routing.route.map(|route| table.spec(route).name.clone()), result)
}

fn load(source: Source, overrides: &str, argocd: Option<&str>) -> Config {
    let options = Options { overrides: Some(overrides.into()), argocd: argocd.map(String::from), ..Options::default() };
    Inputs { source, options }.load(&mut Files::default()).unwrap()
}

fn runtime_tables(overrides: &str) -> [Table; 2] {
    [Source::BuiltIn, Source::Nginx("tests/fixtures/nginx/runtime.conf".into())]
        .map(|source| Table::new(load(source, overrides, None)))
}

/// Counts the cases that a property has judged. One about forwarded requests would also hold if none were forwarded.
#[derive(Default)]
struct Judged(Cell<u32>);

impl Judged {
    fn count(&self) {
        self.0.set(self.0.get() + 1);
    }

    #[track_caller]
    fn assert_at_least(&self, cases: u32) {
        assert!(self.0.get() >= cases, "only {} cases were judged", self.0.get());
    }
}

#[test]
fn normalising_is_idempotent() {
    let parsed = Judged::default();
    for_all(5000, paths(), |raw| {
        for decoding in [Decoding::Harmless, Decoding::Full] {
            let Some(path) = Path::parse(&raw, decoding) else { continue };
            parsed.count();
            let parse = |text| Path::parse(text, decoding).unwrap();
            assert_eq!(parse(path.normal()).normal(), path.normal());
            assert_eq!(parse(path.sent()).normal(), path.normal());
            assert_eq!(parse(path.sent()).sent(), path.sent());
            let whole = &String::from_utf8(path.sent_part(0..path.normal().len()).into()).unwrap();
            assert!(whole.starts_with('/') && path.sent().ends_with(&whole[1..]));
            assert_eq!(decoding.apply(whole), format!("/{}", decoding.apply(path.sent()).trim_start_matches('/')));
        }
    });
    parsed.assert_at_least(5000);
}

#[test]
fn no_path_chooses_a_host_outside_the_template() {
    let allowed = regex::Regex::new(r"^[a-z0-9-]+-eventsource-svc\.[a-z0-9-]+\.svc\.cluster\.local$").unwrap();
    for table in runtime_tables("") {
        let forwarded = Judged::default();
        for_all(5000, paths(), |path| {
            let (route, result) = outcome(&table, "POST", "a", &path);
            let Some((host, _)) = result.ok().filter(|_| route.as_deref() == Some("events")) else { return };
            forwarded.count();
            assert!(allowed.is_match(&host), "{host}");
        });
        forwarded.assert_at_least(100);
    }
}

/// Where a server would take a path to be, written without the router's own code.
fn as_a_server_reads(path: &str, decodes: bool, drops_parameters: bool) -> Vec<String> {
    let path = if decodes { percent_encoding::percent_decode_str(path).decode_utf8_lossy() } else { path.into() };
    let mut segments = Vec::new();
    for segment in
        path.split('/').map(|segment| if drops_parameters { segment.split(';').next().unwrap() } else { segment })
    {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name.to_lowercase()),
        }
    }
    segments
}

#[test]
fn no_spelling_of_a_denied_path_gets_through() {
    for table in runtime_tables("routes: [{name: workflows, denyPaths: [/workflows/metrics]}]") {
        let (forwarded, denied) = (Judged::default(), Judged::default());
        for_all(10_000, paths(), |path| match outcome(&table, "GET", "a", &path) {
            (Some(route), Ok((_, target))) if route == "workflows" => {
                forwarded.count();
                for (decodes, drops) in [(false, false), (false, true), (true, false), (true, true)] {
                    let segments = as_a_server_reads(&target, decodes, drops);
                    assert_ne!(segments.first().map(String::as_str), Some("metrics"), "{target}");
                }
            }
            (_, Err(403)) => denied.count(),
            _ => {}
        });
        forwarded.assert_at_least(1000);
        denied.assert_at_least(20);
    }
}

#[test]
fn the_output_of_config_routes_as_its_source_does() {
    let files = |folder: &str| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut configs = vec![
        load(Source::BuiltIn, "", None),
        load(Source::Native("tests/fixtures/native/every-key.yaml".into()), "", None),
    ];
    configs.extend(files("config/examples").map(|path| load(Source::Native(path), "", None)));
    configs.extend(files("tests/fixtures/nginx").map(|path| load(Source::Nginx(path), "", Some("https://cd/argocd"))));
    configs.extend(files("tests/fixtures/values").map(|path| load(Source::Values(vec![path]), "", Some("true"))));
    let with_resource =
        |path| Inputs { options: Options { argocd_resource: Some(path), ..Options::default() }, ..Inputs::default() };
    configs
        .extend(files("tests/fixtures/operator").map(|path| with_resource(path).load(&mut Files::default()).unwrap()));
    let forwarded = Judged::default();
    let cases = 200 * configs.len() as u32;
    for config in configs {
        let printed = from_native("printed", &to_native(&config).unwrap()).unwrap();
        assert_eq!(printed, config);
        let starts: Vec<String> = config
            .routes
            .iter()
            .filter_map(|route| route.path_text())
            .filter(|it| it.parse::<http::Uri>().is_ok_and(|uri| uri.host().is_none()))
            .map(String::from)
            .chain([String::new()])
            .collect();
        let hosts: Vec<String> = config
            .routes
            .iter()
            .flat_map(|route| &route.hosts)
            .map(ToString::to_string)
            .chain(["a.example".into()])
            .collect();
        let tables = [Table::new(config), Table::new(printed)];
        for_all(
            200,
            (select(&["GET", "OPTIONS"][..]), select(hosts), select(starts), paths()),
            |(method, host, start, rest)| {
                let [source, printed] =
                    tables.each_ref().map(|table| outcome(table, method, &host, &format!("{start}{rest}")));
                assert_eq!(source, printed);
                if source.1.is_ok() {
                    forwarded.count();
                }
            },
        );
    }
    forwarded.assert_at_least(cases / 5);
}

#[test]
fn templates_survive_being_printed() {
    for_all(3000, joined(&["{", "}", "{{", "\"", "a", "{host}", "{1}", " "], 8), |text| {
        for template in [text.parse().unwrap(), Template::literal(&text)] {
            assert_eq!(template.to_string().parse::<Template>().unwrap(), template);
        }
    });
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    const JUNK: &[&str] = &[
        "",
        "{",
        "}",
        ";",
        "'",
        "\"",
        "\\",
        "$",
        "$9",
        "${",
        "é",
        "\0",
        "\n",
        "@",
        "*",
        "&a",
        ":",
        "- ",
        "~",
        "99999999999999999999",
    ];
    let damage = |text: &str, (at, cut, junk): (usize, usize, &str)| {
        let start = at % text.len();
        format!("{}{junk}{}", &text[..start], &text[(start + cut).min(text.len())..])
    };
    for_all(600, (any::<usize>(), 0..6_usize, select(JUNK)), |change| {
        let nginx = nginx::parse("f", &damage(RUNTIME_NGINX, change))
            .and_then(|it| internal_router::config::validate(&it).map(|()| it));
        for outcome in [nginx, from_native("f", &damage(include_str!("../fixtures/native/every-key.yaml"), change))] {
            match outcome {
                Ok(config) => assert!(Table::new(config.clone()).routes().len() >= config.routes.len()),
                Err(error) => assert!(error.to_string().starts_with("f:"), "{error}"),
            }
        }
    });
}

#[test]
fn bodies_arrive_byte_for_byte_however_they_are_chunked() {
    let upstream = Upstream::answering(|request, out| {
        out.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        request.body.chunks(request.target()[1..].parse().unwrap()).for_each(|chunk| _ = out.send_chunk(chunk));
        out.send_chunk("");
    });
    let router = proxy_to(&upstream, "", "");
    let sizes = vec(prop_oneof![1..20_usize, 8180..8200_usize, 1..200_000_usize], 0..8);
    for_all(40, (sizes, 50..70_000_usize, any::<u64>()), |(sizes, reply_size, seed)| {
        let (mut random, mut client) = (fastrand::Rng::with_seed(seed), router.connect());
        let chunks: Vec<Vec<u8>> = sizes.into_iter().map(|size| (0..size).map(|_| random.u8(..)).collect()).collect();
        client.ask("POST", &format!("/{reply_size}"), "Transfer-Encoding: chunked\r\n", b"");
        chunks.iter().for_each(|chunk| _ = client.send_chunk(chunk));
        assert!(client.send_chunk("").receive().unwrap().body == chunks.concat());
    });
}

#[test]
fn routing_a_clean_prefix_path_allocates_nothing() {
    let [table, _] = runtime_tables("");
    let peer = Peer::new([127, 0, 0, 1].into(), ([0; 4], 8080).into(), false);
    for path in ["/app-proxy/api/graphql?x=1", "/argocd/api/v1/applications"] {
        let head = (&http::Request::get(path).body(()).unwrap().into_parts().0).into();
        let decide = || {
            assert!(matches!(Routing::new(&table).decide(Request { head: &head, peer: &peer }), Ok(Action::Forward(_))))
        };
        assert_eq!(allocation_counter::measure(decide).count_total, 0, "{path}");
    }
}
