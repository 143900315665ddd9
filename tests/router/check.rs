use serde_json::{Value, json};

use crate::support::*;

const EXPECTATIONS: &str = include_str!("../fixtures/check/routes.yaml");

fn expect(text: &str) -> Result<String, String> {
    run_with(&["check", "--expect", "-"], &[], text).map(|(out, _)| out)
}

/// The JSON in a command's output, which follows the error output if the command failed.
fn json_in(text: &str) -> Value {
    serde_json::from_str(&text[text.find("{\n").unwrap()..]).unwrap()
}

#[test]
fn expectations_that_hold_pass() {
    assert!(expect(EXPECTATIONS).unwrap().contains("4 of 4 expectations met"));
    assert!(include_str!("../../docs/checking.md").contains(EXPECTATIONS));
    expect("- {request: 'https://a.example/workflows/x', upstream: 'http://argo-server:2746/x'}").unwrap();

    let route =
        "routes: [{name: inner, prefix: /in, hosts: [a.example], allowFrom: [10.0.0.0/8], respond: {status: 204}}]";
    let cases = "- {request: /in, host: a.example, from: 10.0.0.1, status: 204}
- {request: /in, host: a.example, status: 403}
- {request: /in, status: 404}";
    run_with(&["check", "--overrides", route, "--expect", "-"], &[], cases).unwrap();
}

#[test]
fn every_expectation_that_fails_is_named_with_its_line() {
    let cases = "- {request: /workflows/x, route: workflows}
- {request: /workflows/x, route: argocd, path: /workflows/x}
- {request: /workflows/x, status: 200}
- {request: /nowhere, upstream: 'http://a'}";
    let text = expect(cases).unwrap_err();
    let expected = [
        "error: 3 expectations failed",
        "standard input:2: /workflows/x: expected route argocd, found workflows",
        "standard input:2: /workflows/x: expected path /workflows/x, found /x",
        "standard input:3: /workflows/x: expected status 200, but the request goes to http://argo-server:2746/x",
        "standard input:4: /nowhere: expected upstream http://a, but the request gets 404: no route takes this path",
    ];
    assert!(expected.iter().all(|line| text.contains(line)), "{text}");
    let report = json_in(&run_with(&["check", "--json", "--expect", "-"], &[], cases).unwrap_err());
    let mismatch = json!({"key": "route", "expected": "argocd", "found": "workflows"});
    assert_eq!([&report["ok"], &report["expect"]["failures"][0]["mismatches"][0]], [&json!(false), &mismatch]);
}

#[test]
fn a_mistake_in_the_expectations_is_an_error_with_its_line() {
    let mistakes = [
        ("- {request: /, rout: a}", ":2: unknown key `rout`; did you mean `route`?"),
        ("- {request: /}", ":2: this request asserts nothing"),
        ("- {request: /, status: 404, route: }", ":2: `route`: expected a value"),
        ("- {request: /, status: 4004}", "expected a status from 200 to 599"),
        ("- {request: GET, status: 404}", ":2: `request`: expected a path or a URL"),
        ("- {request: /, from: home, status: 404}", ":2: `from`: expected an IP address"),
        ("- {route: a}", "`request`"),
    ];
    for (entry, cause) in mistakes {
        let error = expect(&format!("- {{request: /, status: 404}}\n{entry}")).unwrap_err();
        assert!(error.starts_with("error: standard input:2: ") && error.contains(cause), "{error}");
    }
    for empty in ["", "# to do\n", "[]"] {
        assert!(expect(empty).unwrap_err().contains("lists no request"));
    }
}

#[test]
fn strict_fails_on_warnings() {
    let twin = "routes: [{name: twin, prefix: /app-proxy, upstream: 'http://a'}]";
    assert!(run(&["check", "--strict"]).unwrap().starts_with("ok: "));
    assert!(run(&["check", "--overrides", twin]).unwrap().starts_with("ok: "));
    let report = json_in(&run(&["check", "--strict", "--json", "--overrides", twin]).unwrap_err());
    assert_eq!(report["errors"], json!(["1 warning with --strict"]));
    assert!(report["warnings"][0].as_str().unwrap().contains("`twin` can never win"), "{report}");
}

#[test]
fn check_and_explain_print_json_also_when_the_file_is_bad() {
    let report = json_in(&run(&["check", "--json"]).unwrap());
    assert_eq!([&report["listen"][0], &report["routes"][1]["name"]], [":8080", "workflows"]);
    let answer = json_in(&run(&["explain", "--json", "/workflows/x?y"]).unwrap());
    assert_eq!(["route", "upstream", "path"].map(|key| &answer[key]), ["workflows", "http://argo-server:2746", "/x?y"]);
    let answer = json_in(&run(&["explain", "--json", "/nowhere"]).unwrap());
    assert_eq!(json!([answer["route"], answer["status"], answer["cause"]]), json!([null, 404, "no_route"]));
    for command in [&["check"][..], &["explain", "/"]] {
        let report = json_in(&run(&[command, &["--json", "--config", "no-such-file"]].concat()).unwrap_err());
        assert!(report["ok"] == false && report["errors"][0].as_str().unwrap().starts_with("no-such-file: "));
    }
}

#[test]
fn a_probe_is_part_of_the_json() {
    let upstream = Upstream::ok();
    let probe = |url: &str| {
        let route = format!("routes: [{{name: all, prefix: /, upstream: '{url}'}}]");
        run_with(&["explain", "--json", "--probe", "--config", "-", "/"], &[], &route).map(|(out, _)| out)
    };
    let answer = json_in(&probe(&upstream.url()).unwrap());
    assert!(answer["ok"] == true && answer["probe"].to_string().contains("ok, "), "{answer}");
    let (_reserved, closed) = closed_port();
    let answer = json_in(&probe(&format!("http://{closed}")).unwrap_err());
    assert!(answer["ok"] == false && answer["probe"].to_string().contains("FAILED"), "{answer}");
}

#[test]
fn the_native_file_is_found_in_a_manifest_and_keeps_its_lines() {
    let manifest = "---
apiVersion: v1
kind: Service
metadata: {name: edge}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: edge}
data:
  router.yaml: |
    routes:
      - {name: inside, prefix: /, upstream: 'http://a'}
";
    let check = |text: &str| run_with(&["check", "--config", "-"], &[], text).map(|(out, _)| out);
    assert!(check(manifest).unwrap().contains("inside"));
    assert!(
        check(&manifest.replace("prefix", "prefx")).unwrap_err().contains("standard input:12: unknown key `prefx`")
    );
    assert!(check(&manifest.replace("router.yaml", "other")).unwrap_err().contains("with the key `router.yaml`"));
    let from_kubectl = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"router.yaml": "routes: []"}});
    check(&format!("{from_kubectl:#}")).unwrap();
    check("routes:\n- name: a\n  prefix: /\n  respond:\n    body: |\n      kind: Status\n").unwrap();
}
