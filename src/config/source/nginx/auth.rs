//! `auth_request` and `auth_request_set`.

use super::draft::Draft;
use super::syntax::Directive;
use super::variables::assigned;
use crate::config::error::ConfigError;
use crate::config::model::{ForwardAuth, OnByDefault, Piece, Refusal, Template, Variable};

pub fn request(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    if let Some(second) = draft.scope.all("auth_request").nth(1) {
        return Err(second.error("the block has one already"));
    }
    match directive.word(0) {
        "off" => {}
        // nginx takes the word as it is, so a variable or a query in it would not do what its author meant.
        path if path.starts_with('/') && !path.contains(['$', '?', '#']) => {
            let (uri, pass_cookies) = (Some(Template::literal(path)), OnByDefault(false));
            let auth = ForwardAuth { uri, pass_cookies, refusal: Refusal::Own, ..ForwardAuth::default() };
            draft.route.forward_auth = Some(auth.into());
        }
        other => {
            return Err(directive.error(format!("expected off, or a path without variables or query, found {other:?}")));
        }
    }
    Ok(())
}

pub fn set(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let (name, value) = (assigned(directive), draft.tentative_template(directive, directive.word(1))?);
    if let Some(auth) = &mut draft.route.forward_auth {
        draft.reader.variables.note_assignment(&name, &value);
        auth.set.insert(name, value);
    }
    Ok(())
}

/// Whether a value is nothing but the cookies that an auth service has set.
pub fn is_cookies(draft: &Draft<'_, '_>, value: &Template) -> bool {
    let [Piece::Variable(Variable::Var(name))] = value.pieces() else { return false };
    draft.reader.variables.declaration(name).is_some_and(|declared| {
        let is_cookies = |set: &&Directive| set.word(1).eq_ignore_ascii_case("$upstream_http_set_cookie");
        declared.map.is_none() && declared.sets.is_empty() && declared.from_auth.iter().all(is_cookies)
    })
}
