//! `types` and `default_type`.

use super::draft::Draft;
use super::include;
use super::nesting::fixed_path;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::MediaTypes;

pub fn in_scope(draft: &Draft<'_, '_>) -> Result<MediaTypes, ConfigError> {
    let mut types = MediaTypes::default();
    if draft.scope.get("types").is_none() {
        let few = [("html", "text/html"), ("gif", "image/gif"), ("jpg", "image/jpeg")];
        types.extensions.extend(few.map(|(extension, name)| (extension.into(), name.into())));
    }
    for entry in draft.scope.all("types").flat_map(Directive::children) {
        if include::is_built_in_types(entry) {
            types.extensions.retain(|extension, _| {
                MediaTypes { nginx: true, ..MediaTypes::default() }.of_path(&format!("a.{extension}")).is_none()
            });
            types.nginx = true;
        } else if entry.block.is_some() {
            return Err(entry.error("expected a type and its extensions in `types`, and then `;`"));
        }
        types.extensions.extend(entry.args.iter().map(|it| (it.to_ascii_lowercase(), entry.name.clone())));
    }
    Ok(types)
}

/// The nginx.conf of the image, which a fragment is included in, has a `default_type` of its own.
pub fn default_type<'a>(draft: &Draft<'a, '_>) -> &'a str {
    let unset = if draft.reader.is_fragment { "application/octet-stream" } else { "text/plain" };
    draft.scope.get("default_type").map_or(unset, |directive| directive.word(0))
}

/// The type of a `return`'s text. It goes by the location's own path, so that no client can choose it.
pub fn of_text(draft: &Draft<'_, '_>) -> Result<String, ConfigError> {
    let types = in_scope(draft)?;
    Ok(fixed_path(&draft.route).and_then(|path| types.of_path(path)).unwrap_or(default_type(draft)).into())
}
