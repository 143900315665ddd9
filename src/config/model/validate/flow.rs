//! The checks on what can send a request elsewhere or look things up for it: steps, maps, sign-in, files and errors.

use std::collections::HashSet;

use http::{HeaderValue, header};
use indexmap::{IndexMap, IndexSet};

use super::rules::{Checks, check_header_text, count_given, require};
use crate::config::error::{ConfigError, did_you_mean};
use crate::config::model::address::is_host_name;
use crate::config::model::on_error::ErrorRoute;
use crate::config::model::reply::Reply;
use crate::config::model::route::Route;
use crate::config::model::scalar::{FieldName, Pattern};
use crate::config::model::script::{Map, Step, Then};
use crate::config::model::settings::Config;
use crate::config::model::template::{Piece, Template, Variable};

/// How many maps one lookup may read in all, and how deep they may read each other.
const MAX_LOOKUPS: usize = 256;
const MAX_MAP_DEPTH: usize = 16;

/// The names that a configuration defines.
pub struct Known<'a> {
    config: &'a Config,
    routes: HashSet<&'a str>,
    sites: HashSet<&'a str>,
    variables: IndexSet<&'a str>,
    /// The routes that another hands requests to by name.
    handed_to: HashSet<&'a str>,
    /// Whether a request can bring captures from one path to the next.
    reroutes: bool,
    /// The captures of all routes and steps.
    captures: Captures<'a>,
}

/// The captures that some regexes and prefixes make.
#[derive(Default)]
struct Captures<'a> {
    groups: usize,
    names: IndexSet<&'a str>,
}

impl<'a> Captures<'a> {
    fn add(&mut self, regexes: impl Iterator<Item = &'a Pattern>) {
        for Pattern(regex) in regexes {
            self.groups = self.groups.max(regex.captures_len());
            self.names.extend(regex.capture_names().flatten());
        }
    }

    fn add_steps(&mut self, steps: impl Iterator<Item = &'a Step>) {
        self.add(steps.flat_map(|step| {
            step.condition.iter().flat_map(|it| &it.matches).chain(step.rewrite.iter().map(|rule| &rule.regex))
        }));
    }

    fn add_route(&mut self, route: &'a Route) {
        let segments = route.prefix.iter().flat_map(|prefix| prefix.as_str().split('/'));
        self.names.extend(segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')));
        self.add(route.regex.iter().chain(route.rewrite.iter().map(|rule| &rule.regex)));
        self.add(route.reply_rewrites().flat_map(|rule| &rule.regex));
        self.add_steps(Step::flatten(&route.steps).into_iter());
    }
}

impl<'a> Known<'a> {
    pub fn new(config: &'a Config) -> Self {
        let mut captures = Captures::default();
        config.routes.iter().for_each(|route| captures.add_route(route));
        captures.add_steps(config.steps_before_routing());
        let of_files =
            config.routes.iter().flat_map(|it| &it.files).flat_map(|it| &it.otherwise).flat_map(|it| &it.route);
        let of_errors = config.routes.iter().flat_map(|it| &it.on_error).flat_map(|it| &it.route);
        Self {
            config,
            routes: config.routes.iter().map(|route| route.name.as_str()).collect(),
            sites: config.sites.iter().map(|site| site.name.as_str()).collect(),
            variables: config.maps.keys().chain(config.assigned()).map(String::as_str).collect(),
            handed_to: config
                .all_steps()
                .flat_map(|step| &step.route)
                .chain(of_files)
                .chain(of_errors)
                .map(String::as_str)
                .collect(),
            reroutes: config.steps_before_routing().next().is_some()
                || config.all_steps().any(|step| step.rewrite.is_some())
                || config.routes.iter().any(|route| route.uris().next().is_some()),
            captures,
        }
    }

    pub fn check_settings(&self) -> Vec<ConfigError> {
        let (config, mut errors) = (self.config, Vec::new());
        let mut at = |key: &str, checked: Result<(), String>| {
            errors.extend(checked.err().map(|cause| config.origins.error(key, cause)));
        };
        let headers = &config.set_response_headers;
        at("setResponseHeaders", check_replaced(headers).and_then(|()| check_header_values(headers.values())));
        at("setResponseHeaders", self.check_variables(headers.values(), &Captures::default()));
        for (name, map) in &config.maps {
            at(&format!("maps.{name}"), self.check_map(name, map));
        }
        let sites = config.sites.iter().map(|site| ("sites", &site.steps));
        for (key, steps) in [("steps", &config.steps)].into_iter().chain(sites) {
            for step in Step::flatten(steps) {
                at(key, self.check_step(step).and_then(|()| check_header_values(step.header_templates())));
                at(key, self.check_variables(step.templates(), &self.captures));
            }
        }
        errors
    }

    pub fn check_route(&self, route: &'a Route) -> Checks {
        let under = |key: &str, checked: Result<(), String>| checked.map_err(|cause| format!("`{key}`: {cause}"));
        let is_rule = route.reply_rewrites().all(|rule| rule.prefix.is_some() != rule.regex.is_some());
        let mut checks = vec![
            route.site.iter().try_for_each(|name| self.check_site(name)),
            check_replaced(&route.set_response_headers),
            route.replies().try_for_each(check_reply),
            under("files", self.check_files(route)),
            under("forwardAuth", check_auth(route)),
            require(is_rule, "each entry of `rewriteRedirects` and `rewriteCookies` takes one of `prefix` and `regex`"),
            require(route.within.is_none() || route.regex.is_some(), "`within` needs a `regex`"),
            under("charset", route.charset.iter().try_for_each(|charset| check_header_text(&charset.name))),
            require(route.method.as_ref().is_none_or(|it| it.0 != http::Method::CONNECT), "`method` cannot be CONNECT"),
            require(route.uris().all(is_rooted), "a `uri` starts with a slash"),
            route
                .urls()
                .flat_map(|url| url.host.variables())
                .try_for_each(|variable| self.check_listed_hosts(variable)),
            check_header_values(route.header_templates()),
        ];
        checks.extend(Step::flatten(&route.steps).into_iter().map(|step| under("steps", self.check_step(step))));
        checks.extend(route.on_error.iter().map(|it| under("onError", self.check_fallback(it))));

        let mut own = Captures::default();
        own.add_route(route);
        let inherits = self.reroutes || self.handed_to.contains(route.name.as_str());
        let captures = if inherits { &self.captures } else { &own };
        checks.extend(route.templates().map(|template| self.check_variables([template].into_iter(), captures)));
        checks
    }

    fn check_site(&self, site: &str) -> Result<(), String> {
        if self.sites.contains(site) {
            return Ok(());
        }
        Err(format!("there is no site `{site}`{}", did_you_mean(site, self.config.sites.iter().map(|it| &*it.name))))
    }

    fn check_name(&self, route: &str) -> Result<(), String> {
        if self.routes.contains(route) {
            return Ok(());
        }
        let hint = did_you_mean(route, self.config.routes.iter().map(|it| it.name.as_str()));
        Err(format!("there is no route `{route}`{hint}"))
    }

    fn check_destination(&self, route: &Option<String>, uri: &Option<Template>) -> Result<(), String> {
        require(route.is_some() != uri.is_some(), "expected one of `route` and `uri`")?;
        route.iter().try_for_each(|name| self.check_name(name))
    }

    /// Only a variable can turn out to be no path.
    fn check_fallback(&self, entry: &ErrorRoute) -> Result<(), String> {
        let may_be_no_path = |uri: &Template| matches!(uri.pieces().first(), Some(Piece::Variable(_)));
        let has_two_ways = entry.route.is_some() && entry.uri.as_ref().is_some_and(may_be_no_path);
        self.check_destination(&entry.route, if has_two_ways { &None } else { &entry.uri })
    }

    fn check_step(&self, step: &Step) -> Result<(), String> {
        let ends = step.respond.is_some() || step.route.is_some() || step.redirect.is_some();
        let work = [
            !step.set.is_empty(),
            step.rewrite.is_some(),
            step.respond.is_some(),
            step.route.is_some(),
            !step.steps.is_empty(),
        ];
        require(count_given(work) <= 1, "a step takes one of `set`, `rewrite`, `respond`, `route` and `steps`")?;
        require(
            !ends || step.then == Then::Continue,
            "nothing follows `respond`, `route` or `redirect`, so `then` has no place",
        )?;
        require(step.redirect.is_none() || step.rewrite.is_some(), "`redirect` needs a `rewrite`")?;
        require(
            step.redirect.is_none_or(|status| status.0.is_redirection()),
            "`redirect` takes a status such as 301 or 302",
        )?;
        let is_url = step.rewrite.as_ref().is_some_and(|rule| {
            rule.to.sample("x").split('?').next().is_some_and(|it| !it.starts_with('/') && it.contains("://"))
        });
        require(!is_url || step.redirect.is_some(), "a `rewrite` to a whole URL needs `redirect`")?;
        let has_two_tests = step.condition.as_ref().is_some_and(|it| it.equals.is_some() && it.matches.is_some());
        require(!has_two_tests, "`if` takes one of `equals` and `matches`")?;
        step.set.keys().try_for_each(|name| check_variable_name(name))?;
        step.respond.iter().try_for_each(check_reply)?;
        step.route.iter().try_for_each(|name| self.check_name(name))
    }

    fn check_files(&self, route: &Route) -> Result<(), String> {
        let Some(folder) = &route.files else { return Ok(()) };
        require(!folder.root.as_os_str().is_empty(), "expected a `root`")?;
        let is_name =
            |name: &String| !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '?', '#', '%']);
        require(folder.index.iter().all(is_name), "`index` takes the names of files, such as index.html")?;
        require(
            folder.fallback.is_none() || folder.otherwise.is_none(),
            "`fallback` and `otherwise` exclude each other",
        )?;
        let is_type = folder.default_type.iter().all(|text| HeaderValue::try_from(text).is_ok());
        require(is_type, "`defaultType` cannot hold a line break")?;
        folder.types.iter().flat_map(|it| it.extensions.values()).try_for_each(|text| check_header_text(text))?;
        folder.otherwise.iter().try_for_each(|to| self.check_destination(&to.route, &to.uri))
    }

    fn check_map(&self, name: &str, map: &Map) -> Result<(), String> {
        check_variable_name(name)?;
        self.check_variables(map.values.values().chain([&map.from, &map.default]), &self.captures)?;
        for entry in &map.patterns {
            let others = entry.value.substitute(|variable| entry.regex.has_group(variable).then_some(""));
            self.check_variables([&others].into_iter(), &self.captures)?;
        }
        let lookups = self.lookups(map, 0, &mut 0);
        require(lookups.is_some(), "the map reads itself, or too many other maps")
    }

    /// How many maps a lookup reads at worst. `None` if that is past the bounds, as it always is in a cycle.
    fn lookups(&self, map: &Map, depth: usize, visits: &mut usize) -> Option<usize> {
        *visits += 1;
        if depth > MAX_MAP_DEPTH || *visits > MAX_LOOKUPS * MAX_LOOKUPS {
            return None;
        }
        let mut cost = |template: &Template| -> Option<usize> {
            template.variables().filter_map(|it| self.map(it)).map(|inner| self.lookups(inner, depth + 1, visits)).sum()
        };
        let result = map.results().try_fold(0, |worst: usize, result| Some(worst.max(cost(result)?)))?;
        Some(1 + result + cost(&map.from)?).filter(|total| *total <= MAX_LOOKUPS)
    }

    fn map(&self, variable: &Variable) -> Option<&'a Map> {
        if let Variable::Var(name) = variable { self.config.maps.get(name) } else { None }
    }

    /// Each value that a map lists for an upstream's host must be a host name, or else empty, which means no upstream.
    fn check_listed_hosts(&self, variable: &Variable) -> Result<(), String> {
        let mut listed = self.map(variable).into_iter().flat_map(Map::results).filter_map(Template::as_literal);
        match listed.find(|text| !text.is_empty() && !is_host_name(text)) {
            Some(text) => Err(format!("{variable} is part of the upstream's host, but can be {text:?}")),
            None => Ok(()),
        }
    }

    fn check_variables<'b>(
        &self,
        templates: impl Iterator<Item = &'b Template>,
        captures: &Captures<'_>,
    ) -> Result<(), String> {
        for variable in templates.flat_map(Template::variables) {
            let hint = match variable {
                Variable::Group(number) if *number >= captures.groups => {
                    return Err(format!("no regex has a group {variable}"));
                }
                Variable::Named(name) if !captures.names.contains(name.as_str()) => did_you_mean(
                    name,
                    captures.names.iter().copied().chain(Variable::fixed_names().map(|it| it as &str)),
                ),
                Variable::Var(name) if !self.variables.contains(name.as_str()) => {
                    did_you_mean(name, self.variables.iter().copied())
                }
                _ => continue,
            };
            return Err(format!("unknown variable {variable}{hint}"));
        }
        Ok(())
    }
}

fn check_variable_name(name: &str) -> Result<(), String> {
    require(Variable::is_name(name), &format!("{name:?}: a variable's name takes letters, digits, `-` and `_`"))
}

fn is_rooted(uri: &Template) -> bool {
    uri.pieces().first().is_some_and(|first| !matches!(first, Piece::Text(text) if !text.starts_with('/')))
}

fn check_reply(reply: &Reply) -> Result<(), String> {
    require(reply.body.is_none() || reply.body_file.is_none(), "`body` and `bodyFile` exclude each other")
}

fn check_auth(route: &Route) -> Result<(), String> {
    let Some(auth) = &route.forward_auth else { return Ok(()) };
    require(auth.url.is_some() != auth.uri.is_some(), "expected one of `url` and `uri`")?;
    require(auth.url.is_some() || auth.tls == Default::default(), "`tls` needs a `url`")?;
    auth.set.keys().try_for_each(|name| check_variable_name(name))?;
    let is_copyable = |name: &FieldName| !name.is_framing() && name.header != header::HOST;
    require(
        auth.copy_headers.iter().all(is_copyable),
        "`copyHeaders` cannot name Host, or a header that frames a message",
    )
}

fn check_replaced(headers: &IndexMap<FieldName, Template>) -> Result<(), String> {
    headers.keys().find(|name| name.is_framing()).map_or(Ok(()), |name| Err(format!("the router sets {name} itself")))
}

fn check_header_values<'a>(mut values: impl Iterator<Item = &'a Template>) -> Result<(), String> {
    values.try_for_each(|value| check_header_text(&value.sample("x")))
}
