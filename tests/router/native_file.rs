use internal_router::config::{from_native, json_schema, to_native};
use serde_json::Value;

use crate::support::*;

const EVERY_KEY: &str = include_str!("../fixtures/native/every-key.yaml");

/// Every key in a tree, wherever it stands.
fn keys(tree: &Value) -> Vec<String> {
    match tree {
        Value::Object(map) => {
            map.iter().flat_map(|(key, value)| keys(value).into_iter().chain([key.clone()])).collect()
        }
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_file_with_every_key_opens_whole() {
    let config = from_native("file", EVERY_KEY).unwrap();
    let printed = to_native(&config).unwrap();
    assert_eq!(from_native("printed", &printed).unwrap(), config);

    let [written, kept] = [EVERY_KEY, &printed].map(|text| keys(&serde_saphyr::from_str(text).unwrap()));
    assert_eq!(written.iter().filter(|key| !kept.contains(key)).collect::<Vec<_>>(), ["ipv6"]);
    let schema: Value = serde_json::from_str(&json_schema()).unwrap();
    let types = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let reference = include_str!("../../docs/configuration.md");
    for key in types.filter_map(|it| it["properties"].as_object()).flat_map(|properties| properties.keys()) {
        assert!(written.contains(key), "{key} is missing from the fixture");
        assert!(reference.contains(key), "{key} is missing from the reference");
    }
}

#[test]
fn the_schema_file_is_current() {
    let current = concat!(env!("CARGO_TARGET_TMPDIR"), "/router.schema.json");
    std::fs::write(current, json_schema()).unwrap();
    assert!(json_schema() == run(&["schema"]).unwrap(), "run: cp {current} config/");
}

#[test]
fn every_example_passes_check_without_a_warning() {
    let examples: Vec<_> = std::fs::read_dir("config/examples").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!examples.is_empty());
    for path in examples {
        let folder = Folder::new();
        let text = folder.mount(&std::fs::read_to_string(&path).unwrap());
        assert_eq!(run_with(&["check", "--config", "-"], &[], &text).unwrap().1, "", "{path:?}");
    }
}

#[test]
fn files_work_as_people_save_them() {
    let folder = Folder::new();
    let clean =
        "listen: [':9000']\nworkers: 2\nroutes:\n  - {name: a, prefix: /a, final: true, upstream: 'http://a'}\n";
    let print = |bytes: &[u8]| run(&["config", "--config", &folder.file("router.yaml", bytes)]).unwrap();
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# note\n---\n{clean}...\n---\n").into_bytes(),
        format!("{clean}dns:\npool:\ncompression:\nlimits: {{}}\ntrustedProxies:\nadmin:\n").into_bytes(),
        clean.replace('2', "\"2\"").replace("true", "'true'").replace("':9000'", "9000").into_bytes(),
        clean.replace("{name: a, prefix: /a,", "{<<: &shared {prefix: /a}, name: a, denyPaths: null,").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(print(&variant), print(clean.as_bytes()), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn errors_give_the_line_the_key_and_what_was_expected() {
    let route = |keys: &str| {
        format!(
            "routes:\n  - name: first\n    prefix: /\n    respond: {{}}\n  - name: a\n    {}",
            keys.replace("; ", "\n    ")
        )
    };
    let cases = [
        (route("prefix: /a; upstrem: http://a"), "f:7: unknown key `upstrem`; did you mean `upstream`?"),
        (route("prefix: a; upstream: http://a"), "f:6: `prefix`: expected a path that starts with a slash"),
        (route("prefix: /a; upstream: a:80"), "f:7: `upstream`: expected a URL"),
        (route("regex: '('; upstream: http://a"), "f:6: `regex`: bad regex"),
        (route("prefix: /a; stripPrefix: maybe"), "f:7: `stripPrefix`: expected true or false"),
        (route("prefix: /a; stripPrefix:; upstream: http://a"), "f:7: `stripPrefix`: expected true or false"),
        (route("prefix: /a; allowFrom: 10.0.0.0/8"), "f:7: `allowFrom`: expected a list"),
        (route("prefix: /a; allowFrom: [10.0.0.0/33]"), "f:7: `allowFrom`: expected an address or a network"),
        (route("prefix: /a"), "f:5: route `a`: expected one of `upstream`, `upstreams`, `respond` and `files`"),
        (
            route("prefix: /{name}; upstream: http://{nmae}"),
            "f:5: route `a`: unknown variable {nmae}; did you mean `name`?",
        ),
        (route("prefix: /a; upstream: http://{host}"), "cannot be part of an upstream's host"),
        (
            route("prefix: /a; upstream: http://localhost:8080"),
            "f:5: route `a`: its upstream http://localhost:8080 is the router's own listener",
        ),
        (route("prefix: /a; prefix: /b"), "f:7: "),
        ("\ntimeouts:\n  connect: 5".into(), "f:3: `connect`: expected a duration with its unit"),
        ("\nlimits:\n  headFields: 0".into(), "f:3: `limits.headFields`: expected 1 to 10000"),
        ("limits:\n  connections: 0".into(), "f:2: `connections`: expected 1 or more"),
        ("listen: [':80', '127.0.0.1:80']".into(), "f:1: `listen`: :80 and 127.0.0.1:80 overlap"),
        ("listen: [{address: ':80', tsl: {}}]".into(), "f:1: unknown key `tsl`; did you mean `tls`?"),
        ("routes: []\n---\nroutes: []".into(), "f:3: expected one YAML document"),
        ("routes:\n\t- x".into(), "f:2: not valid YAML"),
    ];
    for (text, expected) in cases {
        let error = from_native("f", &text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}\n{text}");
    }
}

#[test]
fn oversized_and_exploding_files_are_refused() {
    let folder = Folder::new();
    let levels: String =
        (1..30).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9))).collect();
    let cases = [
        ("#".repeat((4 << 20) + 1), "4 MiB"),
        (format!("l0: &l0 [x]\n{levels}"), "aliases"),
        (format!("a: {}", "[".repeat(100_000)), "limit"),
    ];
    for (text, expected) in cases {
        let error = run(&["check", "--values", &folder.file("big.yaml", text)]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_unknown_key_gets_the_one_that_was_meant() {
    let cases = [
        ("path", "did you mean `prefix`?"),
        ("headers", "did you mean `setHeaders`?"),
        ("proxy_pass", "did you mean `upstream`?"),
        ("colour", "`internal-router schema` prints the keys"),
    ];
    for (key, hint) in cases {
        let error = from_native("f", &format!("routes: [{{name: a, {key}: x}}]")).unwrap_err();
        assert_eq!(error.to_string(), format!("f:1: unknown key `{key}`; {hint}"));
    }
}

#[test]
fn another_proxys_spelling_draws_a_warning_with_ours() {
    let warnings = |keys: &str| {
        let text = format!("routes:\n- name: a\n  {}", keys.replace("; ", "\n  "));
        let (_, of_file) = run_with(&["check", "--config", "-"], &[], &text).unwrap();
        let (_, of_overrides) = run_with(&["check", "--overrides", &text], &[], "").unwrap();
        assert_eq!(of_file.replace("standard input", "--overrides"), of_overrides);
        of_file
    };
    let proxied = "prefix: /a; upstream: http://a";
    let cases = [
        (
            format!("setHeaders: {{X-Ip: $remote_addr}}; {proxied}"),
            "`X-Ip`: $remote_addr is plain text here; write {remoteAddr}",
        ),
        (format!("setHeaders: {{A: 'x $http_x_b'}}; {proxied}"), "write {header.x-b}"),
        (format!("rewrite: [{{regex: '^/a/(.*)$', to: /$1}}]; {proxied}"), "`to`: $1 is plain text here; write {1}"),
        (format!("setHeaders: {{A: '{{request.host}}'}}; {proxied}"), "write {host}"),
        (format!("target: '/{{http.request.headers.a}}'; {proxied}"), "write {header.a}"),
        (format!("denyPaths: [/a/*/b]; {proxied}"), "`*` is no wildcard"),
        ("prefix: /x/*; respond: {}".into(), "`prefix: /x/`"),
        ("respond: {location: /b}; prefix: /a".into(), "add `status: 302`"),
        ("respond: {status: 301}; prefix: /a".into(), "without a `location`"),
    ];
    for (keys, expected) in cases {
        let found = warnings(&keys);
        assert!(found.starts_with("warning: standard input:3: ") && found.contains(expected), "{keys}: {found}");
        assert_eq!(found.lines().count(), 1, "{found}");
    }
    let meant = [
        "prefix: /a; respond: {body: 'It costs $5 in $currency. {window.close}'}",
        "prefix: /a; respond: {body: '{{request.host} is {request.id}'}",
        "prefix: /a; respond: {status: 302}; setResponseHeaders: {Location: /b}",
    ];
    meant.iter().for_each(|keys| assert_eq!(warnings(keys), "", "{keys}"));
    let config = from_native("f", "log: {line: '$remote_addr {status}'}").unwrap();
    assert_eq!(config.origins.warnings, ["f:1: `line`: $remote_addr is plain text here; write {client}"]);
}

#[test]
fn one_run_reports_every_mistake_and_nothing_that_follows_from_one() {
    let text = "workers: many
limits: {headFields: 0}
timeouts:
  connect: 5
  respons: 1s
routes:
  - name: a
    path: /a
    allowFrom: [10.0.0.0/33, 10.0.0.0/8, home]
    upstream: a:80
  - just text
  - name: b
    prefix: /b
    rateLimit: {rate: fast, burst: 2}
    healthCheck:
      interval: 1s
    headers:
      A: b
  - {name: c, prefix: /c, onError: [{statuses: [502], route: a}, {statuses: [504], route: nowhere}]}
  - {name: c, prefix: /d, respond: {bodyFile: no-such-file, location: '{nothing}'}}";
    let expected = [
        "1: `workers`: expected a whole number",
        "2: `limits.headFields`: expected 1 to 10000",
        "4: `connect`: expected a duration",
        "5: unknown key `respons`",
        "8: unknown key `path`",
        "9: `allowFrom`: expected an address or a network such as 10.0.0.0/8, found \"10.0.0.0/33\"",
        "9: `allowFrom`: expected an address or a network such as 10.0.0.0/8, found \"home\"",
        "10: `upstream`: expected a URL",
        "11: `routes`: expected keys and values",
        "14: `rate`: expected a whole number above 0",
        "15: `healthCheck`: missing field `path`",
        "17: unknown key `headers`",
        "19: route `c`: expected one of `upstream`",
        "19: route `c`: `onError`: there is no route `nowhere`",
        "20: `bodyFile`: no-such-file",
        "20: route `c`: another route has this name",
        "20: route `c`: unknown variable {nothing}",
    ];
    let output = run_with(&["check", "--json", "--config", "-"], &[], text).unwrap_err();
    let report: Value = serde_json::from_str(&output[output.find("{\n").unwrap()..]).unwrap();
    let errors = report["errors"].as_array().unwrap();
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, start) in errors.iter().zip(expected) {
        assert!(error.as_str().unwrap().starts_with(&format!("standard input:{start}")), "{start}: {errors:#?}");
    }
}

#[test]
fn values_that_are_right_draw_no_error_beside_one_that_is_wrong() {
    let forms = std::fs::read_to_string("tests/fixtures/native/0.1.0/written/every-form.yaml").unwrap();
    let words =
        "log: {access: off}\nipv6: yes\nlimits:\nroutes: [{name: n, prefix: /, final: on, respond: {body: 'null'}}]\n";
    for text in [EVERY_KEY, &forms, words] {
        let error = from_native("f", &format!("colour: red\n{text}")).unwrap_err().to_string();
        assert!(error.starts_with("f:1: unknown key `colour`") && error.lines().count() == 1, "{error}");
    }
}

#[test]
fn one_run_reports_every_mistake_of_the_overrides() {
    let overrides = "routes:
- {name: workflows, stripPrefix: maybe}
- {name: workflow, bodySize: 1}
- {name: new, prefx: /new, upstream: 'http://a'}
- {name: events, timeouts: {connect: 0s}, onError: [{statuses: [502], route: new}]}";
    let error = run(&["check", "--overrides", overrides]).unwrap_err();
    let lines: Vec<_> = error.lines().map(|line| line.split("--overrides:").nth(1).unwrap()).collect();
    let expected =
        ["2: `stripPrefix`", "3: there is no route", "4: unknown key `prefx`", "5: route `events`: a timeout"];
    assert!(lines.len() == 4 && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)), "{error}");
}

/// A value that is left out in order to read on must never let the rest of the file be served.
#[test]
fn a_file_with_any_one_value_spoilt_is_refused_with_its_line() {
    let values = regex::Regex::new(r"(?m)([\w-]+): [^\[{&*\n][^,}\n]*").unwrap();
    let mut refused = 0;
    for found in values.captures_iter(EVERY_KEY) {
        let (range, key) = (found.get_match().range(), &found[1]);
        let line = EVERY_KEY[..range.start].matches('\n').count() + 1;
        let mut text = EVERY_KEY.to_owned();
        text.replace_range(range, &format!("{key}: [[x]]"));
        if serde_saphyr::from_str::<Value>(&text).is_ok_and(|tree| tree.to_string().contains(r#"[["x"]]"#)) {
            let error = from_native("f", &text).unwrap_err().to_string();
            assert!(error.contains(&format!("f:{line}: `{key}`")), "{key}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}
