//! Names for the routes that a source makes up.

use std::collections::HashSet;

use crate::config::model::Route;

/// `name`, with a number after it if a route has it already.
pub fn free_name(routes: &[Route], name: &str) -> String {
    let taken: HashSet<&str> =
        routes.iter().map(|route| route.name.as_str()).filter(|it| it.starts_with(name)).collect();
    let candidates = std::iter::once(name.into()).chain((2..).map(|number| format!("{name}-{number}")));
    candidates.into_iter().find(|candidate: &String| !taken.contains(candidate.as_str())).unwrap_or_default()
}
