//! The headers that a route adds to replies, as they are compiled, and the changes that they make to one reply.

use http::{HeaderMap, HeaderName, HeaderValue, Response, header};
use indexmap::IndexMap;

use super::value_template::ValueTemplate;
use crate::config::{self, FieldName, Piece, Template, Variable};

/// One configured header. `reply` renders it into an `AddedHeader` for each request.
pub struct ReplyHeader {
    pub(super) name: HeaderName,
    pub(super) value: Value,
    pub(super) reach: Reach,
}

pub enum Value {
    Added(ValueTemplate),
    /// If it comes out empty, the header is removed.
    Replacing(ValueTemplate),
    /// A browser accepts one origin only, so the reply depends on who asks.
    OneOfOrigins(Vec<String>),
    /// Cookies cannot be joined into one field, as other values are.
    AuthCookies,
}

/// Which replies get a header.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Successes and redirects, as with nginx's `add_header`.
    Successes,
    All,
}

/// A change to one request's reply.
#[derive(Clone)]
pub struct AddedHeader {
    pub(super) name: HeaderName,
    pub(super) change: Change,
    pub(super) reach: Reach,
}

#[derive(Clone)]
pub enum Change {
    Append(HeaderValue),
    Replace(Option<HeaderValue>),
}

impl ReplyHeader {
    /// For `responseHeaders`.
    pub fn added(specs: &[config::ResponseHeader]) -> Vec<Self> {
        let compile = |spec: &config::ResponseHeader| {
            let name = spec.name.header.clone();
            let value = match (spec.value.as_literal(), spec.value.pieces()) {
                (Some(""), _) => {
                    return Self { name, value: Value::Replacing(ValueTemplate::Constant(None)), reach: Reach::All };
                }
                (Some(list), _) if name == header::ACCESS_CONTROL_ALLOW_ORIGIN && list.contains(',') => {
                    let origins = list.split(',').map(|entry| entry.trim().trim_end_matches('/').to_owned());
                    Value::OneOfOrigins(origins.filter(|entry| !entry.is_empty()).collect())
                }
                (_, [Piece::Variable(Variable::AuthHeader(header::SET_COOKIE))]) => Value::AuthCookies,
                _ => Value::Added(ValueTemplate::new(&spec.value)),
            };
            Self { name, value, reach: if spec.always { Reach::All } else { Reach::Successes } }
        };
        // The router frames its replies itself.
        let is_framing = |name: &HeaderName| name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING;
        specs.iter().filter(|spec| !is_framing(&spec.name.header)).map(compile).collect()
    }

    /// For `setResponseHeaders`.
    pub fn replacing(specs: &IndexMap<FieldName, Template>) -> Vec<Self> {
        let compile = |(name, value): (&FieldName, &Template)| Self {
            name: name.header.clone(),
            value: Value::Replacing(ValueTemplate::new(value)),
            reach: Reach::All,
        };
        specs.iter().map(compile).collect()
    }
}

impl AddedHeader {
    /// A header that the reply gets, whichever route gives it.
    pub fn lasting(name: HeaderName, value: HeaderValue) -> Self {
        Self { name, change: Change::Append(value), reach: Reach::All }
    }

    /// A lasting header for each field of this name.
    pub fn copies(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = Self> {
        headers.get_all(&name).into_iter().map(move |value| Self::lasting(name.clone(), value.clone()))
    }

    pub fn add_to<B>(self, response: &mut Response<B>) {
        let is_success = matches!(response.status().as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        match self.change {
            _ if self.reach == Reach::Successes && !is_success => {}
            Change::Append(value) => drop(response.headers_mut().try_append(self.name, value)),
            Change::Replace(Some(value)) => drop(response.headers_mut().try_insert(self.name, value)),
            Change::Replace(None) => drop(response.headers_mut().remove(self.name)),
        }
    }
}
