//! What other proxies spell differently, and a native file would take for something else.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use super::nginx;
use super::node::Node;
use crate::config::error::{Place, nearest};
use crate::config::model::{Piece, Template, Variable};

/// One aliased value can stand in a great many places.
const MAX_WARNINGS: usize = 100;

/// A name with dots in braces, unless the brace is escaped.
static DOTTED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[^{])(\{([A-Za-z_]+(?:\.[A-Za-z0-9_-]+)+)\})").expect("the pattern is a constant")
});

/// Each as `file:line: text`.
pub fn warnings(outline: &Node, file: &Place) -> Vec<String> {
    let mut found = IndexSet::new();
    let routes = outline.items_of("routes").iter().map(|route| ("routes", route));
    let settings = outline.entries().iter().map(|(key, node)| (&**key, node)).filter(|(key, _)| *key != "routes");
    for (key, section) in settings.chain(routes) {
        let context = Context::of(section);
        section.for_each(key, |key, node| {
            if found.len() < MAX_WARNINGS {
                let place = file.at(node.line);
                found.extend(context.warnings(key, node).iter().map(|text| format!("{place}`{key}`: {text}")));
            }
        });
    }
    found.into_iter().collect()
}

/// What a warning depends on in the rest of the route or setting that holds the value.
#[derive(Default)]
struct Context {
    has_regex: bool,
    sets_location_header: bool,
}

impl Context {
    fn of(section: &Node) -> Self {
        let mut context = Self::default();
        section.for_each("", |key, node| {
            context.has_regex |= matches!(key, "regex" | "matches");
            let header = if key == "name" { node.text().unwrap_or_default() } else { key };
            context.sets_location_header |= header.eq_ignore_ascii_case("location");
        });
        context
    }

    fn warnings(&self, key: &str, node: &Node) -> Vec<String> {
        match (key, node.text()) {
            ("respond", None) => self.incomplete_redirect(node).into_iter().collect(),
            ("prefix" | "rawPrefix" | "exact" | "denyPaths", Some(path)) => wildcard(key, path).into_iter().collect(),
            ("regex" | "matches" | "hosts", _) | (_, None) => Vec::new(),
            (_, Some(text)) => self.nginx_variables(key, text).chain(unknown_variables(key, text)).collect(),
        }
    }

    fn incomplete_redirect(&self, reply: &Node) -> Option<String> {
        let has_location = reply.get("location").is_some_and(|location| !location.is_null());
        match reply.get("status").and_then(Node::text) {
            None if has_location => Some("without a status this answers 200; to redirect, add `status: 302`".into()),
            Some(status @ ("301" | "302" | "303" | "307" | "308")) if !has_location && !self.sets_location_header => {
                Some(format!("a {status} leads nowhere without a `location`, such as `location: /new`"))
            }
            _ => None,
        }
    }

    fn nginx_variables(&self, key: &str, text: &str) -> impl Iterator<Item = String> {
        // In a page, `$5` is more likely a price than a group.
        let may_have_groups = key != "body" || self.has_regex;
        nginx::references(text).filter_map(move |(written, name)| {
            let right = if key == "line" { nginx::log_field(name)?.into() } else { nginx::native_spelling(name)? };
            let is_group = name.parse::<u8>().is_ok();
            (may_have_groups || !is_group).then(|| format!("{written} is plain text here; write {right}"))
        })
    }
}

fn wildcard(key: &str, path: &str) -> Option<String> {
    let stem = path.strip_suffix('*').map(|stem| stem.trim_end_matches('*')).filter(|stem| !stem.contains('*'));
    match stem {
        _ if !path.contains('*') => None,
        Some(stem) if stem.ends_with('/') && key == "denyPaths" => None,
        Some(stem) if key != "denyPaths" => {
            let right = if stem.ends_with('/') { "prefix" } else { "rawPrefix" };
            Some(format!("`*` is no wildcard here; `{right}: {stem}` takes all that starts so"))
        }
        _ => Some("`*` is no wildcard here; write a route with a `regex`".into()),
    }
}

/// A single word in braces is a capture, and an error if nothing captures it. One with dots stays text.
fn unknown_variables(key: &str, text: &str) -> impl Iterator<Item = String> {
    DOTTED_NAME.captures_iter(text).filter_map(move |found| {
        let (_, [written, name]) = found.extract();
        let template: Template = written.parse().ok()?;
        if matches!(template.pieces(), [Piece::Variable(_)]) {
            return None;
        }
        match meant_variable(name) {
            Some(right) => Some(format!("{written} is no variable, and stays as it is; write {{{right}}}")),
            // A script in a page has such braces of its own.
            None => {
                (key != "body").then(|| format!("{written} is no variable; if the text is meant, begin it with {{{{"))
            }
        }
    })
}

fn meant_variable(name: &str) -> Option<String> {
    let rest = name.trim_start_matches("http.").trim_start_matches("request.").trim_start_matches("req.");
    match rest.split_once('.') {
        Some(("header" | "headers", header)) => Some(format!("header.{header}")),
        Some(("cookie" | "cookies", cookie)) => Some(format!("cookie.{cookie}")),
        Some(("arg" | "args" | "query", parameter)) => Some(format!("arg.{parameter}")),
        None if rest == "uri" => Some("requestUri".into()),
        _ => {
            let fixed: Vec<&str> = Variable::fixed_names().collect();
            nearest(rest, &fixed).or(nearest(name, &fixed)).map(String::from)
        }
    }
}
