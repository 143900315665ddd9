//! `root`, `alias`, `index`, `try_files` and `gzip_static`.

use http::StatusCode;

use super::draft::Draft;
use super::simplify::breaks_with_new_path;
use super::spelling::references;
use super::syntax::{Directive, descendants, named};
use super::{media_types, stock_page, value};
use crate::config::error::ConfigError;
use crate::config::model::{Destination, Folder, Piece, Precompressed, Reply, Rewrite, Route, Template, Variable};

const ONLY_NAMED_GROUPS: &str = "a regex location that inherits it can use only named groups";

/// What a location without an upstream does. `alias_at` is the location that has its `alias`, if it has one.
pub fn apply(draft: &mut Draft<'_, '_>, alias_at: Option<&Route>) -> Result<(), ConfigError> {
    let tries = named(draft.block, "try_files").last();
    let stock_page = stock_page::stand_in(draft)?;
    let has_error_page =
        draft.route.on_error.iter().flat_map(|it| &it.statuses).any(|it| [404, 405].contains(&it.0.as_u16()));
    let (root, stem) = match draft.scope.get("root") {
        Some(directive) if directive.name == "alias" => alias(draft, directive, alias_at)?,
        Some(directive) => (draft.reader.path(directive)?, Template::default()),
        None if tries.is_some() || stock_page.is_some() || has_error_page => {
            (draft.reader.base.join("html"), Template::default())
        }
        // nginx's own default folder is not in the router's image.
        None => {
            draft.route.respond = Some(Reply::with_status(StatusCode::NOT_FOUND).into());
            return Ok(());
        }
    };
    let mut folder = Folder {
        reroute_index: true,
        default_type: Some(media_types::default_type(draft).into()),
        types: Some(media_types::in_scope(draft)?),
        precompressed: draft.scope.get("gzip_static").map_or(Ok(Precompressed::Never), precompressed)?,
        ..Folder::new(root)
    };
    if draft.scope.get("index").is_some() {
        folder.index = draft.scope.all("index").map(index_names).collect::<Result<Vec<_>, _>>()?.concat();
    }
    if let Some(directive) = tries {
        try_files(draft, directive, &stem, &mut folder)?;
    }
    folder.otherwise = folder.otherwise.or(stock_page.map(|name| Destination { route: Some(name), uri: None }));
    draft.route.files = Some(folder.into());
    Ok(())
}

fn precompressed(directive: &Directive) -> Result<Precompressed, ConfigError> {
    directive.value("on, off or always", |word| match word {
        "off" => Some(Precompressed::Never),
        "on" => Some(Precompressed::IfAccepted),
        "always" => Some(Precompressed::Always),
        _ => None,
    })
}

/// An alias is plain text to nginx. Its last whole folder becomes the root, and the rest starts the file's path.
fn alias(
    draft: &mut Draft<'_, '_>,
    directive: &Directive,
    owner: Option<&Route>,
) -> Result<(std::path::PathBuf, Template), ConfigError> {
    let Some((owner, replaced)) = owner.and_then(|owner| Some((owner, owner.path_text()?))) else {
        return Err(directive.error("it is supported only in a location, and not in a named one"));
    };
    if breaks_with_new_path(&draft.route.steps) {
        return Err(directive.error("it cannot be used after a `rewrite` with `break`, where nginx answers 500"));
    }
    let text = directive.word(0);
    let fixed = text.split('$').next().unwrap_or_default();
    let (root, rest) = text.split_at(fixed.rfind('/').map_or(0, |at| at + 1));
    if root.is_empty() && text.contains('$') {
        return Err(directive.error("expected a fixed folder before the first variable"));
    }
    let stem = draft.template(directive, &format!("/{rest}"))?;
    match (stem.as_literal().map(|stem| stem.replace('%', "%25")), &draft.route.regex) {
        (None, Some(own)) if own.0.captures_len() == 1 && owner.regex.as_ref() != Some(own) && has_number(text) => {
            return Err(directive.error(ONLY_NAMED_GROUPS));
        }
        _ if owner.regex.is_some() => draft.route.target = Some(stem.clone()),
        (Some(stem), None) => {
            let below = draft.route.path_text().and_then(|own| own.strip_prefix(replaced)).unwrap_or_default();
            draft.route.replace_prefix = Some(directive.parse(&format!("{stem}{below}"))?);
        }
        (Some(stem), Some(_)) => {
            let mut words =
                descendants(draft.block).into_iter().chain(draft.scope.directives()).flat_map(|it| &it.args);
            if words.any(|word| has_number(word)) {
                return Err(directive.error(ONLY_NAMED_GROUPS));
            }
            let regex = draft.reader.regex(directive, &format!("(?s)^{}(.*)", regex::escape(replaced)))?;
            let to = [Piece::Text(stem), Piece::Variable(Variable::Group(1))].into_iter().collect();
            draft.route.rewrite.push(Rewrite { regex, to });
        }
        (None, _) => return Err(directive.error("a variable in it is supported only in a regex location")),
    }
    Ok((draft.reader.base.join(root), stem))
}

/// Whether a word reads a numbered group, such as `$1`.
fn has_number(word: &str) -> bool {
    references(word).any(|(_, name)| name.parse::<u8>().is_ok())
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
        if candidate.ends_with('/') && !["$uri/", "${uri}/"].contains(&candidate.as_str()) {
            return Err(directive.error(format!("only `$uri/` can name a folder, found {candidate:?}")));
        }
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
