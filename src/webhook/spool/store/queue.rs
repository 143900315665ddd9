//! What a running router asks of the store.

use bytes::Bytes;
use rusqlite::{OptionalExtension, Params, params};

use super::Store;
use super::entry::{Entry, EntryState, Envelope, Tally, decode_fields};
use crate::message::Fields;
use crate::webhook::record::WebhookRecord;
use crate::webhook::spool::error::Error;

/// What a webhook's row and index entries take, roughly. With it, empty webhooks count towards the size limit too.
const OVERHEAD: usize = 512;

/// Whether a piece of a body is the last.
#[derive(Clone, Copy, PartialEq)]
pub enum Completeness {
    MoreToCome,
    Complete,
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

impl Store {
    /// Forgets all but the `kept` newest names.
    pub fn remember_source(&self, name: &str, kept: u32) -> Result<(), Error> {
        self.execute("INSERT OR IGNORE INTO sources VALUES (?)", [name])?;
        self.execute("DELETE FROM sources WHERE rowid <= (SELECT max(rowid) FROM sources) - ?", [kept]).map(drop)
    }

    pub fn sources(&self) -> Result<Vec<String>, Error> {
        self.rows("SELECT name FROM sources UNION SELECT source FROM tallies", [], |row| row.get(0))
    }

    /// Starts a webhook without a body, and gives its id.
    pub fn begin(&self, envelope: &Envelope, fields: &[u8]) -> Result<i64, Error> {
        let Envelope { source, arrived_us, route, host, method, target, request_id, delivery, event } = envelope;
        let bytes = (OVERHEAD + target.len() + fields.len()) as i64;
        self.execute(
            "INSERT INTO webhooks (state, source, arrived_us, queued_us, route, host, method, target, request_id,
                                   delivery, event, body_bytes, bytes)
             VALUES ('receiving', ?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 0, ?10)",
            params![source, arrived_us, route, host, method, target, request_id, delivery, event, bytes],
        )?;
        let id = self.connection.last_insert_rowid();
        self.put_piece(id, 0, fields)?;
        Ok(id)
    }

    /// Adds to a body that has `offset` bytes so far. It gives `false` if what came before is no longer all there.
    pub fn append(&self, id: i64, offset: u64, data: &[u8], completeness: Completeness) -> Result<bool, Error> {
        let state = if completeness == Completeness::Complete { EntryState::Pending } else { EntryState::Receiving };
        let changed = self.execute(
            "UPDATE webhooks SET state = ?1, body_bytes = body_bytes + ?2, bytes = bytes + ?2
             WHERE id = ?3 AND state = 'receiving' AND body_bytes = ?4",
            params![state, data.len() as i64, id, offset.cast_signed()],
        )?;
        if changed == 1 && !data.is_empty() {
            self.put_piece(id, offset + 1, data)?;
        }
        Ok(changed == 1)
    }

    fn put_piece(&self, id: i64, position: u64, data: &[u8]) -> Result<(), Error> {
        let values = params![id, position.cast_signed(), crc32(data), data];
        self.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// Gives `None` if the checksum is wrong. SQLite checks its own structure, but not what a row holds.
    fn piece(&self, id: i64, position: u64) -> Result<Option<Bytes>, Error> {
        let mut query =
            self.connection.prepare_cached("SELECT crc32, data FROM pieces WHERE webhook = ? AND position = ?")?;
        let found: Option<(u32, Vec<u8>)> =
            query.query_row([id, position.cast_signed()], |row| row.try_into()).optional()?;
        Ok(found.filter(|(sum, data)| *sum == crc32(data)).map(|(_, data)| data.into()))
    }

    /// `None` if they are damaged or gone.
    pub fn fields(&self, id: i64) -> Result<Option<Fields>, Error> {
        Ok(self.piece(id, 0)?.and_then(|lines| decode_fields(&lines)))
    }

    /// The piece of a body that follows its first `offset` bytes. `None` if it is damaged or gone.
    pub fn body_piece(&self, id: i64, offset: u64) -> Result<Option<Bytes>, Error> {
        self.piece(id, offset + 1)
    }

    /// The source's first pending webhook among those that arrived after `after_us`.
    pub fn first_pending(&self, source: &str, after_us: i64) -> Result<Option<Entry>, Error> {
        let sql = "SELECT * FROM webhooks WHERE state = 'pending' AND source = ? AND arrived_us > ?
                   ORDER BY arrived_us LIMIT 1";
        Ok(self.rows(sql, params![source, after_us], Entry::from_row)?.pop())
    }

    /// Gives `false`, and marks nothing, unless it is still the next. An operator may have dropped it, or retried
    /// another.
    pub fn mark_sending(&self, id: i64, source: &str, after_us: i64) -> Result<bool, Error> {
        let is_next = self.first_pending(source, after_us)?.is_some_and(|first| first.id == id);
        Ok(is_next && self.execute("UPDATE webhooks SET state = 'sending' WHERE id = ?", [id])? == 1)
    }

    pub fn set_state(&self, id: i64, state: EntryState, error: &str) -> Result<(), Error> {
        self.execute("UPDATE webhooks SET state = ?, error = ? WHERE id = ?", params![state, error, id]).map(drop)
    }

    pub fn remove(&self, id: i64) -> Result<(), Error> {
        self.execute("DELETE FROM webhooks WHERE id = ?", [id]).map(drop)
    }

    pub fn in_state(&self, state: EntryState) -> Result<Vec<Entry>, Error> {
        self.rows("SELECT * FROM webhooks WHERE state = ?", [state], Entry::from_row)
    }

    /// At most `limit` webhooks whose numbers follow `id`.
    pub fn records_after(&self, id: i64, limit: u32) -> Result<Vec<WebhookRecord>, Error> {
        let sql = "SELECT * FROM webhooks WHERE id > ? AND state != 'receiving' ORDER BY id LIMIT ?";
        self.records(sql, params![id, limit])
    }

    /// The newest with this delivery id or request id. It reads the whole table, which holds no heads or bodies.
    pub fn find(&self, id: &str, limit: u32) -> Result<Vec<WebhookRecord>, Error> {
        let sql = "SELECT * FROM webhooks WHERE ?1 COLLATE NOCASE IN (delivery, request_id) AND state != 'receiving'
                   ORDER BY id DESC LIMIT ?2";
        self.records(sql, params![id, limit])
    }

    fn records(&self, sql: &str, params: impl Params) -> Result<Vec<WebhookRecord>, Error> {
        self.rows(sql, params, Entry::from_row)?.iter().map(|entry| self.record(entry)).collect()
    }

    pub fn record(&self, entry: &Entry) -> Result<WebhookRecord, Error> {
        Ok(entry.record(self.fields(entry.id)?.as_ref()))
    }

    pub fn tally(&self, source: &str) -> Result<Tally, Error> {
        let oldest = "SELECT min(arrived_us) FROM webhooks WHERE state = 'pending' AND source = ?";
        Ok(Tally {
            oldest_us: self.rows(oldest, [source], |row| row.get(0))?.pop().flatten(),
            ..self.sum("SELECT state, count, bytes FROM tallies WHERE source = ?", [source])?
        })
    }

    pub fn total(&self) -> Result<Tally, Error> {
        self.sum("SELECT state, count, bytes FROM tallies", [])
    }

    fn sum(&self, sql: &str, params: impl Params) -> Result<Tally, Error> {
        let mut tally = Tally::default();
        for (state, count, bytes) in self.rows(sql, params, |row| <(EntryState, i64, i64)>::try_from(row))? {
            tally.counts[state as usize] = tally.count(state).saturating_add_signed(count);
            tally.bytes = tally.bytes.saturating_add_signed(bytes);
        }
        Ok(tally)
    }

    pub fn last_arrival_us(&self) -> Result<i64, Error> {
        let sql = "SELECT arrived_us FROM webhooks ORDER BY id DESC LIMIT 1";
        Ok(self.rows(sql, [], |row| row.get(0))?.pop().unwrap_or_default())
    }
}
