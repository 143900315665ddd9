//! Values that are written as text and checked as they are read, so that an error carries their line.

use std::fmt;
use std::str::FromStr;

use http::{HeaderName, Method, StatusCode, header};

use super::forms::text_value;
use super::template::Variable;

/// An absolute URL path.
#[derive(Clone, Debug, PartialEq)]
pub struct UrlPath(String);
text_value!(UrlPath, "a path that starts with a slash", "string");

impl UrlPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UrlPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('/') || text.contains(['?', '#']) || text.contains(char::is_control) {
            return Err(format!("expected a path that starts with a slash and has no query, found {text:?}"));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for UrlPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A regular expression. It matches bytes, as nginx's do.
#[derive(Clone, Debug)]
pub struct Pattern(pub regex::bytes::Regex);
text_value!(Pattern, "a regular expression; start it with (?i) to ignore case", "string");

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The syntax tree of a pattern's text, read as `from_str` reads it. `None` if the text does not parse.
    pub fn syntax(text: &str) -> Option<regex_syntax::hir::Hir> {
        regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(text).ok()
    }

    /// Whether a variable names one of its groups.
    pub fn has_group(&self, variable: &Variable) -> bool {
        match variable {
            Variable::Group(number) => *number < self.0.captures_len(),
            Variable::Named(name) => self.0.capture_names().any(|known| known == Some(name)),
            _ => false,
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let built = regex::bytes::RegexBuilder::new(text).unicode(false).size_limit(1 << 20).build();
        built.map(Self).map_err(|error| {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("bad regex {text:?}: {cause}")
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

/// The name of a header or a cookie.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldName {
    written: String,
    pub header: HeaderName,
}
text_value!(FieldName, "the name of a header or cookie", "string");

impl FieldName {
    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// Whether the header frames a message or manages its connection. The router sets these itself.
    pub fn is_framing(&self) -> bool {
        matches!(self.header, header::CONTENT_LENGTH | header::TRANSFER_ENCODING | header::CONNECTION | header::UPGRADE)
    }
}

impl From<HeaderName> for FieldName {
    fn from(header: HeaderName) -> Self {
        Self { written: header.as_str().into(), header }
    }
}

impl FromStr for FieldName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let header = text.parse().map_err(|_| format!("{text:?} cannot be the name of a header or cookie"))?;
        Ok(Self { written: text.into(), header })
    }
}

impl fmt::Display for FieldName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

/// An HTTP method.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MethodName(pub Method);
text_value!(MethodName, "an HTTP method, such as OPTIONS", "string");

impl FromStr for MethodName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_ascii_uppercase().parse().map(Self).map_err(|_| format!("expected an HTTP method, found {text:?}"))
    }
}

impl fmt::Display for MethodName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A final HTTP status.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "u16", into = "u16")]
pub struct Status(#[schemars(with = "u16")] pub StatusCode);

impl TryFrom<u16> for Status {
    type Error = String;

    fn try_from(code: u16) -> Result<Self, String> {
        let status = StatusCode::from_u16(code).ok().filter(|_| (200..600).contains(&code));
        status.map(Self).ok_or_else(|| format!("expected a status from 200 to 599, found {code}"))
    }
}

impl From<Status> for u16 {
    fn from(status: Status) -> Self {
        status.0.as_u16()
    }
}
