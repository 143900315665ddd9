//! Every configuration in the manual loads, its commands print what it shows, and its links lead somewhere.
//!
//! docs/contributing.md says how to write an example so that it is understood here.

use std::process::Command;

use regex::Regex;
use serde_json::Value;

use crate::support::*;

/// What a block of the manual is to the router.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    NativeFile,
    Overrides,
    RuntimeValues,
    ArgoCdResource,
    Expectations,
    NginxFile,
    /// The input of another program. The acceptance tests give the values of our chart to Helm.
    Foreign,
}

/// YAML that is nothing else counts as overrides, so a misspelt key cannot make a block go untested.
fn kind_of(block: &Block) -> Kind {
    match block.language.as_str() {
        "nginx" if block.text.contains("server {") => return Kind::NginxFile,
        "yaml" => {}
        _ => return Kind::Foreign,
    }
    let documents: Vec<Value> = serde_saphyr::from_multiple(&block.text).expect(&block.text);
    let has = |keys: &[&str]| keys.iter().any(|key| documents[0].get(key).is_some());
    match file_name(block) {
        Some("router.yaml") => Kind::NativeFile,
        _ if documents[0].is_array() => Kind::Expectations,
        _ if documents[0]["kind"] == "ArgoCD" => Kind::ArgoCdResource,
        _ if has(&["internal-router", "argo-cd", "gitops-runtime"]) => Kind::RuntimeValues,
        Some("my-values.yaml") => Kind::Foreign,
        _ if has(&["apiVersion", "resources"]) => Kind::Foreign,
        _ => Kind::Overrides,
    }
}

/// A block may name its file in a comment on its first line.
fn file_name(block: &Block) -> Option<&str> {
    block.text.lines().next()?.strip_prefix("# ").filter(|name| !name.contains([' ', '/']))
}

/// The ways to load a block, each as the arguments of `check`.
fn loads(kind: Kind, text: &str, folder: &Folder) -> Vec<Vec<String>> {
    let from_file = |option: &str| vec![vec![option.into(), folder.file("example", text)]];
    match kind {
        Kind::NativeFile => from_file("--config"),
        Kind::ArgoCdResource => from_file("--argocd-resource"),
        Kind::Expectations => from_file("--expect"),
        Kind::NginxFile => from_file("--nginx"),
        Kind::Overrides => {
            let sources = ["--config=config/router.yaml", "--nginx=tests/fixtures/nginx/runtime.conf"];
            let over =
                |source| [source, "--argocd=http://argo-cd-server/argocd", "--overrides", text].map(String::from);
            sources.map(|source| over(source).into()).into()
        }
        Kind::RuntimeValues => {
            let values: Value = serde_saphyr::from_str(text).unwrap();
            let mut ways = from_file("--values");
            if let Some(overrides) = values["internal-router"]["env"]["ROUTER_OVERRIDES"].as_str() {
                ways.extend(loads(Kind::Overrides, overrides, folder));
            }
            ways
        }
        Kind::Foreign => Vec::new(),
    }
}

#[test]
fn every_configuration_loads() {
    let in_a_command = Regex::new(r"(?:--overrides[ =]|ROUTER_OVERRIDES=)'([^']+)'").unwrap();
    let (mut kinds, mut errors) = (Vec::new(), Vec::new());
    for page in Page::all() {
        let mut examples: Vec<_> = page.blocks.iter().map(|block| (kind_of(block), block.text.as_str())).collect();
        for text in page.blocks.iter().map(|block| &block.text).chain([&page.prose]) {
            examples.extend(in_a_command.captures_iter(text).map(|it| (Kind::Overrides, it.extract::<1>().1[0])));
        }
        for (kind, text) in examples {
            let folder = Folder::new();
            for arguments in loads(kind, &folder.mount(text), &folder) {
                let arguments: Vec<_> = ["check"].into_iter().chain(arguments.iter().map(String::as_str)).collect();
                errors
                    .extend(run(&arguments).err().map(|error| format!("{:?}, as {kind:?}:\n{text}{error}", page.path)));
                kinds.push(kind);
            }
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    for kind in [Kind::NativeFile, Kind::Overrides, Kind::RuntimeValues, Kind::ArgoCdResource, Kind::Expectations] {
        assert!(kinds.contains(&kind), "no example of {kind:?} was found");
    }
}

/// What the shell prints for `command`, after a reader has saved or exported the examples that come before it.
fn output_of(command: &str, examples: &[&Block]) -> String {
    let (folder, mut shell) = (Folder::new(), Command::new("/bin/sh"));
    let command = command.replace(" tests/", concat!(" '", env!("CARGO_MANIFEST_DIR"), "'/tests/"));
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_internal-router")).parent().unwrap();
    shell.args(["-c", &command]).current_dir(&folder.0).env_clear().env("PATH", binaries);
    for block in examples {
        match file_name(block) {
            Some(name) => _ = folder.file(name, folder.mount(&block.text)),
            None if kind_of(block) == Kind::Overrides => _ = shell.env("ROUTER_OVERRIDES", folder.mount(&block.text)),
            None => {}
        }
    }
    let output = shell.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat())
        .unwrap()
        .replace(concat!(env!("CARGO_MANIFEST_DIR"), "/"), "")
}

#[test]
fn offline_commands_print_what_the_manual_shows() {
    let is_offline = Regex::new(r"^internal-router (explain|check|config) ").unwrap();
    let (mut commands, mut errors) = (0, Vec::new());
    for page in Page::all() {
        for (index, block) in page.blocks.iter().enumerate().filter(|(_, block)| block.language == "console") {
            let examples: Vec<_> = page.blocks[..index].iter().filter(|it| it.section == block.section).collect();
            for exchange in format!("\n{}", block.text.replace("\\\n", "")).split("\n$ ").skip(1) {
                let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                if !is_offline.is_match(command) || command.contains("--probe") {
                    continue;
                }
                commands += 1;
                let printed = output_of(command, &examples);
                let mut lines = printed.lines();
                if !shown.lines().all(|shown| lines.any(|line| line == shown)) {
                    errors.push(format!("{:?}: {exchange}\nbut it prints:\n{printed}", page.path));
                }
            }
        }
    }
    assert!(commands > 0 && errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let (mut links, mut broken) = (0, Vec::new());
    for page in Page::all() {
        for found in link.captures_iter(&page.prose) {
            links += 1;
            let target = if found[1].is_empty() { page.path.clone() } else { page.path.with_file_name(&found[1]) };
            let has_anchor = |anchor: regex::Match<'_>| Page::read(&target).anchors().contains(&anchor.as_str().into());
            if !target.exists() || !found.get(2).is_none_or(has_anchor) {
                broken.push(format!("{:?}: {}", page.path, &found[0]));
            }
        }
    }
    assert!(links > 0 && broken.is_empty(), "{broken:#?}");
}
