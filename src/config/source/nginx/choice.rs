//! An upstream that a `map` or a `set` chooses for each request, among the values that the file lists.

use std::mem::take;

use http::StatusCode;
use indexmap::IndexSet;

use super::draft::Draft;
use super::location::name_from;
use super::map::written_values;
use super::proxy_pass::Pass;
use super::simplify::is_rewrite_and_break;
use super::syntax::{Directive, descendants};
use super::variables::{REFERENCE, assigned};
use crate::config::error::ConfigError;
use crate::config::model::{Condition, Piece, Reply, Route, Step, Template, Then, UpstreamUrl, Variable, is_host_name};
use crate::config::source::budget;

/// Each gets a route and a step, and the steps are tried one by one.
const MOST_VALUES: usize = 64;

pub struct Choice<'a> {
    variable: Variable,
    values: IndexSet<&'a str>,
}

/// The variable of `origin` that needs a route for each value. One that holds just a host name needs none.
pub fn among_upstreams<'a>(
    draft: &mut Draft<'a, '_>,
    directive: &Directive,
    origin: &Template,
) -> Result<Option<Choice<'a>>, ConfigError> {
    let mut choice = None;
    for variable in origin.variables() {
        let Variable::Var(name) = variable else { continue };
        let values = values_of(draft, name);
        draft.reader.budget.charge(values.iter().map(|value| value.len()).sum(), &directive.place)?;
        let with = |value: &str| origin.substitute(|it| Some(if it == variable { value } else { "x" })).sample("");
        let is_host = |value: &&str| {
            let origin = with(value);
            let host = origin.split_once("://").map_or(origin.as_str(), |(_, host)| host);
            value.is_empty() || (is_host_name(value) && draft.reader.groups.members(host, false).is_none())
        };
        let is_label = |value: &&str| !REFERENCE.replace_all(value, "").contains(['.', ':', '/']);
        let (open, listed): (Vec<&str>, Vec<&str>) = values.iter().partition(|value| REFERENCE.is_match(value));
        let is_in_host = origin.sample("x").parse::<UpstreamUrl>().is_ok() || directive.name == "grpc_pass";
        if is_in_host && listed.iter().all(is_host) && open.iter().all(is_label) {
            if !open.is_empty() {
                draft
                    .reader
                    .report
                    .warn(directive, format!("where ${name} comes from the request, it must be one DNS label"));
            }
        } else if open.is_empty() && choice.is_none() && values.len() <= MOST_VALUES {
            choice = Some(Choice { variable: variable.clone(), values });
        } else {
            return Err(directive.error(format!(
                "${name} must be one DNS label, a listed host name, or one of at most {MOST_VALUES} listed values; \
                 only one variable may be of that last kind"
            )));
        }
    }
    Ok(choice)
}

/// The values as they are written. Where the location or its server sets the variable, other locations do not count.
fn values_of<'a>(draft: &Draft<'a, '_>, name: &str) -> IndexSet<&'a str> {
    let Some(declaration) = draft.reader.variables.declaration(name) else { return IndexSet::new() };
    let near = descendants(draft.block).into_iter().chain(draft.server.assignments.iter().copied());
    let mut sets: Vec<&Directive> = near.filter(|it| it.name == "set" && assigned(it) == name).collect();
    if sets.is_empty() || draft.server.reroutes {
        sets.clone_from(&declaration.sets);
    }
    sets.into_iter().map(|set| set.word(1)).chain(declaration.map.into_iter().flat_map(written_values)).collect()
}

/// The location's route keeps its script and only chooses. The route for each value has the guards and the upstream.
pub fn add_routes(
    draft: &mut Draft<'_, '_>,
    pass: &Pass<'_>,
    url: &Template,
    choice: &Choice<'_>,
) -> Result<(), ConfigError> {
    let directive = pass.directive;
    let mut steps = take(&mut draft.route.steps);
    let rewrites =
        steps.split_off(steps.len() - steps.iter().rev().take_while(|step| is_rewrite_and_break(step)).count());
    let is_in_the_way = |step: &&Step| {
        let leaves = step.redirect.is_some() || step.then == Then::Reroute;
        let has_headers = !step.response_headers.is_empty() && step.respond.is_none() && step.steps.is_empty();
        has_headers || (!leaves && (step.rewrite.is_some() || step.then == Then::Stay))
    };
    if Step::flatten(&steps).iter().any(is_in_the_way) {
        return Err(directive
            .error("with a variable that chooses the upstream, `rewrite … break` must end the location's script"));
    }
    let pathless = Route { exact: None, raw_prefix: None, regex: None, is_final: false, ..draft.route.clone() };
    let cost = budget::ROUTE + draft.scope.cost() + draft.block.iter().map(Directive::cost).sum::<usize>();
    for value in choice.values.iter().filter(|value| !value.is_empty()) {
        draft.reader.budget.charge(cost + rewrites.len() * size_of::<Step>(), &directive.place)?;
        let name = draft.reader.names.claim(&format!("to-{}", name_from(value)));
        let mut route = Route { name: name.clone(), internal: true, steps: rewrites.clone(), ..pathless.clone() };
        pass.direct(&mut route, &url.substitute(|it| (*it == choice.variable).then_some(*value)), draft)?;
        draft.server.helpers.push(route);
        let tested = [Piece::Variable(choice.variable.clone())].into_iter().collect();
        let condition = Condition { value: tested, equals: Some(Template::literal(value)), matches: None, not: false };
        steps.push(Step { condition: Some(condition), route: Some(name), ..Step::default() });
    }
    // This is what nginx answers when the URL turns out to have no host.
    draft.route.respond = Some(Reply::with_status(StatusCode::INTERNAL_SERVER_ERROR));
    draft.route.steps = steps;
    Ok(())
}
