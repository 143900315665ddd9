//! Given a manifest or values, the offline commands tell of the router that the pod will run.

use crate::support::*;

const CLOSED: &str = "{name: ROUTER_OVERRIDES, value: 'routes: [{name: workflows, allowFrom: [10.0.0.0/8]}]'}";

/// A runtime's manifest. `keys` are those of the router's container, and stand on line 29.
fn manifest(keys: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: other}}
spec: {{template: {{spec: {{containers: [{{name: other, env: [{{name: ROUTER_WORKERS, value: theirs}}]}}]}}}}}}
---
kind: ConfigMap
metadata: {{name: settings}}
data: {{ROUTER_LISTEN: ':81', ROUTER_WORKERS: '3', rules: 'workers: 5'}}
---
kind: ConfigMap
metadata: {{name: routes}}
data:
  default.conf.template: |
    server {{
      listen 8080;
      location /workflows/ {{ proxy_pass http://argo; }}
    }}
---
kind: Deployment
metadata: {{name: edge}}
spec:
  template:
    spec:
      volumes: [{{name: file, configMap: {{name: routes}}}}]
      containers:
      - {{name: sidecar}}
      - name: proxy
        volumeMounts: [{{name: file, mountPath: /etc/nginx/templates}}]
        {keys}
"
    )
}

fn on_manifest(command: &[&str], keys: &str) -> Result<(String, String), String> {
    run_with(&[command, &["--nginx", "-"]].concat(), &[], &manifest(keys))
}

#[test]
fn a_mistake_in_the_pods_variables_fails_the_check() {
    let cases = [
        ("ROUTER_OVERRIDES", "routes: [{name: workflows, alowFrom: []}]", ":1: unknown key `alowFrom`; did you mean"),
        ("ROUTER_WORKERS", "many", ": invalid value 'many'"),
        ("ROUTER_ARGOCD", "true", ": the pod needs the server's URL"),
    ];
    for (name, value, cause) in cases {
        let error = on_manifest(&["check"], &format!("env: [{{name: {name}, value: '{value}'}}]")).unwrap_err();
        assert!(error.starts_with(&format!("error: standard input:29: {name}{cause}")), "{error}");
        let values = format!("internal-router:\n  env:\n    {name}: '{value}'");
        let error = run_with(&["check", "--values", "-"], &[], &values).unwrap_err();
        assert!(error.starts_with(&format!("error: standard input:3: {name}{cause}")), "{error}");
    }
    let nested = "internal-router: {env: {ROUTER_OVERRIDES: {workers: 1}}}";
    assert!(run_with(&["check", "--values", "-"], &[], nested).unwrap_err().contains("expected one string"));
}

#[test]
fn the_pods_variables_apply_unless_the_command_has_its_own() {
    let keys = format!("env: [{CLOSED}, {{name: ROUTER_ARGOCD, value: 'http://cd/cd'}}, {{name: ROUTER_ADMIN}}]");
    let (report, remarks) = on_manifest(&["check", "--strict"], &keys).unwrap();
    assert!(
        report.contains("with the pod's ROUTER_OVERRIDES, ROUTER_ARGOCD\n") && report.contains("http://cd"),
        "{report}"
    );
    assert_eq!(remarks, "");
    assert!(on_manifest(&["explain", "/workflows/"], &keys).unwrap().0.contains("403 Forbidden"));
    let (answer, note) = on_manifest(&["explain", "/workflows/", "--overrides=workers: 1"], &keys).unwrap();
    assert!(answer.contains("http://argo/") && note.contains("ROUTER_OVERRIDES is not checked"), "{answer}{note}");

    let folder = Folder::new();
    let first =
        folder.file("1.yaml", "gitops-runtime: {internal-router: {env: {ROUTER_WORKERS: 3, ROUTER_ADMIN: ':9'}}}");
    let second =
        folder.file("2.yaml", "gitops-runtime: {internal-router: {env: {ROUTER_ADMIN: null, ROUTER_IPV6: true}}}");
    let printed = run(&["config", "--values", &first, "--values", &second]).unwrap();
    assert!(printed.contains("workers: 3") && !printed.contains("admin") && !printed.contains("0.0.0.0"), "{printed}");
    // In a running pod, a variable names the source, and the command sees only what `serve` sees.
    assert!(!run_with(&["config"], &[("ROUTER_VALUES", &first)], "").unwrap().0.contains("workers"));
}

#[test]
fn variables_are_put_together_as_kubernetes_does() {
    let printed = |keys: &str| on_manifest(&["config"], keys).unwrap().0;
    let both = "envFrom: [{configMapRef: {name: settings}}]
        env: [{name: COUNT, value: '7'}, {name: ROUTER_WORKERS, value: '$(COUNT)'}]";
    assert!(printed(both).contains(":81") && printed(both).contains("workers: 7"));
    let by_key = "env: [{name: ROUTER_OVERRIDES, valueFrom: {configMapKeyRef: {name: settings, key: rules}}}]";
    assert!(printed(by_key).contains("workers: 5"));

    let with_host = manifest("env: [{name: ARGO, value: own}]").replace("http://argo", "http://${ARGO}");
    assert!(run_with(&["check", "--nginx", "-"], &[], &with_host).unwrap().0.contains("http://own"));
}

#[test]
fn what_cannot_be_read_draws_a_note_and_what_the_pod_ignores_a_warning() {
    let secret = "valueFrom: {secretKeyRef: {name: rules, key: a}}";
    let from_secret = "ROUTER_OVERRIDES comes from the Secret `rules`, so it is not checked";
    let cases = [
        (format!("env: [{{name: ROUTER_OVERRIDES, {secret}}}]"), "note", from_secret),
        (format!("env: [{{name: A, {secret}}}, {{name: ROUTER_OVERRIDES, value: '$(A)'}}]"), "note", from_secret),
        ("envFrom: [{secretRef: {name: all}}]".into(), "note", "any variables from the Secret `all`"),
        (
            "env: [{name: ROUTER_RESOLV_CONF, value: /in/pod}]".into(),
            "note",
            "ROUTER_RESOLV_CONF names a file in the pod",
        ),
        ("env: [{name: ROUTER_OVERIDES, value: a}]".into(), "warning", "did you mean `ROUTER_OVERRIDES`?"),
        (
            "env: [{name: ROUTER_CONFIG, value: /a}]".into(),
            "warning",
            "ROUTER_CONFIG makes the pod read another source",
        ),
    ];
    for (keys, kind, text) in cases {
        let (_, remarks) = on_manifest(&["check"], &keys).unwrap();
        assert!(remarks.starts_with(&format!("{kind}: standard input:29: ")) && remarks.contains(text), "{remarks}");
        assert_eq!(on_manifest(&["check", "--strict"], &keys).is_ok(), kind == "note");
    }
    let values = format!("internal-router: {{env: {{ROUTER_OVERRIDES: {{{secret}}}}}}}");
    assert!(run_with(&["check", "--values", "-"], &[], &values).unwrap().1.contains(from_secret));
}
