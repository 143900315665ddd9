//! A `proxy_pass` with `$uri` after a rewrite has put something into it that is no path. The model's path is always one.

use std::collections::HashSet;

use http::StatusCode;

use super::draft::Draft;
use super::simplify::is_rewrite_and_break;
use super::syntax::Directive;
use super::variables::{REFERENCE, Variables, referenced};
use crate::config::error::ConfigError;
use crate::config::model::{Condition, Piece, Reply, Step, Template, Then, Variable};

const URI: Piece = Piece::Variable(Variable::Path);

/// `rewrite ^ $request_uri; rewrite ^/api/(.*) $1 break; return 400; proxy_pass http://a/$uri;` strips a prefix and keeps
/// the client's bytes. That becomes a test of `$request_uri`, whose groups take the place of `$uri` in the URL.
pub fn translate_idiom(draft: &mut Draft<'_, '_>, url: &Template) -> Option<Template> {
    // A named location would get the `$uri` that is no path, and so would whatever else reads it.
    let sees_uri = |it: &Directive| match it.name.as_str() {
        "proxy_pass" => false,
        "error_page" if it.args.last().is_some_and(|page| page.starts_with('@')) => true,
        _ => reads_uri(it, &draft.reader.variables),
    };
    if !url.pieces().contains(&URI) || draft.block.iter().chain(draft.scope.directives()).any(sees_uri) {
        return None;
    }
    let [.., first, second, last] = &draft.route.steps[..] else { return None };
    let (whole, part) = (first.rewrite.as_ref()?, second.rewrite.clone()?);
    let takes_target = *first == Step { rewrite: first.rewrite.clone(), ..Step::default() }
        && ["^", ".*", "^.*"].contains(&whole.regex.as_str())
        && whole.to == Variable::RequestUri.into();
    let takes_part = is_rewrite_and_break(second)
        && part.to.variables().all(Variable::is_capture)
        && !part.to.sample("").contains('?');
    if !takes_target || !takes_part || last.condition.is_some() || last.respond.is_none() {
        return None;
    }
    let condition =
        Condition { value: Variable::RequestUri.into(), equals: None, matches: Some(part.regex), not: false };
    let start = draft.route.steps.len() - 3;
    draft.route.steps.remove(start);
    // nginx fails on a rewrite that leaves no path.
    let is_empty = Condition { value: part.to.clone(), equals: Some(Template::default()), matches: None, not: false };
    let failure = Reply::with_status(StatusCode::INTERNAL_SERVER_ERROR);
    let steps = vec![Step { condition: Some(is_empty), respond: Some(failure), ..Step::default() }];
    draft.route.steps[start] = Step { condition: Some(condition), steps, then: Then::Stay, ..Step::default() };
    let replace = |piece: &Piece| if *piece == URI { part.to.pieces().to_vec() } else { vec![piece.clone()] };
    Some(url.pieces().iter().flat_map(replace).collect())
}

/// Whether it does so itself, or through any number of maps.
fn reads_uri(directive: &Directive, variables: &Variables<'_>) -> bool {
    let (mut left, mut seen) = (vec![directive], HashSet::new());
    while let Some(next) = left.pop() {
        for reference in next.args.iter().flat_map(|word| REFERENCE.captures_iter(word)) {
            let name = referenced(&reference).to_ascii_lowercase();
            if ["uri", "document_uri"].contains(&name.as_str()) {
                return true;
            }
            if let Some(map) = variables.declaration(&name).and_then(|it| it.map).filter(|_| seen.insert(name.clone()))
            {
                left.extend(map.children().iter().chain([map]));
            }
        }
    }
    false
}

/// Refuses the other cases. `has_path_group` tells whether a capture starts with a slash.
pub fn check(steps: &[Step], directive: &Directive, url: &Template, has_path_group: bool) -> Result<(), ConfigError> {
    let is_path = |to: &Template| {
        let is_rooted = match to.pieces().first() {
            Some(Piece::Text(text)) => text.starts_with('/'),
            Some(Piece::Variable(variable)) => *variable == Variable::Path || (variable.is_capture() && has_path_group),
            None => false,
        };
        let mut path = to.pieces().iter().take_while(|it| !matches!(it, Piece::Text(text) if text.contains('?')));
        is_rooted && !path.any(|it| matches!(it, Piece::Variable(Variable::RequestUri | Variable::QueryMark)))
    };
    let internal =
        Step::flatten(steps).into_iter().filter(|step| step.redirect.is_none() && step.then != Then::Reroute);
    if url.pieces().contains(&URI) && internal.flat_map(|step| &step.rewrite).any(|rule| !is_path(&rule.to)) {
        return Err(directive.error("$uri is not supported after a `rewrite` that may give it a `?` or no first slash"));
    }
    Ok(())
}
