//! A reply.

use http::StatusCode;

use super::fields::Fields;
use super::name::Name;

#[derive(Default)]
pub struct Reply<B> {
    pub status: StatusCode,
    /// Only if it is not the usual one for the status.
    pub reason: Option<Box<str>>,
    pub fields: Fields,
    pub body: B,
}

impl<B> Reply<B> {
    pub fn new(status: StatusCode, body: B) -> Self {
        Self { status, reason: None, fields: Fields::default(), body }
    }

    /// `value` must hold no line end.
    pub fn with(mut self, name: Name<'_>, value: impl AsRef<[u8]>) -> Self {
        self.fields.append(name, value);
        self
    }

    #[inline]
    pub fn map<C>(self, change: impl FnOnce(B) -> C) -> Reply<C> {
        Reply { status: self.status, reason: self.reason, fields: self.fields, body: change(self.body) }
    }

    /// Whether its status rules a body out.
    #[inline]
    pub fn is_bodiless(&self) -> bool {
        matches!(self.status.as_u16(), 100..200 | 204 | 304)
    }
}
