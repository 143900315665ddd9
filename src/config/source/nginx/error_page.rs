//! `error_page` and `proxy_intercept_errors`.

use http::{StatusCode, header};

use super::draft::Draft;
use super::nesting::passes;
use super::script::is_redirect;
use super::syntax::Directive;
use super::value;
use crate::config::error::ConfigError;
use crate::config::model::{ErrorRoute, ErrorStatus, Piece, Reply, Route, Status, Step, Then, Variable};

pub fn add(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let words = directive.words();
    let (codes, status, target) = match &words[..] {
        [codes @ .., "=", target] => (codes, None, *target),
        [codes @ .., new, target] if new.starts_with('=') => {
            (codes, Some(ErrorStatus::Fixed(value::status(directive, &new[1..])?)), *target)
        }
        [codes @ .., target] => (codes, Some(ErrorStatus::Keep), *target),
        [] => (&[][..], None, ""),
    };
    let statuses = codes.iter().map(|code| value::status(directive, code)).collect::<Result<Vec<_>, _>>()?;
    if statuses.is_empty() || statuses.iter().any(|status| status.0.as_u16() < 400) {
        return Err(directive.error("expected statuses from 400 to 599; a page for a redirect is not supported"));
    }
    let mut entry =
        ErrorRoute { statuses, status, as_in_nginx: true, from_upstream: intercepts(draft)?, ..ErrorRoute::default() };
    if target.starts_with('@') {
        entry.route = Some(draft.label(directive, target)?);
    } else if target.starts_with('/') {
        entry.uri = Some(draft.template(directive, target)?);
    } else {
        let status = match status {
            Some(ErrorStatus::Fixed(status)) if is_redirect(status.0) => status.0,
            _ => StatusCode::FOUND,
        };
        let url = draft.template(directive, target)?;
        // Only a request can tell whether such a variable holds a path or a URL.
        if matches!(url.pieces().first(), Some(Piece::Variable(first)) if *first != Variable::Scheme) {
            entry.uri = Some(url.clone());
        } else {
            entry.status = None;
        }
        // A redirect is no error, so it needs no error pages.
        let pages = std::mem::take(&mut draft.route.on_error);
        let route = draft.scripted_route(
            directive,
            only_headers(&draft.route.steps),
            Reply { location: Some(url), ..Reply::with_status(status) },
        );
        draft.route.on_error = pages;
        entry.route = Some(route?);
    }
    draft.route.on_error.push(entry);
    Ok(())
}

/// The same steps, but that they only choose the reply's headers. A redirect has those of the `if` that has held.
fn only_headers(steps: &[Step]) -> Vec<Step> {
    let has_headers =
        |step: &Step| !step.response_headers.is_empty() || step.steps.iter().any(|it| !it.response_headers.is_empty());
    let keep = |step: &Step| Step {
        condition: step.condition.clone(),
        steps: only_headers(&step.steps),
        response_headers: step.response_headers.clone(),
        then: if step.respond.is_some() || step.then != Then::Continue { Then::Stay } else { Then::Continue },
        ..Step::default()
    };
    let last = steps.iter().rposition(has_headers).map_or(0, |at| at + 1);
    let matters = |step: &&Step| (step.rewrite.is_none() && step.set.is_empty()) || has_headers(step);
    steps[..last].iter().filter(matters).map(keep).collect()
}

fn intercepts(draft: &Draft<'_, '_>) -> Result<bool, ConfigError> {
    let switch = passes(draft.block).next().map(|pass| pass.name.replace("pass", "intercept_errors"));
    switch.and_then(|name| draft.scope.get(&name)).map_or(Ok(false), Directive::flag)
}

pub fn gives_cors(route: &Route) -> bool {
    route.response_headers.iter().any(|it| it.name.header == header::ACCESS_CONTROL_ALLOW_ORIGIN && !it.replace)
}

/// The chart gives CORS headers to 502 alone, but a browser needs them on a timeout just as much.
pub fn extend_cors_to_timeouts(route: &mut Route, is_cors_location: impl Fn(&str) -> bool) {
    let (refused, timed_out) = (Status(StatusCode::BAD_GATEWAY), Status(StatusCode::GATEWAY_TIMEOUT));
    if route.on_error.iter().any(|entry| entry.statuses.contains(&timed_out)) {
        return;
    }
    for entry in route.on_error.iter_mut().filter(|entry| entry.statuses.contains(&refused) && !entry.from_upstream) {
        if entry.route.as_deref().is_some_and(&is_cors_location) {
            entry.statuses.push(timed_out);
        }
    }
}
