//! `auth_request`. The variables of `auth_request_set` are replaced where they are used.

use super::draft::Draft;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{ForwardAuth, OnByDefault, Refusal, Template};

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
