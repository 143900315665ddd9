//! The environment variables that the nginx image replaces before nginx starts.

use regex::Captures;

use super::variables::{REFERENCE, referenced};
use crate::config::model::Pattern;

/// Replaces `$VAR` and `${VAR}` as the nginx image does: only those that are set, and that pass its filter.
pub fn substitute(text: &str, environment: impl Fn(&str) -> Option<String>) -> String {
    let filter = environment("NGINX_ENVSUBST_FILTER").and_then(|filter| filter.parse::<Pattern>().ok());
    let replace = |reference: &Captures<'_>| {
        let name = Some(referenced(reference))
            .filter(|name| filter.as_ref().is_none_or(|filter| filter.0.is_match(name.as_bytes())));
        name.and_then(&environment).unwrap_or_else(|| reference[0].into())
    };
    REFERENCE.replace_all(text, replace).into_owned()
}
