//! `error_page` and `proxy_intercept_errors`.

use http::{StatusCode, header};

use super::draft::Draft;
use super::script::is_redirect;
use super::syntax::{Directive, named};
use super::value;
use crate::config::error::ConfigError;
use crate::config::model::{ErrorRoute, ErrorStatus, Reply, Route, Status};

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
    if statuses.is_empty() || statuses.iter().any(|status| status.0.as_u16() < 300) {
        return Err(directive.error("expected statuses from 300 to 599"));
    }
    let mut entry = ErrorRoute { statuses, status, from_upstream: intercepts(draft)?, ..ErrorRoute::default() };
    if target.starts_with('@') {
        entry.route = Some(draft.label(directive, target)?);
    } else if target.starts_with('/') {
        entry.uri = Some(draft.template(directive, target)?);
    } else if target.starts_with('$') && !target.contains("://") {
        return Err(directive.error("expected a path, a URL or @name; a variable cannot choose between them"));
    } else {
        let status = match entry.status.take() {
            Some(ErrorStatus::Fixed(status)) if is_redirect(status.0) => status.0,
            _ => StatusCode::FOUND,
        };
        let reply = Reply { location: Some(draft.template(directive, target)?), ..Reply::with_status(status) };
        entry.route = Some(draft.answering_route(directive, reply)?);
    }
    draft.route.on_error.push(entry);
    Ok(())
}

fn intercepts(draft: &Draft<'_, '_>) -> Result<bool, ConfigError> {
    let modules = [("proxy_pass", "proxy_intercept_errors"), ("grpc_pass", "grpc_intercept_errors")];
    let used = modules.into_iter().find(|(pass, _)| named(draft.block, pass).next().is_some());
    used.and_then(|(_, switch)| draft.scope.get(switch)).map_or(Ok(false), Directive::flag)
}

pub fn gives_cors(route: &Route) -> bool {
    route.response_headers.iter().any(|it| it.name.header == header::ACCESS_CONTROL_ALLOW_ORIGIN)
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
