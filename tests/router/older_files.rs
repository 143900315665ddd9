//! A native file that a release has accepted loads unchanged in every later one, and means the same.
//!
//! A release's folder holds its files in `written`, what its `config` printed for them in `printed`, and where it
//! sent some requests in `routed`. They record the past, so they are never edited.

use serde_json::Value;

use crate::support::*;

const RELEASE: &str = "tests/fixtures/native/0.1.0";
/// Defaults that have changed since that release. Each has its upgrade step in the changelog.
const CHANGED_DEFAULTS: [(&str, &str); 1] = [("limits", "headFields")];

fn names() -> Vec<String> {
    let files = std::fs::read_dir(format!("{RELEASE}/written")).unwrap().map(|entry| entry.unwrap().path());
    let names: Vec<String> = files.map(|path| path.file_stem().unwrap().to_str().unwrap().into()).collect();
    assert!(!names.is_empty());
    names
}

/// A later release may print further keys, but no other value and no other item of a list.
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().for_each(|(key, then)| assert_keeps(&now[key], then, &format!("{at}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, &format!("{at}[]")));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn every_setting_keeps_its_value() {
    let parse = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    for name in names() {
        let then = parse(&std::fs::read_to_string(format!("{RELEASE}/printed/{name}.yaml")).unwrap());
        for form in ["written", "printed"] {
            let file = format!("{RELEASE}/{form}/{name}.yaml");
            let (source, mut then) = (parse(&std::fs::read_to_string(&file).unwrap()), then.clone());
            for (section, key) in CHANGED_DEFAULTS.into_iter().filter(|(section, key)| source[section][key].is_null()) {
                then[section].as_object_mut().unwrap().remove(key);
            }
            assert_keeps(&parse(&run(&["config", "--config", &file]).unwrap()), &then, &file);
        }
    }
}

/// The route, and then the upstream's URL, or the router's own status and any `Location`.
fn routed(file: &str, request: &str) -> String {
    let arguments: Vec<_> = ["explain", "--json", "--config", file].into_iter().chain(request.split(' ')).collect();
    let found: Value = serde_json::from_str(&run(&arguments).unwrap()).unwrap();
    let text = |key: &str| found[key].as_str().unwrap_or_default();
    let outcome = match found["status"].as_u64() {
        Some(status) => format!("{status} {}", text("location")),
        None => format!("{}{}", text("upstream"), text("path")),
    };
    format!("{} {}", found["route"].as_str().unwrap_or("none"), outcome.trim_end())
}

#[test]
fn every_request_goes_where_it_went() {
    for name in names() {
        for line in std::fs::read_to_string(format!("{RELEASE}/routed/{name}.txt")).unwrap().lines() {
            let (request, then) = line.split_once(" => ").unwrap();
            assert_eq!(routed(&format!("{RELEASE}/written/{name}.yaml"), request), then, "{name}: {request}");
        }
    }
}
