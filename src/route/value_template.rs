//! The value of a header, as it is compiled. `scope` fills it in for a request.

use percent_encoding::percent_encode_byte;

use crate::config::Template;

/// A header's value. One without variables is built once, at load.
pub enum ValueTemplate {
    Constant(Option<Vec<u8>>),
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

/// `None` if the bytes are empty. A control character, as a decoded path may hold, is escaped, so that it ends no line.
pub fn header_value(bytes: Vec<u8>) -> Option<Vec<u8>> {
    let is_unsafe = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
    let escape =
        |byte| if is_unsafe(byte) { percent_encode_byte(*byte).as_bytes() } else { std::slice::from_ref(byte) };
    let bytes = if bytes.iter().any(is_unsafe) { bytes.iter().flat_map(escape).copied().collect() } else { bytes };
    Some(bytes).filter(|value| !value.is_empty())
}
