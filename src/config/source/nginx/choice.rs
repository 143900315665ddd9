//! An upstream that a `map` or a `set` chooses for each request, among the values that the file lists.

use std::mem::take;

use http::StatusCode;
use indexmap::IndexSet;
use regex::Captures;

use super::draft::Draft;
use super::pass::Pass;
use super::simplify::is_rewrite_and_break;
use super::syntax::{Directive, descendants};
use super::variables::{REFERENCE, assigned, built_in, is_of_query, referenced};
use crate::config::error::ConfigError;
use crate::config::model::{Condition, Piece, Reply, Route, Step, Template, Then, UpstreamUrl, Variable, is_host_name};
use crate::config::source::budget;
use crate::config::source::names::name_from;

/// Each value gets a route and a step, and the steps are tried one by one.
const MOST_VALUES: usize = 64;

pub struct Choice {
    variable: Variable,
    values: IndexSet<String>,
}

/// The variable of `origin` that needs a route for each value. One that holds just a host name needs none.
pub fn among_upstreams(
    draft: &mut Draft<'_, '_>,
    directive: &Directive,
    origin: &Template,
) -> Result<Option<Choice>, ConfigError> {
    let mut choice = None;
    for variable in origin.variables() {
        let Variable::Var(name) = variable else { continue };
        let written = values_of(draft, name);
        draft.reader.budget.charge(written.len() * origin.pieces().len(), &directive.place)?;
        let mut values = IndexSet::new();
        for value in &written {
            let value = with_server_constants(draft, value);
            draft.reader.budget.charge(value.len(), &directive.place)?;
            values.insert(value);
        }
        let is_open = values.iter().any(|value| REFERENCE.is_match(value));
        // The model takes a whole host name only from a value that has no variable in it.
        let is_as_written = values.iter().all(|value| written.contains(value.as_str()));
        if is_as_written && values.iter().all(|value| fits_in_host(draft, origin, variable, value)) {
            if is_open {
                let warning = format!("where ${name} comes from the request, it must be one DNS label");
                draft.reader.report.warn(directive, warning);
            }
        } else if !is_open && choice.is_none() && values.len() <= MOST_VALUES {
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

/// The values that the file gives a variable, as they are written. A `set` in another location counts only if a request
/// can come here from there.
fn values_of<'a>(draft: &Draft<'a, '_>, name: &str) -> IndexSet<&'a str> {
    let Some(declaration) = draft.reader.variables.declaration(name) else { return IndexSet::new() };
    let assigns = |directive: &&Directive| directive.name == "set" && assigned(directive) == name;
    let near = descendants(draft.block).into_iter().chain(draft.server.assignments.iter().copied());
    let mut sets: Vec<&Directive> = near.filter(assigns).collect();
    if (draft.server.reroutes || draft.route.internal) && !draft.block.iter().any(|it| assigns(&it)) {
        sets.clone_from(&declaration.sets);
    }
    sets.extend(&declaration.from_auth);
    sets.into_iter().map(|set| set.word(1)).chain(declaration.map.into_iter().flat_map(written_values)).collect()
}

fn with_server_constants(draft: &Draft<'_, '_>, value: &str) -> String {
    // No host has more parts, and the bound keeps a small file from growing into a large value.
    const MOST_REFERENCES: usize = 16;
    let replace = |reference: &Captures<'_>| {
        let constant = draft.server.constants.get(&referenced(reference).to_ascii_lowercase());
        constant.and_then(Template::as_literal).unwrap_or(&reference[0]).to_owned()
    };
    REFERENCE.replacen(value, MOST_REFERENCES, replace).into_owned()
}

/// Whether the value is a part of the upstream's host and no more: it has no scheme, no port, and names no group.
fn fits_in_host(draft: &Draft<'_, '_>, origin: &Template, variable: &Variable, value: &str) -> bool {
    let with = |value: &str| origin.substitute(|it| Some(if it == variable { value } else { "x" })).sample("");
    let is_in_host = with("x").replacen("grpc", "http", 1).parse::<UpstreamUrl>().is_ok();
    if REFERENCE.is_match(value) {
        return is_in_host && !REFERENCE.replace_all(value, "").contains(['.', ':', '/']);
    }
    let is_group = with(value).split_once("://").is_some_and(|(_, host)| draft.reader.groups.has(host));
    is_in_host && (value.is_empty() || (is_host_name(value) && !is_group))
}

/// Whether the step would do something else if a step after it handed the request to another route.
fn depends_on_its_route(step: &Step) -> bool {
    let leaves = |step: &Step| step.respond.is_some() || step.redirect.is_some() || step.then == Then::Reroute;
    let has_headers = !step.response_headers.is_empty() && !step.steps.iter().any(leaves);
    !leaves(step) && (has_headers || step.rewrite.is_some() || step.then == Then::Stay)
}

/// nginx chooses last of all, and the routes here before the guards and the final rewrites. Those must not matter.
fn check_known_early(draft: &Draft<'_, '_>, chooser: &Variable, rewrites: &[Step]) -> Result<(), String> {
    let Variable::Var(chooser) = chooser else { return Ok(()) };
    let mut targets = rewrites.iter().flat_map(|step| &step.rewrite);
    let changes_query = targets.any(|rule| rule.to.sample("").contains('?'));
    let is_rewritten = |variable: &Variable| match variable {
        Variable::Path => !rewrites.is_empty(),
        other => changes_query && is_of_query(other),
    };
    for name in draft.reader.variables.looked_up_for([chooser.to_owned()].into()) {
        let cause = if draft.route.forward_auth.as_ref().is_some_and(|auth| auth.set.contains_key(&name)) {
            "`auth_request_set` sets"
        } else if let Some([Piece::Variable(variable)]) = built_in(&name).as_deref()
            && is_rewritten(variable)
        {
            "`rewrite … break` changes"
        } else {
            continue;
        };
        return Err(format!("the choice among upstreams cannot depend on ${name}, which this location's {cause}"));
    }
    Ok(())
}

/// The location's route keeps its script and only chooses. The route for each value has the guards and the upstream.
pub fn add_routes(
    draft: &mut Draft<'_, '_>,
    pass: &Pass<'_>,
    url: &Template,
    choice: &Choice,
) -> Result<(), ConfigError> {
    let directive = pass.directive;
    let mut steps = take(&mut draft.route.steps);
    let rewrites =
        steps.split_off(steps.len() - steps.iter().rev().take_while(|step| is_rewrite_and_break(step)).count());
    if Step::flatten(&steps).into_iter().any(depends_on_its_route) {
        return Err(directive.error(
            "if a variable chooses the upstream, `rewrite … break` must end the script, and no `if` can add headers",
        ));
    }
    check_known_early(draft, &choice.variable, &rewrites).map_err(|cause| directive.error(cause))?;
    let pathless =
        Route { exact: None, raw_prefix: None, regex: None, within: None, is_final: false, ..draft.route.clone() };
    let cost = budget::ROUTE + draft.scope.cost() + draft.block.iter().map(Directive::cost).sum::<usize>();
    for value in choice.values.iter().filter(|value| !value.is_empty()) {
        draft.reader.budget.charge(cost + rewrites.len() * size_of::<Step>(), &directive.place)?;
        let name = draft.reader.names.claim(&format!("to-{}", name_from(value)));
        let mut route = Route { name: name.clone(), internal: true, steps: rewrites.clone(), ..pathless.clone() };
        pass.direct(&mut route, &url.substitute(|it| (*it == choice.variable).then_some(value.as_str())), draft)?;
        draft.server.helpers.push(route);
        let tested = Template::from(choice.variable.clone());
        let condition = Condition { value: tested, equals: Some(Template::literal(value)), matches: None, not: false };
        steps.push(Step { condition: Some(condition), route: Some(name), ..Step::default() });
    }
    // This is what nginx answers when the URL turns out to have no host.
    draft.route.respond = Some(Reply::with_status(StatusCode::INTERNAL_SERVER_ERROR).into());
    draft.route.steps = steps;
    Ok(())
}

/// The values of a map's entries as they are written.
fn written_values(map: &Directive) -> impl Iterator<Item = &str> {
    map.children().iter().filter_map(|entry| entry.args.first()).map(String::as_str)
}
