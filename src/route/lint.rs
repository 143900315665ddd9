//! Warnings about routes that are valid, but unlikely to do what their author meant.

use std::net::Ipv4Addr;

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::access_rules::is_at_or_below;
use super::compiled::{Handler, Route};
use super::matcher::Matcher;
use super::path::{Decoding, Path, decode_fully};
use super::request::{Peer, Request};
use super::table::Table;
use crate::config::{self, HostPattern, Pattern};
use crate::message::{RequestHead, name};

/// Each warning as `file:line: text`.
pub fn lint(table: &Table) -> Vec<String> {
    let config = &table.config;
    let routes = &table.routes()[..config.routes.len()];
    let mut warnings = config.origins.warnings.clone();
    if routes.is_empty() {
        warnings.push(format!("{}there are no routes, so all but the probes get 404", config.origins.whole));
    }
    for route in routes {
        let spec = table.spec(route);
        let found = [
            (&spec.place, empty_guard(spec)),
            (spec.place_of_path(), never_wins(table, route)),
            (spec.place_of_path(), takes_others(table, route)),
            (&spec.place, misplaced_denial(table, route)),
        ];
        warnings.extend(
            found.into_iter().filter_map(|(place, text)| Some(format!("{place}route `{}` {}", spec.name, text?))),
        );
    }
    warnings
}

fn empty_guard(spec: &config::Route) -> Option<String> {
    let lists = [
        ("allowFrom", spec.allow_from.as_ref().is_some_and(|networks| networks.is_empty())),
        ("access", spec.access.as_ref().is_some_and(|rules| rules.is_empty())),
        ("hosts", spec.hosts == [HostPattern::Nothing]),
    ];
    let (key, _) = lists.into_iter().find(|(_, is_empty)| *is_empty)?;
    Some(format!("has an empty `{key}`, so nobody gets in; leave the key out to open the route"))
}

/// The route that a path reaches, when it comes to the host and address at which `route` expects it.
fn winner<'t>(table: &'t Table, route: &Route, path: &str) -> Option<&'t Route> {
    let spec = table.spec(route);
    let site = table.config.sites.iter().find(|site| Some(&site.name) == spec.site.as_ref());
    let host = match spec.hosts.iter().chain(site.iter().flat_map(|site| &site.hosts)).next() {
        Some(HostPattern::Regex(regex)) => examples(regex).swap_remove(0),
        pattern => pattern.map_or("any.invalid".into(), |pattern| pattern.to_string().replace('*', "any")),
    };
    let local = site.and_then(|site| site.listen.first()?.sockets().pop()).unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into());
    let mut head = RequestHead::default();
    head.fields.append(name::HOST, host);
    let request = Request { head: &head, peer: &Peer::new(Ipv4Addr::LOCALHOST.into(), local, false) };
    table.find(request, Path::parse(path, Decoding::of(&table.config))?.normal()).map(|found| found.route)
}

/// A spread of the paths that a route is written for.
fn sample_paths(route: &Route) -> Vec<String> {
    let starts = match &route.matcher {
        Matcher::None => Vec::new(),
        Matcher::Exact(path) => vec![path.clone()],
        Matcher::Prefix { pattern, .. } => vec![pattern.sample("q9")],
        Matcher::Regex(regex) => {
            examples(regex).into_iter().flat_map(|it| [format!("/{it}"), format!("/q9/{it}")]).collect()
        }
    };
    let ends: &[&str] = if matches!(route.matcher, Matcher::Exact(_)) { &[""] } else { &["", "/", "/q9", "q9"] };
    let paths = starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")));
    paths.filter_map(|path| Some(Path::parse(&path, Decoding::Harmless)?.normal().to_owned())).collect()
}

fn never_wins(table: &Table, route: &Route) -> Option<String> {
    // The samples of a nested regex would not lie within what is around it.
    let mut paths = if route.within.is_some() { Vec::new() } else { sample_paths(route) };
    paths.retain(|path| route.matcher.regex().is_none_or(|regex| regex.0.is_match(path.as_bytes())));
    let winners: Vec<&Route> = paths.iter().filter_map(|path| winner(table, route, path)).collect();
    let rival = winners.first().filter(|_| winners.iter().all(|winner| winner.index != route.index))?;
    let rival = table.spec(rival);
    Some(format!("can never win: `{}` ({}) takes its requests", rival.name, rival.describe_match()))
}

fn takes_others(table: &Table, route: &Route) -> Option<String> {
    let regex = route.matcher.regex().filter(|it| !syntax(it).properties().look_set_prefix().contains(Look::Start))?;
    let example = examples(regex).swap_remove(0);
    let forwarding = table.routes().iter().filter(|it| matches!(it.handler, Handler::Proxy(_)));
    let taken = forwarding.filter_map(|other| {
        let path =
            format!("{}/{}", sample_paths(other).first()?.trim_end_matches('/'), example.trim_start_matches('/'));
        let is_inside = matches!(&other.matcher, Matcher::Prefix { written, .. } if written != "/");
        (is_inside && winner(table, other, &path)?.index == route.index).then_some((&table.spec(other).name, path))
    });
    let (names, paths): (Vec<_>, Vec<_>) = taken.take(5).map(|(name, path)| (format!("`{name}`"), path)).unzip();
    let path = paths.first()?;
    Some(format!(
        "has an unanchored regex, so it takes requests from {}, such as {path}; start it with ^",
        names.join(", ")
    ))
}

fn misplaced_denial(table: &Table, route: &Route) -> Option<String> {
    let literal = match &route.matcher {
        Matcher::Exact(path) => Some(path.as_str()),
        Matcher::Prefix { pattern, .. } => pattern.as_literal(),
        Matcher::Regex(_) | Matcher::None => None,
    };
    let own = decode_fully(literal.filter(|_| table.spec(route).grpc_packages.is_empty())?).to_ascii_lowercase();
    let is_inside = |denied: &str| denied.to_ascii_lowercase().starts_with(own.trim_end_matches('/'));
    let outside =
        route.access.as_ref()?.denied.iter().find(|denied| !is_inside(denied) && !is_at_or_below(&own, denied))?;
    Some(format!("denies {outside}, which it never takes; write denied paths as the client sees them"))
}

fn syntax(pattern: &Pattern) -> Hir {
    Pattern::syntax(pattern.as_str()).unwrap_or_else(Hir::empty)
}

/// A few texts that the regex matches. There is always at least one.
fn examples(pattern: &Pattern) -> Vec<String> {
    let syntax = syntax(pattern);
    (0..4).map(|choice| example(&syntax, choice)).collect()
}

fn example(syntax: &Hir, choice: usize) -> String {
    match syntax.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(class) => {
            let ranges = if let Class::Unicode(class) = class { class.to_byte_class() } else { None };
            let ranges = if let Class::Bytes(class) = class { Some(class) } else { ranges.as_ref() };
            let has = |byte: &u8| {
                ranges.is_some_and(|it| it.iter().any(|range| (range.start()..=range.end()).contains(byte)))
            };
            let preferred = b"xq7-".iter().copied().skip(choice).chain(b'a'..=b'z').chain(b'!'..=b'~');
            preferred.into_iter().find(has).map(char::from).into_iter().collect()
        }
        HirKind::Repetition(many) => example(&many.sub, choice).repeat((many.min as usize).max(choice % 2).min(256)),
        HirKind::Capture(group) => example(&group.sub, choice),
        HirKind::Concat(parts) => parts.iter().map(|part| example(part, choice)).collect(),
        HirKind::Alternation(options) => example(&options[choice % options.len()], choice),
    }
}
