//! `charset` and `charset_types`.

use super::draft::Draft;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::Charset;

const USUAL_TYPES: [&str; 5] =
    ["text/xml", "text/plain", "text/vnd.wap.wml", "application/javascript", "application/rss+xml"];

pub fn apply(draft: &mut Draft<'_, '_>, _: &Directive) -> Result<(), ConfigError> {
    draft.route.charset = in_scope(draft)?.map(Box::new);
    Ok(())
}

pub fn in_scope(draft: &Draft<'_, '_>) -> Result<Option<Charset>, ConfigError> {
    let Some(directive) = draft.scope.get("charset").filter(|it| it.word(0) != "off") else { return Ok(None) };
    let name = directive.value("off, or a name without variables", |it| (!it.contains('$')).then(|| it.into()))?;
    let mut types: Vec<String> = draft.scope.all("charset_types").flat_map(|it| it.args.iter().cloned()).collect();
    if types.is_empty() {
        types.extend(USUAL_TYPES.map(String::from));
    }
    types.push("text/html".into());
    Ok(Some(Charset { name, types }))
}
