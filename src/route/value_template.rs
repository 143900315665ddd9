//! The value of a header, as it is compiled. `scope` fills it in for a request.

use http::HeaderValue;

use crate::config::Template;

/// A header's value. One without variables is built once, at load.
pub enum ValueTemplate {
    Constant(Option<HeaderValue>),
    Variable(Template),
}

impl ValueTemplate {
    pub fn new(template: &Template) -> Self {
        match template.as_literal() {
            Some(text) => Self::Constant(header_value(text.into())),
            None => Self::Variable(template.clone()),
        }
    }
}

/// `None` if the bytes are empty, or cannot stand in a header.
pub fn header_value(bytes: Vec<u8>) -> Option<HeaderValue> {
    HeaderValue::try_from(bytes).ok().filter(|value| !value.is_empty())
}
