//! `root`, `alias`, `index`, `try_files` and `default_type`.

use http::StatusCode;

use super::draft::Draft;
use super::syntax::{Directive, named};
use super::value;
use crate::config::error::ConfigError;
use crate::config::model::{Destination, Folder, Piece, Reply, Template, Variable};

/// What a location without an upstream does. nginx's own default folder is not in the router's image.
pub fn apply(draft: &mut Draft<'_, '_>) -> Result<(), ConfigError> {
    let tries = named(draft.block, "try_files").last();
    let (root, stem) = match draft.scope.get("root") {
        Some(directive) if directive.name == "alias" => alias(draft, directive)?,
        Some(directive) => (draft.reader.path(directive)?, Template::default()),
        None if tries.is_some() => (draft.reader.base.join("html"), Template::default()),
        None => {
            draft.route.respond = Some(Reply::with_status(StatusCode::NOT_FOUND));
            return Ok(());
        }
    };
    let mut folder =
        Folder { reroute_index: true, default_type: Some(default_type(draft).into()), ..Folder::new(root) };
    if draft.scope.get("index").is_some() {
        folder.index = draft.scope.all("index").map(index_names).collect::<Result<Vec<_>, _>>()?.concat();
    }
    if let Some(directive) = tries {
        try_files(draft, directive, &stem, &mut folder)?;
    }
    draft.route.files = Some(folder.into());
    Ok(())
}

/// An alias is plain text to nginx. Its last whole folder becomes the root, and the rest starts the file's path.
fn alias(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(std::path::PathBuf, Template), ConfigError> {
    if draft.route.path_text().is_none() || !draft.block.iter().any(|own| std::ptr::eq(own, directive)) {
        return Err(
            directive.error("it is supported only in the location that serves the files, and not in a named one")
        );
    }
    let text = directive.word(0);
    let fixed = text.split('$').next().unwrap_or_default();
    let (root, rest) = text.split_at(fixed.rfind('/').map_or(0, |at| at + 1));
    if root.is_empty() && text.contains('$') {
        return Err(directive.error("expected a fixed folder before the first variable"));
    }
    let stem = draft.template(directive, &format!("/{rest}"))?;
    match stem.as_literal() {
        _ if draft.route.regex.is_some() => draft.route.target = Some(stem.clone()),
        Some(stem) => draft.route.replace_prefix = Some(directive.parse(&stem.replace('%', "%25"))?),
        None => return Err(directive.error("a variable in it is supported only in a regex location")),
    }
    Ok((draft.reader.base.join(root), stem))
}

fn index_names(directive: &Directive) -> Result<Vec<String>, ConfigError> {
    match directive.args.iter().find(|name| name.contains(['$', '/'])) {
        Some(name) => Err(directive.error(format!("expected the names of files, found {name:?}"))),
        None => Ok(directive.args.clone()),
    }
}

fn try_files(
    draft: &mut Draft<'_, '_>,
    directive: &Directive,
    stem: &Template,
    folder: &mut Folder,
) -> Result<(), ConfigError> {
    let Some((last, candidates)) = directive.args.split_last() else { return Ok(()) };
    for candidate in candidates {
        let path = draft.template(directive, candidate)?;
        // `$uri` has the alias in it already. nginx puts any other name after the alias.
        let has_stem =
            path.pieces().first() == Some(&Piece::Variable(Variable::Path)) || stem.as_literal() == Some("/");
        let start = if has_stem && !candidate.starts_with(char::is_alphanumeric) { &[] } else { stem.pieces() };
        draft.reader.budget.charge(size_of_val(start) + stem.sample("").len(), &directive.place)?;
        folder.candidates.push(start.iter().chain(path.pieces()).cloned().collect());
    }
    let to_route = |name| Some(Destination { route: Some(name), uri: None });
    folder.otherwise = match last.strip_prefix('=') {
        Some("404") => None,
        Some(code) => {
            to_route(draft.answering_route(directive, Reply::with_status(value::status(directive, code)?.0))?)
        }
        None if last.starts_with('@') => to_route(draft.label(directive, last)?),
        None => Some(Destination { route: None, uri: Some(draft.template(directive, last)?) }),
    };
    Ok(())
}

fn default_type<'a>(draft: &Draft<'a, '_>) -> &'a str {
    draft.scope.get("default_type").map_or(draft.reader.default_type, |directive| directive.word(0))
}

/// The type of a `return`'s text. nginx goes by the path's extension first.
pub fn type_of_text<'a>(draft: &Draft<'a, '_>) -> &'a str {
    match draft.route.path_text().and_then(|path| path.rsplit_once('.')) {
        Some((_, "txt")) => "text/plain",
        Some((_, "html" | "htm")) => "text/html",
        Some((_, "xml")) => "text/xml",
        Some((_, "json")) => "application/json",
        Some((_, "js")) => "application/javascript",
        Some((_, "css")) => "text/css",
        _ => default_type(draft),
    }
}
