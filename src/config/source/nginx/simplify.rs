//! Turns steps into a route's plain settings where those mean the same. They cost a request less, and read better.

use std::mem::take;

use indexmap::IndexMap;

use super::pcre;
use super::variables::Variables;
use crate::config::model::{Config, Map, MethodName, Piece, Rewrite, Route, Step, Template, Then, Variable};

pub fn apply(config: &mut Config, variables: &Variables<'_>) {
    config.sites.iter_mut().for_each(|site| drop_unused(&mut site.steps, variables, &config.maps));
    // `byMethod` knows nothing of the request to an auth service or for an error page, which any location may get.
    let asks_again = |route: &Route| route.forward_auth.is_some() || route.on_error.iter().any(|it| it.uri.is_some());
    let has_inner_requests = config.routes.iter().any(asks_again);
    for route in &mut config.routes {
        drop_unused(&mut route.steps, variables, &config.maps);
        route.forward_auth.iter_mut().for_each(|auth| drop_unread(&mut auth.set, variables, &config.maps));
        if !has_inner_requests || route.steps.iter().all(|step| method_of(step).is_none()) {
            lower(route);
        }
    }
}

/// Removes each `set` that nothing reads any more, such as one whose value was put into an upstream's URL at load.
fn drop_unused(steps: &mut Vec<Step>, variables: &Variables<'_>, maps: &IndexMap<String, Map>) {
    steps.retain_mut(|step| {
        drop_unread(&mut step.set, variables, maps);
        drop_unused(&mut step.steps, variables, maps);
        // The groups of a regex outlive its `if`.
        let captures = step.condition.as_ref().is_some_and(|it| it.matches.is_some());
        let tested = step.condition.iter().flat_map(|it| it.equals.iter().chain([&it.value]));
        let fixes_map = tested.flat_map(Template::variables).any(|it| is_kept_map(it, maps));
        captures || fixes_map || *step != Step { condition: step.condition.clone(), ..Step::default() }
    });
}

/// Of a value that nothing reads, only the lookups remain that fix a map's value for the rest of the request.
fn drop_unread(set: &mut IndexMap<String, Template>, variables: &Variables<'_>, maps: &IndexMap<String, Map>) {
    set.retain(|name, value| {
        if variables.used.contains(name) {
            return true;
        }
        *value = value.variables().filter(|it| is_kept_map(it, maps)).cloned().map(Piece::Variable).collect();
        value.variables().next().is_some()
    });
}

/// Whether reading the variable may fix a map's value. A volatile map can read one that is kept.
fn is_kept_map(variable: &Variable, maps: &IndexMap<String, Map>) -> bool {
    let map_of = |variable: &Variable| if let Variable::Var(name) = variable { maps.get(name) } else { None };
    let reads_map =
        |map: &Map| map.results().chain([&map.from]).flat_map(Template::variables).any(|it| map_of(it).is_some());
    map_of(variable).is_some_and(|map| map.once || reads_map(map))
}

/// The method of a step that only answers, or only sets reply headers, for one method.
fn method_of(step: &Step) -> Option<MethodName> {
    let condition = step.condition.as_ref().filter(|it| !it.not)?;
    let written = condition.equals.as_ref()?.as_literal()?;
    let is_plain = step.set.is_empty() && step.steps.is_empty() && step.route.is_none() && step.then == Then::Continue;
    let tests_method = condition.value.pieces() == [Piece::Variable(Variable::Method)];
    // nginx compares with case.
    written.parse::<MethodName>().ok().filter(|method| is_plain && tests_method && method.0 == written)
}

fn is_return(step: &Step) -> bool {
    step.condition.is_none() && step.respond.is_some()
}

pub fn is_rewrite_and_break(step: &Step) -> bool {
    step.condition.is_none() && step.rewrite.is_some() && step.then == Then::Stay
}

/// Whether the steps may change the path and then `break`. nginx no longer trusts a location's prefix after that.
pub fn breaks_with_new_path(steps: &[Step]) -> bool {
    let steps = Step::flatten(steps);
    let changes_path = |it: &&Step| it.rewrite.is_some() && it.redirect.is_none() && it.then != Then::Reroute;
    steps.iter().any(changes_path) && steps.iter().any(|step| step.then == Then::Stay)
}

/// Whether a route can have these steps as plain settings.
pub fn only_answers(steps: &[Step]) -> bool {
    steps.iter().all(|step| method_of(step).is_some() || is_return(step))
}

/// Replaces a route's steps by `byMethod`, `rewrite` or `stripPrefix`, if all of them can be written that way.
fn lower(route: &mut Route) {
    let by_method = route.steps.iter().map_while(method_of).count();
    let is_plain = match &route.steps[by_method..] {
        [] => true,
        [last] if is_return(last) => route.respond.as_deref() == last.respond.as_ref() && !route.has_guard(),
        rest => rest.iter().all(is_rewrite_and_break) && route.urls().next().is_some() && !reads_new_path(route),
    };
    // A route's `rewrite` is filled in after its guards, which may set a variable or be the first to look a map up.
    let written = route.steps.iter().flat_map(|step| &step.rewrite).flat_map(|rule| rule.to.variables());
    let reads_variable = written.into_iter().any(|it| matches!(it, Variable::Var(_)));
    if !is_plain || (route.has_guard() && reads_variable) {
        return;
    }
    for step in take(&mut route.steps) {
        if let Some(method) = method_of(&step) {
            let rule = route.by_method.entry(method).or_default();
            if rule.respond.is_none() {
                (rule.respond, rule.response_headers) = (step.respond, step.response_headers);
            }
        } else {
            route.rewrite.extend(step.rewrite);
        }
    }
    if route.target.is_none() && route.rewrite.first().is_some_and(|first| strips_prefix(route, first)) {
        (route.strip_prefix, route.replace_prefix, route.rewrite) = (true, None, Vec::new());
    }
}

/// A step changes the path for all that comes after it, and a route's `rewrite` only for the upstream.
fn reads_new_path(route: &Route) -> bool {
    let values = route.target.iter().chain(route.set_headers.values()).chain(route.reply_headers());
    let keys = route.rate_limit.iter().flat_map(|it| &it.per).chain(route.concurrency.iter().flat_map(|it| &it.per));
    let values = values.chain(keys.filter_map(|per| per.template()));
    let mut variables = values.chain(route.urls().map(|url| &url.host)).flat_map(Template::variables);
    let follows_rewrites = |it: &Variable| {
        matches!(it, Variable::Path | Variable::Query | Variable::QueryMark | Variable::Arg(_) | Variable::Var(_))
    };
    variables.any(follows_rewrites) || route.on_error.iter().any(|entry| entry.from_upstream)
}

/// Whether a rewrite does nothing but remove the location's prefix, as the chart's does. Such a route needs no regex,
/// and its redirects can get the prefix back.
fn strips_prefix(route: &Route, rewrite: &Rewrite) -> bool {
    let Some(name) = route.raw_prefix.as_ref().and_then(|prefix| prefix.as_str().strip_suffix('/')) else {
        return false;
    };
    let regex = &pcre::as_written(rewrite.regex.as_str());
    let pattern = regex.strip_prefix('^').unwrap_or(regex);
    let rest = pattern.strip_suffix('$').unwrap_or(pattern).strip_prefix(name);
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte));
    let forms = [("(/|$)(.*)", "/{2}"), ("/(.*)", "/{1}"), ("/?(.*)", "/{1}"), ("(/.*)", "{1}"), ("(.*)", "{1}")];
    let uses_groups =
        route.set_headers.values().chain(route.reply_headers()).flat_map(Template::variables).any(Variable::is_capture);
    is_plain && !uses_groups && rest.is_some_and(|rest| forms.contains(&(rest, &rewrite.to.to_string())))
}
