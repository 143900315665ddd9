//! What the `spool` commands ask of the store. A router may be using it meanwhile.

use rusqlite::params;

use super::entry::{Entry, EntryState};
use super::{Durability, Store};
use crate::webhook::spool::error::Error;
use crate::webhook::spool::now_us;

/// So many webhooks are changed in one transaction, so that a running router never waits long for its turn.
const BATCH: usize = 200;

#[derive(Default)]
pub struct Filter {
    pub state: Option<EntryState>,
    pub source: Option<String>,
    pub delivery: Option<String>,
}

pub enum Selection {
    Ids(Vec<i64>),
    Matching(Filter),
}

/// A source may be given without its port.
const MATCHING: &str = "FROM webhooks WHERE state != 'receiving' AND (?1 IS NULL OR state = ?1)
                        AND (?2 IS NULL OR source = ?2 OR instr(source, ?2 || ':') = 1) AND (?3 IS NULL OR delivery = ?3)";

impl Store {
    /// The first `limit` to have arrived.
    pub fn list(&self, filter: &Filter, limit: Option<u32>) -> Result<Vec<Entry>, Error> {
        let values = params![filter.state, filter.source, filter.delivery, limit.map_or(-1, i64::from)];
        // Without a delivery id, the inner query needs only the index, which is far smaller than the table.
        let sql = format!("SELECT * FROM webhooks WHERE id IN (SELECT id {MATCHING} ORDER BY arrived_us LIMIT ?4)");
        let mut entries = self.rows(&sql, values, Entry::from_row)?;
        entries.sort_by_key(|entry| entry.envelope.arrived_us);
        Ok(entries)
    }

    pub fn entry(&self, id: i64) -> Result<Option<Entry>, Error> {
        Ok(self.rows("SELECT * FROM webhooks WHERE id = ? AND state != 'receiving'", [id], Entry::from_row)?.pop())
    }

    /// Queues webhooks again, in their old places, and gives their number.
    pub fn retry(&self, selection: &Selection) -> Result<usize, Error> {
        let now = now_us();
        let sql = "UPDATE webhooks SET state = 'pending', queued_us = ?, error = NULL
                   WHERE id = ? AND state IN ('uncertain', 'failed')";
        self.change_each(selection, |id| self.execute(sql, [now, id]))
    }

    /// Deletes webhooks, and gives their number.
    pub fn discard(&self, selection: &Selection) -> Result<usize, Error> {
        let sql = "DELETE FROM webhooks WHERE id = ? AND state IN ('pending', 'uncertain', 'failed')";
        self.change_each(selection, |id| self.execute(sql, [id]))
    }

    fn change_each(&self, selection: &Selection, change: impl Fn(i64) -> Result<usize, Error>) -> Result<usize, Error> {
        let ids = match selection {
            Selection::Ids(ids) => ids.clone(),
            Selection::Matching(filter) => {
                let sql = format!("SELECT id {MATCHING} ORDER BY arrived_us");
                self.rows(&sql, params![filter.state, filter.source, filter.delivery], |row| row.get(0))?
            }
        };
        let change_batch = |ids: &[i64]| {
            let started = std::time::Instant::now();
            let changed: Result<usize, Error> =
                self.transaction(Durability::Synced, || ids.iter().map(|id| change(*id)).sum());
            // SQLite has no queue for writers, so the router gets its turn only while this one pauses.
            std::thread::sleep(started.elapsed());
            changed
        };
        ids.chunks(BATCH).map(change_batch).sum()
    }
}
