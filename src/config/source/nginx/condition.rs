//! The test of an `if`.

use super::draft::Draft;
use super::syntax::Directive;
use super::value::with_case;
use super::variables::REFERENCE;
use crate::config::error::ConfigError;
use crate::config::model::Condition;

pub fn read(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<Condition, ConfigError> {
    let malformed = || directive.error("expected a test such as ($name), ($name = text) or ($name ~ regex)");
    let words = inside_parentheses(directive).ok_or_else(malformed)?;
    let (variable, test) = words.split_first().ok_or_else(malformed)?;
    if variable.trim_start_matches('!').starts_with('-') {
        return Err(directive.error("a test of a file is not supported"));
    }
    if REFERENCE.find(variable).is_none_or(|found| found.len() != variable.len()) {
        return Err(malformed());
    }
    let mut condition =
        Condition { value: draft.template(directive, variable)?, equals: None, matches: None, not: false };
    match *test {
        [] => {}
        [operator @ ("=" | "!="), text] => {
            (condition.equals, condition.not) = (Some(draft.template(directive, text)?), operator == "!=");
        }
        [operator @ ("~" | "~*" | "!~" | "!~*"), regex] => {
            condition.matches = Some(draft.pattern(directive, &with_case(operator, regex))?);
            condition.not = operator.starts_with('!');
        }
        _ => return Err(malformed()),
    }
    Ok(condition)
}

/// A parenthesis is a word of its own, or part of the first or the last one.
fn inside_parentheses(directive: &Directive) -> Option<Vec<&str>> {
    let mut words = directive.words();
    match words.pop()?.strip_suffix(')')? {
        "" => {}
        last => words.push(last),
    }
    match words.first()?.strip_prefix('(')? {
        "" => _ = words.remove(0),
        first => words[0] = first,
    }
    Some(words)
}
