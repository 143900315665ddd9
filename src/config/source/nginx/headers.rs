//! The directives that set, add and hide headers.

use http::header;

use super::draft::Draft;
use super::expires;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Config, FieldName, Piece, ResponseHeader, Route, Template, Variable};

/// `expires`.
pub fn expire(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.response_headers.extend(expires::headers(directive)?);
    Ok(())
}

/// `add_header`.
pub fn add(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let header = added(draft, directive)?;
    draft.route.response_headers.extend(header);
    Ok(())
}

/// The header of an `add_header`, unless it has no effect.
pub fn added(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<Option<ResponseHeader>, ConfigError> {
    let ([name, value] | [name, value, "always"]) = directive.words()[..] else {
        return Err(directive.error("expected a name, a value and perhaps `always`"));
    };
    let name: FieldName = directive.parse(name)?;
    let value = draft.template(directive, value)?;
    // An empty value adds nothing in nginx, but it removes the two headers that `add_header` replaces.
    let is_void = value.pieces().is_empty() && ![header::ETAG, header::LAST_MODIFIED].contains(&name.header);
    // The router frames its replies itself.
    let has_effect = !is_void && name.header != header::CONTENT_LENGTH;
    Ok(has_effect.then(|| ResponseHeader { name, value, always: directive.args.len() == 3 }))
}

/// `proxy_set_header` and `grpc_set_header`.
pub fn set_request_header(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let name: FieldName = directive.parse(directive.word(0))?;
    if [header::CONNECTION, header::UPGRADE].contains(&name.header) {
        return Ok(());
    }
    let value = draft.template(directive, directive.word(1))?;
    if name.header == header::HOST && value.pieces() == [Piece::Variable(Variable::Header(header::HOST))] {
        draft.route.preserve_host = true;
        return Ok(());
    }
    // nginx sends a line for each, and in HTTP that means the same as a list.
    let all = draft.route.set_headers.entry(name).or_default();
    let comma = (!all.pieces().is_empty() && !value.pieces().is_empty()).then(|| Piece::Text(", ".into()));
    draft.reader.budget.charge(size_of_val(all.pieces()) + all.sample("").len(), &directive.place)?;
    *all = all.pieces().iter().chain(&comma).chain(value.pieces()).cloned().collect();
    Ok(())
}

/// `proxy_hide_header` and `grpc_hide_header`.
pub fn hide(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let name: FieldName = directive.parse(directive.word(0))?;
    if !name.is_framing() {
        draft.route.set_response_headers.insert(name, Template::default());
    }
    Ok(())
}

/// `proxy_pass_header` and `grpc_pass_header`, which win over the directives that hide.
pub fn pass(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let passed: FieldName = directive.parse(directive.word(0))?;
    draft.route.set_response_headers.retain(|name, _| name.header != passed.header);
    Ok(())
}

/// nginx hides an upstream's `Server` as if `proxy_hide_header` named it.
pub fn hide_server(route: &mut Route) {
    route.set_response_headers.insert(FieldName::from(header::SERVER), Template::default());
}

/// If all routes hide `Server`, the top level does, so that it also holds for the routes that options add.
pub fn hoist(config: &mut Config) {
    let server = FieldName::from(header::SERVER);
    let mut proxies = config.routes.iter().filter(|route| route.urls().next().is_some());
    if proxies.all(|route| route.set_response_headers.contains_key(&server)) {
        config.routes.iter_mut().for_each(|route| drop(route.set_response_headers.shift_remove(&server)));
        config.set_response_headers.insert(server, Template::default());
    }
}
