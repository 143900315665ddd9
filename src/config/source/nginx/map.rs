//! `map`: a variable whose value is looked up from another.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::reader::Reader;
use super::server::Server;
use super::syntax::Directive;
use super::value::{split_regex, with_case};
use super::variables::{Context, HTTPS, Variables, is_of_query};
use crate::config::error::ConfigError;
use crate::config::model::{Config, Map, MapPattern, Template, Variable};

/// The maps that something reads. Many serve only a log format or `Connection`, and would cost time for nothing.
pub fn read_used(servers: &[Server<'_>], reader: &mut Reader<'_>) -> IndexMap<String, Map> {
    let server_name = if let [only] = servers { Some(only.name) } else { None };
    let mut maps = IndexMap::new();
    let mut next = 0;
    // A map may read further maps, which then join the end of this list.
    while let Some(name) =
        reader.variables.used.get_index(next).cloned().or_else(|| use_first_lookups(&maps, &mut reader.variables))
    {
        next += 1;
        let map = match reader.variables.declaration(&name).and_then(|declaration| declaration.map) {
            Some(directive) => read(directive, server_name, reader),
            None if name == HTTPS => https(),
            None => continue,
        };
        maps.insert(name, map);
    }
    maps
}

/// A `set` whose value nothing needs still looks maps up, and may be the first to reach one that is kept. If so, this
/// marks what such directives read as used, and gives the first of those names.
fn use_first_lookups(maps: &IndexMap<String, Map>, variables: &mut Variables<'_>) -> Option<String> {
    let mut names = variables.unused_sources();
    names.sort();
    let first = names.first()?.clone();
    variables.looked_up_for(names.clone()).iter().find(|name| maps.get(*name).is_some_and(|map| map.once))?;
    variables.used.extend(names);
    Some(first)
}

/// A variable is empty until it is set. The model knows one only if something that can run sets it.
pub fn define_unassigned(config: &mut Config, variables: &Variables<'_>) {
    let assigned: HashSet<String> = config.assigned().cloned().collect();
    for name in variables.used.iter().filter(|name| !assigned.contains(*name)) {
        config.maps.entry(name.clone()).or_insert_with(|| empty(Template::default()));
    }
}

fn empty(from: Template) -> Map {
    Map { from, values: IndexMap::new(), patterns: Vec::new(), default: Template::default(), once: false }
}

fn https() -> Map {
    let values = [("https".into(), Template::literal("on"))].into();
    Map { values, ..empty(Variable::Scheme.into()) }
}

struct Entries<'a, 'r> {
    map: Map,
    /// With `hostnames`: the wildcards, each with its rank.
    wildcards: Option<Vec<(usize, MapPattern)>>,
    server_name: Option<&'r str>,
    reader: &'r mut Reader<'a>,
}

fn read(directive: &Directive, server_name: Option<&str>, reader: &mut Reader<'_>) -> Map {
    let mut entries = Entries { map: empty(Template::default()), wildcards: None, server_name, reader };
    let from = entries.template(directive, directive.word(0), &[]);
    entries.map.from = entries.reader.report.keep(from).unwrap_or_default();
    for entry in directive.children() {
        let added = entries.add(entry);
        entries.reader.report.keep(added);
    }
    // A host name means the same with a final dot.
    if entries.wildcards.is_some() {
        let dotted: Vec<_> = entries.map.values.iter().map(|(key, value)| (format!("{key}."), value.clone())).collect();
        entries.map.values.extend(dotted);
    }
    let (mut map, mut wildcards) = (entries.map, entries.wildcards.unwrap_or_default());
    wildcards.sort_by_key(|(rank, _)| Reverse(*rank));
    map.patterns.splice(..0, wildcards.into_iter().map(|(_, pattern)| pattern));
    // nginx tries no regex on an empty value.
    if map.patterns.iter().any(|pattern| pattern.regex.0.is_match(b"")) {
        map.values.entry(String::new()).or_insert_with(|| map.default.clone());
    }
    let is_volatile = directive.children().iter().any(|entry| entry.name == "volatile" && entry.args.is_empty());
    map.once = !is_volatile && may_change(&map);
    map
}

/// Whether a second lookup for one request could give another value. Only then is the first worth keeping.
fn may_change(map: &Map) -> bool {
    map.results().chain([&map.from]).flat_map(Template::variables).any(|variable| match variable {
        Variable::Header(name) => name == http::header::CONTENT_LENGTH,
        Variable::Method | Variable::Path | Variable::Var(_) | Variable::UpstreamHost => true,
        other => other.is_capture() || is_of_query(other),
    })
}

impl Entries<'_, '_> {
    fn add(&mut self, entry: &Directive) -> Result<(), ConfigError> {
        match (entry.name.as_str(), &entry.words()[..], &entry.block) {
            ("hostnames", [], None) => self.wildcards = Some(self.wildcards.take().unwrap_or_default()),
            ("volatile", [], None) => {}
            ("default", [value], None) => self.map.default = self.template(entry, value, &[])?,
            (key, [value], None) => match split_regex(key) {
                Some((operator, regex)) => {
                    let mut captures = Vec::new();
                    let regex = self.reader.pattern(entry, &with_case(operator, regex), &mut captures)?;
                    let value = self.template(entry, value, &captures)?;
                    self.map.patterns.push(MapPattern { regex, value });
                }
                None => self.add_key(entry, &key.strip_prefix('\\').unwrap_or(key).to_ascii_lowercase(), value)?,
            },
            _ => return Err(entry.error("expected a key and a value in a `map`, and then `;`")),
        }
        Ok(())
    }

    /// Among host names, the longest `*.suffix` wins, and then the longest `prefix.*`.
    fn add_key(&mut self, entry: &Directive, key: &str, value: &str) -> Result<(), ConfigError> {
        let value = self.template(entry, value, &[])?;
        let suffix =
            key.strip_prefix("*.").map(|rest| (r"\.", rest)).or(key.strip_prefix('.').map(|it| (r"(?:^|\.)", it)));
        let wildcard = match (suffix, key.strip_suffix(".*")) {
            (Some((start, rest)), _) => Some((1000 + rest.len(), format!(r"(?i){start}{}\.?$", regex::escape(rest)))),
            (_, Some(rest)) => Some((rest.len(), format!(r"(?i)^{}\.", regex::escape(rest)))),
            _ => None,
        };
        if let (Some(wildcards), Some((rank, regex))) = (&mut self.wildcards, wildcard) {
            wildcards.push((rank, MapPattern { regex: self.reader.regex(entry, &regex)?, value }));
        } else if self.map.values.insert(key.into(), value).is_some() {
            return Err(entry.error("the `map` has this key already"));
        }
        Ok(())
    }

    fn template(&mut self, directive: &Directive, text: &str, captures: &[String]) -> Result<Template, ConfigError> {
        let around = Context { captures, server_name: self.server_name, ..Context::default() };
        let template = self.reader.variables.template(directive, text, &around, &mut self.reader.budget)?;
        self.reader.variables.note_use(&template);
        Ok(template)
    }
}
