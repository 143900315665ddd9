//! The error page that comes with nginx. Its image has the file, and the router's has not.

use std::path::Path;

use http::StatusCode;

use super::draft::Draft;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Condition, Reply, Step, Template, Variable};

const PATH: &str = "/50x.html";
const PAGE: &str =
    "<!DOCTYPE html>\n<title>Unavailable</title>\n<p>This page cannot be served now. Please try again later.\n";

pub fn leads_there(directive: &Directive) -> bool {
    directive.name == "error_page" && directive.args.last().is_some_and(|target| target == PATH)
}

/// The name of a route that gives a page for its path, and 404 for any other. `None` if this location would not have
/// found nginx's file.
pub fn stand_in(draft: &mut Draft<'_, '_>) -> Result<Option<String>, ConfigError> {
    let is_stock = |root: &Directive| {
        root.name == "root"
            && ["/usr/share/nginx/html", "html"].iter().any(|it| Path::new(root.word(0)) == Path::new(it))
    };
    let route = &draft.route;
    let takes_path = route.exact.as_ref().is_some_and(|path| path.as_str() == PATH)
        || route.raw_prefix.as_ref().is_some_and(|path| PATH.starts_with(path.as_str()))
        || route.regex.as_ref().is_some_and(|regex| regex.0.is_match(PATH.as_bytes()));
    let wanted = draft.server.stock_page.filter(|_| takes_path && draft.scope.get("root").is_none_or(is_stock));
    let Some(directive) = wanted else { return Ok(None) };
    let equals = Some(Template::literal(PATH));
    let condition = Some(Condition { value: Variable::Path.into(), equals, matches: None, not: false });
    let (body, content_type) = (Some(Template::literal(PAGE)), Some(Template::literal("text/html")));
    let step = Step { condition, respond: Some(Reply { body, content_type, ..Reply::default() }), ..Step::default() };
    draft.scripted_route(directive, vec![step], Reply::with_status(StatusCode::NOT_FOUND)).map(Some)
}
