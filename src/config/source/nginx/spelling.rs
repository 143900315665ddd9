//! nginx's variables in the words of a native file, for those who write the one and mean the other.

use super::variables::{HTTPS, REFERENCE, built_in, referenced};
use crate::config::model::Template;

/// Each `$name` in a text: as it is written, and the name alone.
pub fn references(text: &str) -> impl Iterator<Item = (&str, &str)> {
    REFERENCE.captures_iter(text).map(|reference| (reference.get_match().as_str(), referenced(&reference)))
}

pub fn native_spelling(name: &str) -> Option<String> {
    match name {
        "server_name" => Some("{server.name}".into()),
        HTTPS => Some("{scheme}".into()),
        _ => built_in(name).map(|pieces| Template::from_iter(pieces).to_string()),
    }
}
