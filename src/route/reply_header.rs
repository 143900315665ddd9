//! The headers that a route adds to replies, as they are compiled, and the changes that they make to one reply.

use std::borrow::Cow;

use http::{HeaderName, header};
use indexmap::IndexMap;

use super::value_template::ValueTemplate;
use crate::config::{self, Charset, FieldName, Piece, Template, Variable};
use crate::message::{Fields, Name, Reply};

/// One configured header. `reply` renders it into an `AddedHeader` for each request.
pub struct ReplyHeader {
    pub(super) name: FieldName,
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
    Charset(Box<Charset>),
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
pub struct AddedHeader<'t> {
    pub(super) name: Name<'t>,
    pub(super) change: Change<'t>,
    pub(super) reach: Reach,
}

#[derive(Clone)]
pub enum Change<'t> {
    Append(Cow<'t, [u8]>),
    Replace(Option<Cow<'t, [u8]>>),
    AddCharset(&'t Charset),
}

impl ReplyHeader {
    /// For `responseHeaders`.
    pub fn added(specs: &[config::ResponseHeader]) -> Vec<Self> {
        let compile = |spec: &config::ResponseHeader| {
            let name = spec.name.clone();
            let value = match (spec.value.as_literal(), spec.value.pieces()) {
                _ if spec.replace => Value::Replacing(ValueTemplate::new(&spec.value)),
                (Some(""), _) => {
                    return Self { name, value: Value::Replacing(ValueTemplate::Constant(None)), reach: Reach::All };
                }
                (Some(list), _) if name.header == header::ACCESS_CONTROL_ALLOW_ORIGIN && list.contains(',') => {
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
            name: name.clone(),
            value: Value::Replacing(ValueTemplate::new(value)),
            reach: Reach::All,
        };
        specs.iter().map(compile).collect()
    }

    pub fn charset(spec: &Charset) -> Self {
        Self { name: header::CONTENT_TYPE.into(), value: Value::Charset(spec.clone().into()), reach: Reach::All }
    }

    /// Whether it also holds for the reply of a route that takes the request over.
    pub fn lasts(&self) -> bool {
        !matches!(self.value, Value::Charset(_))
    }
}

impl<'t> AddedHeader<'t> {
    /// A header that the reply gets, whatever its status.
    pub fn always(name: Name<'t>, value: &[u8]) -> Self {
        Self { name, change: Change::Append(value.to_vec().into()), reach: Reach::All }
    }

    /// Such a header for each field of this name.
    pub fn copies(fields: &Fields, name: Name<'t>) -> impl Iterator<Item = Self> {
        fields.get_all(name).map(move |value| Self::always(name, value))
    }

    pub fn add_to<B>(self, reply: &mut Reply<B>) {
        let is_success = matches!(reply.status.as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        match self.change {
            _ if self.reach == Reach::Successes && !is_success => {}
            Change::Append(value) => reply.fields.append(self.name, value),
            Change::Replace(Some(value)) => reply.fields.set(self.name, value),
            // nginx leaves these two alone.
            Change::AddCharset(_) if matches!(reply.status.as_u16(), 301 | 302) => {}
            Change::AddCharset(charset) => reply.fields.rewrite(self.name, |value| charset.added_to(value)),
            Change::Replace(None) => reply.fields.remove(self.name),
        }
    }
}
