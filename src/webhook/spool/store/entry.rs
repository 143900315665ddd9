//! A stored webhook, and the sums over many.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};
use rusqlite::Row;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

use crate::message::{Fields, Identity, Name, write_field};
use crate::telemetry::Fate;
use crate::webhook::answer::ANSWERED;
use crate::webhook::record::WebhookRecord;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum EntryState {
    /// Its body is still coming in, and its sender has no answer yet
    #[value(skip)]
    Receiving,
    /// Waiting for its source
    Pending,
    /// On its way to the source now
    Sending,
    /// It was sent, but no answer came, so the source may or may not have it
    Uncertain,
    /// The source refused it while it took others, or it grew too old
    Failed,
}

impl EntryState {
    const ALL: [Self; 5] = [Self::Receiving, Self::Pending, Self::Sending, Self::Uncertain, Self::Failed];

    pub fn name(self) -> &'static str {
        ["receiving", "pending", "sending", "uncertain", "failed"][self as usize]
    }
}

impl ToSql for EntryState {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        self.name().to_sql(parameter)
    }
}

impl FromSql for EntryState {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        Self::ALL.into_iter().find(|state| state.name() == name).ok_or(FromSqlError::InvalidType)
    }
}

/// What is known of a webhook besides its header fields and body.
#[derive(Clone)]
pub struct Envelope {
    /// The upstream's host and port.
    pub source: String,
    /// Microseconds since 1970. No two webhooks have the same.
    pub arrived_us: i64,
    pub route: String,
    /// The upstream's host, if the path named it.
    pub host: Option<String>,
    pub method: String,
    pub target: String,
    pub request_id: String,
    /// The sender's own id for it.
    pub delivery: Option<String>,
    pub event: Option<String>,
}

impl Envelope {
    /// The record of a webhook that has just been stored under this number.
    pub fn record(&self, id: i64, identity: &Identity) -> WebhookRecord {
        WebhookRecord {
            fate: Fate::Waiting,
            time_ms: self.arrived_us / 1000,
            request_id: self.request_id.clone(),
            route: self.route.clone(),
            source: self.source.clone(),
            identity: identity.with_names(self.delivery.as_deref(), self.event.as_deref()),
            spool_id: Some(id),
            status: StatusCode::ACCEPTED.as_u16(),
            cause: None,
            message: format!("it is in the spool as number {id}"),
        }
    }
}

pub struct Entry {
    pub id: i64,
    pub state: EntryState,
    pub envelope: Envelope,
    /// When it arrived or, after `spool retry`, when that was run.
    pub queued_us: i64,
    pub body_bytes: u64,
    pub error: Option<String>,
}

impl Entry {
    pub fn fate(&self) -> Fate {
        match self.state {
            EntryState::Receiving | EntryState::Pending | EntryState::Sending => Fate::Waiting,
            EntryState::Uncertain => Fate::Uncertain,
            EntryState::Failed if self.error.as_ref().is_some_and(|error| error.starts_with(ANSWERED)) => Fate::Refused,
            EntryState::Failed => Fate::Lost,
        }
    }

    /// `fields` are its header fields, unless those are damaged.
    pub fn record(&self, fields: Option<&Fields>) -> WebhookRecord {
        let stored = self.envelope.record(self.id, &fields.map(Identity::of).unwrap_or_default());
        let message = self.error.iter().chain([&stored.message]).map(String::as_str).collect::<Vec<_>>().join("; ");
        WebhookRecord { fate: self.fate(), message, ..stored }
    }

    pub(super) fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let envelope = Envelope {
            source: row.get("source")?,
            arrived_us: row.get("arrived_us")?,
            route: row.get("route")?,
            host: row.get("host")?,
            method: row.get("method")?,
            target: row.get("target")?,
            request_id: row.get("request_id")?,
            delivery: row.get("delivery")?,
            event: row.get("event")?,
        };
        Ok(Self {
            id: row.get("id")?,
            state: row.get("state")?,
            envelope,
            queued_us: row.get("queued_us")?,
            body_bytes: row.get::<_, i64>("body_bytes")?.cast_unsigned(),
            error: row.get("error")?,
        })
    }
}

/// The stored webhooks of one source, or of all.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub(super) counts: [u64; EntryState::ALL.len()],
    pub bytes: u64,
    /// When the first pending one arrived.
    pub oldest_us: Option<i64>,
}

impl Tally {
    pub fn count(&self, state: EntryState) -> u64 {
        self.counts[state as usize]
    }

    /// How many have yet to be delivered.
    pub fn backlog(&self) -> u64 {
        self.count(EntryState::Pending) + self.count(EntryState::Sending)
    }
}

impl<'a> std::iter::Sum<&'a Tally> for Tally {
    fn sum<I: Iterator<Item = &'a Tally>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            counts: std::array::from_fn(|state| sum.counts[state] + tally.counts[state]),
            bytes: sum.bytes + tally.bytes,
            oldest_us: sum.oldest_us.into_iter().chain(tally.oldest_us).min(),
        })
    }
}

pub fn encode_fields<'a>(fields: impl Iterator<Item = (Name<'a>, &'a [u8])>) -> Bytes {
    let mut lines = Vec::new();
    fields.for_each(|(name, value)| write_field(&mut lines, name, value));
    lines.into()
}

pub(super) fn decode_fields(lines: &[u8]) -> Option<Fields> {
    let mut fields = Fields::default();
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        let (name, rest) = line.split_at(memchr::memchr(b':', line)?);
        let value = rest.strip_prefix(b": ")?.strip_suffix(b"\r\n")?;
        HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())?;
        fields.append(Name::new(str::from_utf8(name).ok()?), value);
    }
    Some(fields)
}
