//! The directives that set, add and hide headers.

use http::header;

use super::draft::Draft;
use super::syntax::Directive;
use super::{auth, expires};
use crate::config::error::ConfigError;
use crate::config::model::{Config, FieldName, Piece, ResponseHeader, Route, Step, Template, Variable};

/// `expires`.
pub fn expire(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    add_first(draft, directive, &expires::headers(directive)?)
}

/// Adds changes that come before those of `add_header`, and that hold in an `if` with an `add_header` of its own too.
fn add_first(draft: &mut Draft<'_, '_>, directive: &Directive, first: &[ResponseHeader]) -> Result<(), ConfigError> {
    fn add_to_steps(steps: &mut [Step], first: &[ResponseHeader]) {
        for step in steps {
            add_to_steps(&mut step.steps, first);
            if !step.response_headers.is_empty() {
                step.response_headers.splice(..0, first.iter().cloned());
            }
        }
    }
    draft.reader.budget.charge(Step::flatten(&draft.route.steps).len() * size_of_val(first), &directive.place)?;
    add_to_steps(&mut draft.route.steps, first);
    draft.route.response_headers.splice(..0, first.iter().cloned());
    Ok(())
}

/// Stands for no header at all in an `if`, where an empty list would mean those that held before. nginx never sends it.
pub fn none() -> ResponseHeader {
    let name = http::HeaderName::from_static("x-pad").into();
    ResponseHeader { name, value: Template::default(), always: false, replace: true }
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
    let mut value = draft.tentative_template(directive, value)?;
    // A variable would join them into one line, which browsers read as one cookie.
    if name.header == header::SET_COOKIE && auth::is_cookies(draft, &value) {
        value = Variable::AuthHeader(header::SET_COOKIE).into();
    }
    draft.reader.variables.note_use(&value);
    // An empty value adds nothing in nginx, but it removes the two headers that `add_header` replaces.
    let replace = [header::ETAG, header::LAST_MODIFIED].contains(&name.header);
    let is_void = value.pieces().is_empty() && !replace;
    // The router frames its replies itself.
    let has_effect = !is_void && name.header != header::CONTENT_LENGTH;
    Ok(has_effect.then(|| ResponseHeader { name, value, always: directive.args.len() == 3, replace }))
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
    let mut passed = draft.scope.all(&directive.name.replace("hide", "pass"));
    if name.is_framing() || passed.any(|it| it.word(0).eq_ignore_ascii_case(name.as_str())) {
        return Ok(());
    }
    if draft.route.on_error.is_empty() {
        draft.route.set_response_headers.insert(name, Template::default());
        return Ok(());
    }
    // `setResponseHeaders` would hide the header of an error page too.
    add_first(draft, directive, &[ResponseHeader { name, value: Template::default(), always: true, replace: true }])
}

/// `proxy_pass_header` and `grpc_pass_header`, which also win over `hide_server`.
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
