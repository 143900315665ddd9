use internal_router::config::{Files, Inputs, Options, Source};

use crate::support::*;

/// Runs `command` with each text as a values file.
fn with_values<T>(files: &[&str], command: impl FnOnce(&[&str]) -> T) -> T {
    let folder = Folder::new();
    let arguments: Vec<_> = files
        .iter()
        .enumerate()
        .map(|(at, text)| format!("--values={}", folder.file(&format!("{at}.yaml"), text)))
        .collect();
    command(&arguments.iter().map(String::as_str).chain(["--argocd"]).collect::<Vec<_>>())
}

fn printed(files: &[&str]) -> Result<String, String> {
    with_values(files, |source| run(&[&["config"], source].concat()))
}

#[test]
fn values_decide_the_upstreams() {
    let external = "argo-cd: {enabled: false}\n";
    let cases = [
        ("{}", "/app-proxy/a", "http://cap-app-proxy:3017/app-proxy/a"),
        ("", "/workflows/a", "http://argo-server:2746/a"),
        ("{}", "/webhooks/a/b", "http://b-eventsource-svc.a.svc.cluster.local/webhooks/a/b"),
        ("\u{feff}---\r\nargo-workflows:\r\n  fullnameOverride: wf\r\n", "/workflows/", "http://wf-server:2746/"),
        (
            "a: &a {fullnameOverride: wf}\nargo-workflows: {<<: *a, enabled: 'true'}",
            "/workflows/",
            "http://wf-server:2746/",
        ),
        ("argo-cd:\n  configs:\nargo-workflows:\ninternal-router: null", "/workflows/", "http://argo-server:2746/"),
        ("{}", "/x/webhooks/a/b", "http://argo-cd-server/x/webhooks/a/b"),
        ("app-proxy: {fullnameOverride: ap, service: {port: '81'}}", "/app-proxy", "http://cap-app-proxy:81/app-proxy"),
        (
            "internal-router: {routing: {app-proxy: {internalUrl: 'http://own:1'}}}",
            "/app-proxy",
            "http://own:1/app-proxy",
        ),
        ("argo-workflows: {fullnameOverride: wf, server: {secure: true}}", "/workflows/", "https://wf-server:2746/"),
        ("argo-workflows: {enabled: false}", "/workflows/", "http://argo-cd-server/workflows/"),
        (
            "internal-router: {routing: {workflows: {enabled: 'false'}}}",
            "/workflows/",
            "http://argo-cd-server/workflows/",
        ),
        (
            "internal-router: {clusterDomain: corp.example}",
            "/webhooks/a/b",
            "http://b-eventsource-svc.a.svc.corp.example/webhooks/a/b",
        ),
        ("argo-cd: {configs: {params: {server.rootpath: argocd/}}}", "/argocd/a", "http://argo-cd-server/argocd/a"),
        ("argo-cd: {configs: {params: {server.basehref: /argocd/}}}", "/argocd/a", "http://argo-cd-server/a"),
        ("argo-cd: {fullnameOverride: cd, configs: {params: {server.insecure: 'false'}}}", "/", "https://cd-server/"),
        ("argo-cd: {configs: {params: {server.insecure: null}}}", "/", "https://argo-cd-server/"),
        ("argo-cd: {configs: {params: null}}", "/", "https://argo-cd-server/"),
        ("argo-cd: {server: {name: api, service: {servicePortHttp: 81}}}", "/", "http://argo-cd-api:81/"),
        ("argo-workflows: {enabled: null}", "/workflows/", "http://argo-cd-server/workflows/"),
        ("internal-router: {routing: {workflows: {}}}", "/workflows/", "http://argo-server:2746/"),
        (
            "internal-router: {routing: {workflows: {internalUrl: 'http://own'}}}",
            "/workflows/",
            "http://argo-cd-server/workflows/",
        ),
        (&format!("argo-cd: {{fullnameOverride: {}}}", "a".repeat(62)), "/", &format!("http://{}/", "a".repeat(62))),
        (external, "/", "http://argo-cd-server/"),
        (
            &format!("{external}global: {{external-argo-cd: {{server: {{rootpath: /cd}}}}}}"),
            "/cd",
            "http://argocd-server/cd",
        ),
        (
            &format!(
                "{external}global: {{external-argo-cd: {{server: {{svc: old}}}}, integrations: {{argo-cd: {{server: {{port: 81}}}}}}}}"
            ),
            "/",
            "http://argo-cd-server:81/",
        ),
    ];
    for (values, path, expected) in cases {
        assert_eq!(with_values(&[values], |source| explain(source, path)), expected, "{values}");
    }
}

#[test]
fn values_decide_dns_listeners_and_cors() {
    let values = "USER-SUPPLIED VALUES:\r\ninternal-router: {dnsService: dns-default, dnsNamespace: openshift-dns, ipv6: {enabled: yes}}\r\n\
                  app-proxy: {config: {cors: 'https://a, https://b'}}\r\nargo-workflows: {server: {secure: true}}\r\n";
    let config = printed(&[values]).unwrap();
    for expected in [
        "- dns-default.openshift-dns.svc.cluster.local\n",
        "- :8080\n",
        "- https://a\n    - https://b\n",
        "insecure: true",
    ] {
        assert!(config.replace('"', "").contains(expected), "{expected} in {config}");
    }
    let config = printed(&["internal-router: {resolver: 10.0.0.10}"]).unwrap();
    assert!(config.contains("- 10.0.0.10:53\n") && config.contains("- 0.0.0.0:8080\n"), "{config}");
}

#[test]
fn whole_files_of_values_lead_to_their_services_and_print_no_secret() {
    let unrouted = "404 Not Found: no route takes this path";
    let cases = [
        ("openshift", "/webhooks/ns/hub", "http://hub-eventsource-svc.ns.svc.corp.example/webhooks/ns/hub"),
        ("secure", "/argocd/api", "https://cd-server/argocd/api"),
        ("rootpath", "/api", unrouted),
        ("external-0.25", "/cd/api", "http://argocd-server/cd/api"),
        ("external-0.26", "/cd/api", "http://gitops-server.gitops:8080/cd/api"),
        ("internal-urls", "/workflows/api", "https://workflows.tools:2746/api"),
        ("secure basehref", "/argocd/api", "https://cd-server/argocd/api"),
        ("external-0.26 external-0.25", "/cd/api", "http://gitops-server.gitops:8080/cd/api"),
        ("internal-urls external-0.25", "/workflows/api", unrouted),
    ];
    for (names, path, expected) in cases {
        let files: Vec<_> =
            names.split(' ').map(|name| format!("--values=tests/fixtures/values/{name}.yaml")).collect();
        let source: Vec<_> = files.iter().map(String::as_str).chain(["--argocd"]).collect();
        assert_eq!(explain(&source, path), expected, "{names}");
        for command in [&["check"][..], &["config"], &["explain", path]] {
            let (out, errors) = run_with(&[command, &source].concat(), &[], "").unwrap();
            assert!(!(out + &errors).contains("not-a-real-secret"), "{names}");
        }
    }
}

#[test]
fn values_route_argo_cd_only_when_asked_and_verify_no_certificate() {
    let routes = |option: &str| {
        let text = run(&["config", "--values=tests/fixtures/values/secure.yaml", option]).unwrap();
        let config: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
        let described = |route: &serde_json::Value| format!("{} {}", route["name"], route["tls"]["insecure"]);
        config["routes"].as_array().unwrap().iter().map(described).collect::<Vec<_>>()
    };
    let runtime = [r#""app-proxy" null"#, r#""workflows" true"#, r#""events" null"#];
    assert_eq!(routes("--workers=1"), runtime);
    assert_eq!(routes("--argocd"), [&runtime[..], &[r#""argocd" true"#]].concat());
}

#[test]
fn later_files_merge_over_earlier_ones() {
    let first = "app-proxy: {config: {cors: first}, service: {port: 1}}";
    assert_eq!(
        printed(&[first, "app-proxy: {service: {port: 2}}"]),
        printed(&["app-proxy: {config: {cors: first}, service: {port: 2}}"])
    );
    assert_eq!(
        printed(&["argo-workflows: {server: {secure: true}}", "argo-workflows: {server: {secure: null}}"]),
        printed(&["{}"])
    );
    assert_eq!(printed(&[first, "app-proxy: null", "app-proxy: {}"]), printed(&["{}"]));
    assert_eq!(printed(&[first, "app-proxy: null", "USER-SUPPLIED VALUES:\nnull\n"]), printed(&["{}"]));
}

#[test]
fn an_error_gives_file_and_line_and_no_secret() {
    let cases = [
        "token: SECRET\napp-proxy: {service: {port: SECRET}}",
        "token: SECRET\ninternal-router: {routing: {app-proxy: {internalUrl: 'http://user:SECRET@host'}}}",
        "token: SECRET\ninternal-router: {resolver: 'SECRET!'}",
        "token: SECRET\nargo-cd: SECRET",
        "argo-cd: {enabled: false}\nglobal: SECRET",
        "token: SECRET\nargo-workflows: {enabled: SECRET}",
        "token: SECRET\ninternal-router: {clusterDomain: [SECRET]}",
        "token: SECRET\nother: SECRET: SECRET",
    ];
    for values in cases {
        let error = printed(&["{}", values]).unwrap_err();
        assert!(error.contains("1.yaml:2: ") && !error.contains("SECRET"), "{error}");
    }
}

#[test]
fn the_operators_resource_adds_routes_in_either_form() {
    let resources = "
kind: Service
spec: {server: 1}
---
kind: ArgoCD
metadata: {name: old, namespace: ns}
spec:
  ingress: {host: old.example, path: /cd}
  server: {insecure: true, ingress: true, grpc: {ingress: true}}
---
kind: ArgoCD
metadata: {name: new}
spec:
  server:
    host: new
    extraCommandArgs: [--rootpath, /argocd]
    route: {enabled: true, tls: {termination: reencrypt, insecureEdgeTerminationPolicy: Redirect}}
    grpc: {ingress: {enabled: false}}
";
    let folder = Folder::new();
    let source = ["-H", "Content-Type: application/grpc", "--argocd-resource", &folder.file("argocd.yaml", resources)];
    let cases = [
        ("http://old.example/cd/a", "http://old-server.ns.svc.cluster.local/cd/a"),
        (
            "http://old-grpc/version.VersionService/Version",
            "http://old-server.ns.svc.cluster.local/version.VersionService/Version",
        ),
        ("http://old-grpc/a", "http://old-server.ns.svc.cluster.local/a"),
        ("https://new/argocd/a", "https://new-server/argocd/a"),
        ("http://new/argocd/a", "308 Permanent Redirect, to https://new/argocd/a"),
        ("http://new-grpc/a", "404 Not Found: no route takes this path"),
        ("http://new/app-proxy", "http://cap-app-proxy:3017/app-proxy"),
    ];
    for (url, expected) in cases {
        assert_eq!(explain(&source, url), expected);
    }
}

#[test]
fn a_resource_keeps_its_policy_for_plain_http_and_publishes_nothing_else() {
    let cases = [
        ("object", "http://reencrypt.example.com/argocd/", "https://reencrypt-server."),
        ("object", "http://passthrough/", "403"),
        ("boolean", "http://other.example.com/api/version", "404"),
        ("boolean", "http://early-grafana/", "404"),
    ];
    for (form, url, start) in cases {
        let found = explain(&["--argocd-resource", &format!("tests/fixtures/operator/{form}-form.yaml")], url);
        assert!(found.starts_with(start), "{url}: {found}");
    }
}

#[test]
fn the_built_in_argo_cd_route_leads_to_the_charts_service() {
    let values = "argo-cd: {configs: {params: {server.rootpath: /argocd}}}";
    assert_eq!(explain(&[], "/argocd/a"), with_values(&[values], |source| explain(source, "/argocd/a")));
}

#[test]
fn an_umbrella_charts_values_are_read() {
    let flat = "app-proxy: {service: {port: 1}, config: {cors: ''}}, global: {codefresh: {url: 'https://inner'}}";
    let nested = format!("gitops-runtime: {{{flat}}}");
    assert_eq!(printed(&[&nested]), printed(&[&format!("{{{flat}}}")]));
    // Helm gives a subchart the umbrella's `global`, over its own, and nothing else.
    let config =
        printed(&[&format!("{nested}\nglobal: {{codefresh: {{url: 'https://outer'}}}}\napp-proxy: 2")]).unwrap();
    assert!(config.contains("cap-app-proxy:1\n") && config.contains("https://outer"), "{config}");
    let error = printed(&["gitops-runtime:\n  app-proxy:\n    service: {port: x}"]).unwrap_err();
    assert!(error.contains("0.yaml:3: `app-proxy.service.port`"), "{error}");
}

#[test]
fn the_path_of_an_internal_url_does_what_it_does_in_the_charts_nginx_file() {
    let folder = Folder::new();
    for path in ["", "/", "/app-proxy", "/base", "/base/"] {
        let url = format!("http://own:1{path}");
        let nginx = RUNTIME_NGINX.replace("http://cap-app-proxy:3017", &url).replace("http://argo-server:2746", &url);
        let nginx = ["--nginx", &folder.file("nginx.conf", nginx)];
        let routing =
            format!("app-proxy: {{internalUrl: '{url}'}}, workflows: {{enabled: true, internalUrl: '{url}'}}");
        with_values(&[&format!("internal-router: {{routing: {{{routing}}}}}")], |values| {
            for request in ["/app-proxy", "/app-proxy/a?b"] {
                assert_eq!(explain(values, request), explain(&nginx, request), "{url}");
            }
            assert_eq!(explain(values, "/workflows/a"), "http://own:1/a");
        });
    }
}

#[test]
fn without_cors_origins_the_platforms_url_is_allowed() {
    let platform = "global: {codefresh: {url: 'https://own.example/'}}";
    for config in ["{cors: null}", "{cors: ''}", "null"] {
        let printed = printed(&[platform, &format!("app-proxy: {{config: {config}}}")]).unwrap();
        assert!(printed.contains("- https://own.example\n"), "{printed}");
    }
    assert!(printed(&[platform]).unwrap().contains("- https://g.codefresh.io\n"));
}

#[test]
fn a_no_break_space_is_named() {
    let folder = Folder::new();
    let cases = [
        ("--values", "argo-workflows:\n  enabled:\u{a0}false"),
        ("--values", "argo-workflows:\u{a0}{}"),
        ("--values", "argo-workflows:\n\u{a0}\u{a0}enabled: false"),
        ("--values", "argo-workflows:\n  enabled\u{a0}: false"),
        ("--values", "argo-workflows:\u{a0}\n  enabled: false"),
        ("--config", "limits:\n  bodySize:\u{a0}1MiB"),
        ("--config", "dns:\n  # A note.\n  service:\u{a0}a.b"),
        ("--config", "workers:\u{a0}1\nroutes: []"),
        ("--argocd-resource", "kind: ArgoCD\nspec:\n  server:\n    insecure:\u{a0}true"),
    ];
    for (option, text) in cases {
        let error = run(&["check", option, &folder.file("file.yaml", text)]).unwrap_err();
        assert!(error.contains("a no-break space (U+00A0)"), "{error}");
    }
    assert!(printed(&["note: |\n  \u{a0}key:\u{a0}text"]).is_ok());
}

/// Where `url` leads with an `ArgoCD` resource of this name in the namespace `ns`, and with these further keys.
fn through_resource(name: &str, keys: &str, url: &str) -> String {
    let folder = Folder::new();
    let resource = format!("kind: ArgoCD\nmetadata: {{name: {name}, namespace: ns}}\n{keys}");
    explain(&["--argocd-resource", &folder.file("argocd.yaml", resource)], url)
}

#[test]
fn a_route_without_a_host_has_the_one_that_openshift_gives_it() {
    let route = "spec: {server: {route: {enabled: true}}}";
    let (reported, pending) =
        (format!("{route}\nstatus: {{host: cd.example}}"), format!("{route}\nstatus: {{host: Unavailable}}"));
    let both = "spec: {server: {route: {enabled: true}, ingress: {enabled: true}}}";
    let generated = "http://cd-server-ns.apps.example/";
    for (keys, url) in [
        (&*reported, "http://cd.example/"),
        (route, generated),
        (&pending, generated),
        (both, generated),
        (both, "http://cd/"),
    ] {
        assert_eq!(through_resource("cd", keys, url), "https://cd-server.ns.svc.cluster.local/", "{keys}");
    }
    assert!(through_resource("cd", route, "http://cd/").starts_with("404"));
}

#[test]
fn the_servers_flags_and_variables_are_read() {
    let variable = |name: &str, value: &str| format!("env: [{{name: ARGOCD_SERVER_{name}, value: '{value}'}}]");
    let cases = [
        ("extraCommandArgs: [--insecure=true]".into(), "http", "/cd/a"),
        ("insecure: true, extraCommandArgs: [--insecure=false]".into(), "https", "/cd/a"),
        ("extraCommandArgs: null, env: null".into(), "https", "/cd/a"),
        (variable("INSECURE", "True"), "http", "/cd/a"),
        (variable("INSECURE", "true") + ", extraCommandArgs: [--insecure=0]", "https", "/cd/a"),
        (variable("BASEHREF", "/cd/"), "https", "/a"),
        (variable("ROOTPATH", "/cd") + ", extraCommandArgs: [--basehref=/cd]", "https", "/cd/a"),
        (variable("ROOTPATH", "/other") + ", extraCommandArgs: [--rootpath=/]", "https", "/cd/a"),
    ];
    for (keys, scheme, path) in cases {
        let upstream =
            through_resource("cd", &format!("spec: {{server: {{ingress: true, {keys}}}}}"), "http://cd/cd/a");
        assert_eq!(upstream, format!("{scheme}://cd-server.ns.svc.cluster.local{path}"), "{keys}");
    }
}

#[test]
fn the_service_has_the_operators_name_and_domain() {
    let keys = "spec: {clusterDomain: corp.example, server: {host: cd, ingress: true, grpc: {ingress: true}}}";
    let cases = [
        ("a".repeat(37), "a".repeat(37)),
        ("platform-team-production-eu-west-1-argocd".into(), "platform-team-production-eu-w-e858d81".into()),
        ("a".repeat(56), "a".repeat(29) + "-c2db330"),
    ];
    for (name, short) in cases {
        for url in ["http://cd/", &format!("http://{short}-grpc/")] {
            assert_eq!(through_resource(&name, keys, url), format!("https://{short}-server.ns.svc.corp.example/"));
        }
    }
}

#[test]
fn a_resource_that_publishes_nothing_or_hides_a_setting_gets_a_warning() {
    let folder = Folder::new();
    let hidden =
        "ingress: true, env: [{name: ARGOCD_SERVER_ROOTPATH, valueFrom: {configMapKeyRef: {name: a, key: b}}}]";
    for (server, expected) in [("insecure: true", "publishes nothing"), (hidden, "takes ARGOCD_SERVER_ROOTPATH")] {
        let file =
            folder.file("argocd.yaml", format!("kind: ArgoCD\nmetadata: {{name: cd}}\nspec: {{server: {{{server}}}}}"));
        let options =
            Options { argocd_resource: Some(file.into()), overrides: Some("workers: 1".into()), ..Options::default() };
        let warnings = Inputs { options, ..Inputs::default() }.load(&mut Files::default()).unwrap().origins.warnings;
        assert!(warnings.concat().contains(&format!("argocd.yaml:1: ArgoCD `cd` {expected}")), "{warnings:?}");
    }
}

#[test]
fn an_empty_values_file_gets_a_warning() {
    let folder = Folder::new();
    for (text, count) in [("\n", 1), ("{}", 0)] {
        let source = Source::Values(vec![folder.file("values.yaml", text).into()]);
        let config = Inputs { source, ..Inputs::default() }.load(&mut Files::default()).unwrap();
        assert_eq!(config.origins.warnings.len(), count);
    }
}
