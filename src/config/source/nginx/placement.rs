//! Checks each directive against the table: that we know it, that it may stand where it does, and its shape.

use super::directives::{self, Block, Handler, Rule};
use super::report::Report;
use super::syntax::{Directive, descendants};
use super::tuning::{MODULES, SWITCHED_OFF, TUNING};
use crate::config::error::{ConfigError, suggestion};

/// Reports each directive that is refused, and leaves only those that have an effect.
pub fn check(file: &mut Vec<Directive>, block: Block, report: &mut Report) {
    let unused = unused_modules(&descendants(file));
    check_block(file, block, &unused, report);
}

fn check_block(directives: &mut Vec<Directive>, block: Block, unused: &[&str], report: &mut Report) {
    directives.retain_mut(|directive| {
        let Some((row, rule)) = report.keep(rule_for(directive, block, unused)).flatten() else { return false };
        directive.kind = rule.kind(row);
        if let (Handler::Opens(inner), Some(children)) = (&rule.handler, &mut directive.block) {
            let inner = if (*inner, block) == (Block::If, Block::Server) { Block::ServerIf } else { *inner };
            check_block(children, inner, unused, report);
        }
        true
    });
}

/// How the names of the settings start that nothing in the file can put to use.
fn unused_modules(file: &[&Directive]) -> Vec<&'static str> {
    let is_used = |switch: &str| file.iter().any(|it| it.name == switch && it.args != ["off"] && it.args != ["0"]);
    MODULES.iter().filter(|(_, switch)| !is_used(switch)).map(|(start, _)| *start).collect()
}

/// `None` if the directive is accepted and has no effect.
fn rule_for(
    directive: &Directive,
    block: Block,
    unused: &[&str],
) -> Result<Option<(usize, &'static Rule)>, ConfigError> {
    let name = directive.name.as_str();
    let found = directives::rules(name).find(|(_, rule)| rule.blocks.contains(&block));
    let rule = found.map(|(_, rule)| rule);
    let is_idle = unused.iter().any(|start| name.starts_with(start)) && !looks_like_pass(directive);
    if rule.is_none() && !TUNING.contains(&name) && !is_idle {
        return match SWITCHED_OFF.iter().find(|(known, _)| *known == name) {
            Some((_, off)) if directive.args == [*off] && directive.block.is_none() => Ok(None),
            _ => Err(refusal(directive)),
        };
    }
    if rule.is_none_or(|rule| *rule.words.end() == usize::MAX && !has_block(rule)) {
        refuse_swallowed(directive)?;
    }
    if let Some(rule) = rule.filter(|rule| !rule.words.contains(&directive.args.len())) {
        refuse_swallowed(directive)?;
        return Err(directive.error(match (*rule.words.start(), *rule.words.end()) {
            (0, 0) => "expected no argument".into(),
            (1, 1) => "expected one argument".into(),
            (1, usize::MAX) => "expected an argument".into(),
            (least, usize::MAX) => format!("expected at least {least} arguments"),
            (least, most) if least == most => format!("expected {least} arguments"),
            (least, most) => format!("expected {least} to {most} arguments"),
        }));
    }
    match (rule.is_some_and(has_block), &directive.block) {
        (true, None) => Err(directive.error("expected a block in braces")),
        (false, Some(_)) => Err(directive.error("expected `;` at its end")),
        _ => Ok(found),
    }
}

/// A misspelt `proxy_pass` would itself be the reason why its module seems unused.
fn looks_like_pass(directive: &Directive) -> bool {
    let rest = directive.name.split_once('_').map_or("", |(_, rest)| rest);
    !rest.contains('_') && suggestion(rest, &["pass"]).is_some()
}

fn has_block(rule: &Rule) -> bool {
    matches!(rule.handler, Handler::Opens(_) | Handler::Entries | Handler::InheritedEntries)
}

/// Skipping a directive could drop an access check, so each one that we do not know stops the load.
fn refusal(directive: &Directive) -> ConfigError {
    let name = directive.name.as_str();
    if directives::rules(name).next().is_some() {
        return directive.error("this directive is not supported in this place");
    }
    let hint = match SWITCHED_OFF.iter().find(|(known, _)| *known == name) {
        Some((_, off)) => format!(", except as `{name} {off}`"),
        None => suggestion(name, &directives::names().collect::<Vec<_>>()).unwrap_or_default(),
    };
    directive.error(format!("this directive is not supported{hint}"))
}

/// Where any words are accepted, a forgotten semicolon would swallow the next directive.
fn refuse_swallowed(directive: &Directive) -> Result<(), ConfigError> {
    // These are arguments of some directives too, or likely names of hosts, users and formats.
    const ALSO_WORDS: &str = "alias events gzip hash http index least_conn map mirror root ssl upstream";
    let is_directive = |word: &&String| {
        let word = word.as_str();
        let is_known = directives::rules(word).next().is_some()
            || (word.contains('_') && TUNING.contains(&word))
            || SWITCHED_OFF.iter().any(|(name, _)| *name == word);
        is_known && !ALSO_WORDS.split(' ').any(|it| it == word)
    };
    // `least_conn` and `random` need no argument, so the next directive may be their first.
    let own = usize::from(!["least_conn", "random"].contains(&directive.name.as_str()));
    match directive.args.iter().skip(own).find(is_directive) {
        Some(next) => Err(directive.error(format!("expected `;` before `{next}`"))),
        None => Ok(()),
    }
}
