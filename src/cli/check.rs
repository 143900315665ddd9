//! `check`: loads a configuration, tries logged or listed requests against it, and says what it found.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::args::CheckArgs;
use super::inspect::load_and_compile;
use super::{CommandResult, print, print_json, route_row, show_remarks, table};
use crate::check::{expect, replay};
use crate::config::{Config, Files, Inputs, Source};
use crate::route::lint;

pub async fn check(args: CheckArgs, matches: &clap::ArgMatches) -> CommandResult {
    let files = &mut Files::default();
    let (inputs, pod) = args.setup.inputs_of_pod(matches, files)?;
    if readers_of_standard_input(&inputs, [&args.log, &args.expect]) > 1 {
        return Err("only one file can be `-`, since standard input can be read only once".into());
    }
    let defaults = replay::Defaults::new(args.host.as_deref(), &args.header, args.from)?;
    // A variable that could not be read may be why the load fails.
    let compiled = load_and_compile(&inputs, files).inspect_err(|_| drop(pod.show()))?;
    let config = compiled.config();
    let expected = args.expect.map(|path| expect::verify(&path, &compiled.table)).transpose()?;
    let log = args.log.map(|path| replay::replay(&path, &defaults, &compiled.table)).transpose()?;

    let mut warnings = [pod.warnings, lint(&compiled.table)].concat();
    let notes = [pod.notes, config.origins.notes.clone()].concat();
    if args.host.is_none() {
        warnings.extend(log.as_ref().and_then(|log| missing_host(log, config)));
    }
    let faults = [
        (if args.strict { warnings.len() as u64 } else { 0 }, "warning", "with --strict"),
        (expected.as_ref().map_or(0, |it| it.failures.len() as u64), "expectation", "failed"),
        (log.as_ref().map_or(0, |it| it.regressed), "logged request", "would no longer be served"),
    ];
    let faults = faults.into_iter().filter(|(count, ..)| *count > 0);
    let errors: Vec<_> = faults.map(|(count, noun, rest)| format!("{} {rest}", counted(count, noun))).collect();
    let listeners: Vec<_> = config.listen.iter().map(|listener| listener.address.to_string()).collect();
    let routes: Vec<_> = config.routes.iter().map(route_row).collect();

    if args.json {
        let routes = routes.iter().map(|[name, takes, action]| json!({"name": name, "match": takes, "action": action}));
        print_json(&json!({
            "ok": errors.is_empty(),
            "errors": errors,
            "warnings": warnings,
            "notes": notes,
            "source": inputs.source.to_string(),
            "variables": pod.applied,
            "listen": listeners,
            "routes": routes.collect::<Vec<_>>(),
            "expect": expected,
            "log": log,
        }))?;
    } else {
        show_remarks(&warnings, &notes)?;
        let variables =
            if pod.applied.is_empty() { String::new() } else { format!(", with the pod's {}", pod.applied.join(", ")) };
        print(&format!(
            "{}: {}, listening on {}{variables}\n{}{}{}",
            if errors.is_empty() { "ok" } else { "loaded" },
            inputs.source,
            listeners.join(" and "),
            table(&routes),
            expected.as_ref().map(describe_expectations).unwrap_or_default(),
            log.as_ref().map(describe_log).unwrap_or_default(),
        ))?;
    }
    errors.iter().try_for_each(|error| writeln!(std::io::stderr(), "error: {error}"))?;
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn readers_of_standard_input(inputs: &Inputs, others: [&Option<PathBuf>; 2]) -> usize {
    let source = match &inputs.source {
        Source::Native(path) | Source::Nginx(path) => std::slice::from_ref(path),
        Source::Values(paths) => paths,
        Source::Routes(_) | Source::BuiltIn => &[],
    };
    let is_dash = |path: &PathBuf| path == Path::new("-");
    let is_source = source.iter().chain(&inputs.options.argocd_resource).any(is_dash);
    usize::from(is_source) + others.into_iter().flatten().filter(|path| is_dash(path)).count()
}

fn missing_host(log: &replay::Report, config: &Config) -> Option<String> {
    let uses_hosts = config.sites.len() > 1 || config.routes.iter().any(|route| !route.hosts.is_empty());
    (uses_hosts && log.without_host > 0).then(|| {
        let requests = counted(log.without_host, "request");
        format!("{}: the routes depend on the host, which the log lacks for {requests}; give --host", log.file)
    })
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn describe_expectations(report: &expect::Report) -> String {
    let met = report.requests - report.failures.len();
    let mut text = format!("\n{}: {met} of {} met\n", report.file, counted(report.requests as u64, "expectation"));
    for expect::Failure { line, request, mismatches, outcome } in &report.failures {
        for expect::Mismatch { key, expected, found } in mismatches {
            let found = found.as_ref().map_or_else(|| format!("but the request {outcome}"), |it| format!("found {it}"));
            text += &format!("  {}:{line}: {request}: expected {key} {expected}, {found}\n", report.file);
        }
    }
    text
}

fn describe_log(report: &replay::Report) -> String {
    let (requests, skipped) = (counted(report.requests, "request"), counted(report.skipped, "other line"));
    let mut rows = vec![["route", "requests", "no longer served"].map(String::from)];
    rows.extend(
        report.routes.iter().map(|(name, it)| [name.clone(), it.requests.to_string(), it.regressed.to_string()]),
    );
    let mut text = format!("\n{}: {requests}, {skipped} skipped\n{}", report.file, table(&rows));
    if report.regressed > 0 {
        let mut rows = vec![["count", "line", "request", "then", "now"].map(String::from)];
        rows.extend(report.regressions.iter().map(|it| {
            let request = format!("{} {}", it.method, it.path);
            [it.count.to_string(), it.line.to_string(), request, it.logged_status.to_string(), it.now.to_string()]
        }));
        text += &format!("\nServed then, and refused or unrouted now:\n{}", table(&rows));
    }
    if report.unlisted > 0 {
        text += &format!("  and {}\n", counted(report.unlisted, "more request"));
    }
    text
}
