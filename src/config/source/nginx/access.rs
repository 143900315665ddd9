//! `allow`, `deny` and `limit_except`.

use std::mem::take;

use http::Method;

use super::draft::Draft;
use super::simplify::is_rewrite_and_break;
use super::syntax::{Directive, named};
use crate::config::error::ConfigError;
use crate::config::model::{AccessRule, Condition, MethodName, Route, Step, Variable};

pub fn add_rule(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    rules_of(&mut draft.route).push(rule(directive)?);
    Ok(())
}

fn rules_of(route: &mut Route) -> &mut Vec<AccessRule> {
    route.access.get_or_insert_default().make_mut()
}

/// nginx lets in whoever no rule names, so rules without a `deny` keep nobody out. In the model they would.
pub fn drop_if_open(route: &mut Route) {
    route.access.take_if(|rules| rules.iter().all(|rule| rule.deny.is_none()));
}

fn rule(directive: &Directive) -> Result<AccessRule, ConfigError> {
    let network = Some(directive.value("an address, a network or all", |word| word.parse().ok())?);
    Ok(if directive.name == "allow" {
        AccessRule { allow: network, ..AccessRule::default() }
    } else {
        AccessRule { deny: network, ..AccessRule::default() }
    })
}

/// The methods that a `limit_except` leaves alone. GET brings HEAD with it.
fn exempt_methods(directive: &Directive) -> Result<Vec<MethodName>, ConfigError> {
    const KNOWN: &str = "GET HEAD POST PUT DELETE MKCOL COPY MOVE OPTIONS PROPFIND PROPPATCH LOCK UNLOCK PATCH";
    let is_named = |method: &str| directive.args.iter().any(|word| word.eq_ignore_ascii_case(method));
    if let Some(word) = directive.args.iter().find(|word| !KNOWN.split(' ').any(|it| word.eq_ignore_ascii_case(it))) {
        return Err(directive.error(format!("expected a method, found {word:?}")));
    }
    let exempt = KNOWN.split(' ').filter(|method| is_named(method) || (*method == Method::HEAD && is_named("GET")));
    exempt.map(|method| directive.parse(method)).collect()
}

/// For the other methods, the rules in a `limit_except` replace those of its location.
pub fn limit_methods(draft: &mut Draft<'_, '_>) -> Result<(), ConfigError> {
    let mut blocks = named(draft.block, "limit_except");
    let Some(directive) = blocks.next() else { return Ok(()) };
    if let Some(second) = blocks.next() {
        return Err(second.error("the location has one already"));
    }
    let exempt = exempt_methods(directive)?;
    if !directive.children().is_empty() {
        let count = draft.route.access_rules().len() + directive.children().len();
        draft.reader.budget.charge(count * size_of_val(exempt.as_slice()), &directive.place)?;
        rules_of(&mut draft.route).iter_mut().for_each(|rule| rule.methods.clone_from(&exempt));
    }
    for inner in directive.children() {
        let rule = draft.reader.report.keep(rule(inner));
        rules_of(&mut draft.route).extend(rule.map(|rule| AccessRule { except_methods: exempt.clone(), ..rule }));
    }
    Ok(())
}

/// nginx runs no script for the methods that a `limit_except` limits, so a `return` does not let them past its rules.
pub fn confine_script(draft: &mut Draft<'_, '_>, steps: &mut Vec<Step>) {
    let Some(directive) = named(draft.block, "limit_except").next() else { return };
    let denies_all = directive.children().first().is_some_and(|first| first.name == "deny" && first.word(0) == "all");
    // A `set` alone changes nothing for the client, and an upstream may need its value.
    let is_harmless = |step: &Step| (denies_all && is_rewrite_and_break(step)) || !step.set.is_empty();
    if steps.iter().all(is_harmless) {
        return;
    }
    let matches = draft.attempt(|draft| {
        let names: Vec<String> = exempt_methods(directive)?.iter().map(ToString::to_string).collect();
        draft.reader.regex(directive, &format!("^(?:{})$", names.join("|")))
    });
    let value = Variable::Method.into();
    let condition = Some(Condition { value, equals: None, matches, not: false });
    *steps = vec![Step { condition, steps: take(steps), ..Step::default() }];
}
