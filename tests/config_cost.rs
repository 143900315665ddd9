//! What it costs to load a configuration. Allocations are counted, since they do not depend on the machine's speed.

use allocation_counter::AllocationInfo;
use internal_router::config::{Files, Inputs, Options, Source};
use internal_router::route::Table;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Native,
    Values,
    Nginx,
    Resource,
    Overrides,
}

/// The number of routes or the error, and what was allocated on the way.
fn load(kind: Kind, text: &str) -> (Result<usize, String>, AllocationInfo) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let (path, mut options) = (file.path().to_owned(), Options::default());
    let mut source = Source::BuiltIn;
    match kind {
        Kind::Native => source = Source::Native(path),
        Kind::Values => source = Source::Values(vec![path]),
        Kind::Nginx => source = Source::Nginx(path),
        Kind::Resource => options.argocd_resource = Some(path),
        Kind::Overrides => options.overrides = Some(text.into()),
    }
    let (inputs, mut outcome) = (Inputs { source, options }, Ok(0));
    let cost = allocation_counter::measure(|| {
        outcome = inputs.load(&mut Files::default()).map(|config| config.routes.len()).map_err(|it| it.to_string());
    });
    (outcome, cost)
}

#[track_caller]
fn assert_refused(kind: Kind, text: &str, max_mib: u64) {
    let (outcome, cost) = load(kind, text);
    assert!(outcome.as_ref().is_err_and(|error| error.contains("limit of")), "{kind:?}: {outcome:?}\n{text:.200}");
    assert!(cost.bytes_max < max_mib * MIB, "{kind:?}: {} MiB\n{text:.200}", cost.bytes_max / MIB);
}

#[test]
fn a_small_file_whose_aliases_expand_is_refused_cheaply() {
    let level = |level: usize| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9));
    let levels: String = (1..10).map(level).collect();
    for leaf in ["x", "{a: {b: {c: d}}}", &"x".repeat(400)] {
        let text = format!("l0: &l0 {leaf}\n{levels}");
        assert!(text.len() < 1024);
        for kind in [Kind::Native, Kind::Values, Kind::Resource, Kind::Overrides] {
            assert_refused(kind, &text, 25);
        }
    }
    let regexes = format!("routes: [&r {{hosts: [&h '~.{{999}}', {}]}}, {}]", "*h,".repeat(100), "*r,".repeat(100));
    assert_refused(Kind::Native, &regexes, 25);
}

#[test]
fn a_file_past_the_size_limit_is_not_read_whole() {
    for kind in [Kind::Native, Kind::Values, Kind::Nginx, Kind::Resource] {
        assert_refused(kind, &"#".repeat(32 << 20), 25);
    }
}

#[test]
fn files_that_become_far_more_than_their_text_are_refused() {
    assert_refused(Kind::Native, &format!("routes: [{}]", "{},".repeat(200_000)), 50);
    assert_refused(Kind::Native, &format!("routes: [{{target: '{}'}}]", "{a}".repeat(1_000_000)), 50);
    assert_refused(Kind::Native, &format!("routes: [{{regex: '{}'}}]", "a?".repeat(1_000_000)), 50);
    assert_refused(Kind::Resource, &format!("items: [{}]", "{},".repeat(200_000)), 50);
    assert_refused(Kind::Nginx, &"a;".repeat(2 << 20), 150);
    let locations: String = (0..2000).map(|number| format!("location /{number} {{}}")).collect();
    assert_refused(Kind::Nginx, &format!("server {{ {} {locations} }}", "deny 10.0.0.1;".repeat(2000)), 150);
}

#[test]
fn includes_and_variables_that_multiply_are_refused_cheaply() {
    let folder = tempfile::tempdir().unwrap();
    let include = |level: usize| format!("include {}/{level};", folder.path().display());
    for leaf in ["", "deny all;"] {
        std::fs::write(folder.path().join("0"), leaf).unwrap();
        for level in 1..10 {
            std::fs::write(folder.path().join(level.to_string()), include(level - 1).repeat(9)).unwrap();
        }
        assert_refused(Kind::Nginx, &format!("server {{ {} }}", include(9)), 25);
    }
    let (value, uses) = ("$host".repeat(3000), "$a".repeat(3000));
    let repeated = format!("server {{ auth_request /a; auth_request_set $a {value}; add_header A {uses}; }}");
    let doubled =
        format!("server {{ location / {{ set $a x.; {} proxy_pass http://$a; }} }}", "set $a $a$a;".repeat(99));
    for text in [repeated, doubled] {
        let (outcome, cost) = load(Kind::Nginx, &text);
        assert!(outcome.is_ok() && cost.bytes_max < 25 * MIB, "{outcome:?}, {cost:?}");
    }
}

#[test]
fn the_cost_of_routes_grows_linearly() {
    let native: fn(usize) -> String = |count| {
        let route = |it| {
            format!(
                "- {{name: r{it}, prefix: /r{it}, upstream: 'http://r{it}', onError: [{{statuses: [502], route: r0}}]}}\n"
            )
        };
        format!("routes:\n{}", (0..count).map(route).collect::<String>())
    };
    // These paths all suggest the same name.
    let nginx: fn(usize) -> String = |count| {
        let location = |it| format!("location /a/b/c/d/e/f/{it} {{ proxy_pass http://r{it}; }}\n");
        format!("server {{ {} }}", (0..count).map(location).collect::<String>())
    };
    for (kind, text) in [(Kind::Native, native), (Kind::Overrides, native), (Kind::Nginx, nginx)] {
        let ((_, small), (outcome, large)) = (load(kind, &text(2500)), load(kind, &text(10_000)));
        assert!(outcome.unwrap() >= 10_000);
        assert!(large.bytes_total < small.bytes_total * 5, "{kind:?}: {small:?}, {large:?}");
        assert!(large.bytes_max < 64 * MIB, "{kind:?}: {large:?}");
    }
}

#[test]
fn the_cost_of_values_for_other_charts_grows_linearly() {
    let text =
        |count| (0..count).map(|it| format!("chart-{it}: {{image: {{tag: {it}}}, args: [--a, --b]}}\n")).collect();
    let [small, large]: [String; 2] = [500, 2000].map(text);
    let ((_, small), (outcome, large)) = (load(Kind::Values, &small), load(Kind::Values, &large));
    assert_eq!(outcome, Ok(3));
    assert!(large.bytes_total < small.bytes_total * 5, "{small:?}, {large:?}");
}

#[test]
fn a_thousand_regexes_that_ignore_case_load_in_little_memory() {
    let route = |it| format!("- {{name: r{it}, regex: '(?i)^/service-{it}/(.*)$', upstream: 'http://r{it}'}}\n");
    let (outcome, cost) = load(Kind::Native, &format!("routes:\n{}", (0..1000).map(route).collect::<String>()));
    assert_eq!(outcome, Ok(1000));
    assert!(cost.bytes_max < 25 * MIB, "{cost:?}");
}

#[test]
fn a_long_list_of_networks_on_many_routes_loads_and_is_held_once() {
    let list = |item: fn(String) -> String| -> String {
        (0..1000).map(|it| item(format!("10.{}.{}.0/24", it / 256, it % 256))).collect()
    };
    let native = |key: &str, list: String| {
        let route = |it| format!("- {{name: r{it}, prefix: /r{it}, upstream: 'http://r', {key}: *a}}\n");
        format!("routes:\n{}", (0..200).map(route).collect::<String>()).replacen("*a", &format!("&a [{list}]"), 1)
    };
    let locations: String = (0..200).map(|it| format!("location /r{it} {{ proxy_pass http://r; }}\n")).collect();
    let cases = [
        (Source::Native as fn(_) -> _, native("allowFrom", list(|it| it + ","))),
        (Source::Native, native("access", list(|it| format!("{{deny: {it}}},")))),
        (Source::Nginx, format!("server {{ {} {locations} }}", list(|it| format!("deny {it};\n")))),
    ];
    for (source, text) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        let (inputs, mut table) = (Inputs { source: source(file.path().into()), ..Inputs::default() }, None);
        let cost =
            allocation_counter::measure(|| table = Some(Table::new(inputs.load(&mut Files::default()).unwrap())));
        assert!(table.unwrap().config.routes.len() >= 200);
        // A copy for each route would take at least 3 MiB.
        assert!(cost.bytes_current < 2 << 20 && cost.bytes_max < 64 * MIB, "{cost:?}\n{text:.100}");
    }
}

#[test]
fn a_long_body_on_many_routes_loads() {
    let route = |it| format!("- {{name: r{it}, prefix: /r{it}, respond: *a}}\n");
    let text = format!("routes:\n{}", (0..300).map(route).collect::<String>());
    assert_eq!(load(Kind::Native, &text.replacen("*a", &format!("&a {{body: {}}}", "x".repeat(20_000)), 1)).0, Ok(300));
}
