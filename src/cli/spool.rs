//! `spool`: looking at stored webhooks, and deciding on them. A router may be running on the same folder.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use bytesize::ByteSize;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::spool_args::{SelectionArgs, SpoolArgs, SpoolCommand};
use super::{CommandResult, print, print_json, table};
use crate::platform::private;
use crate::telemetry::{mask, redact};
use crate::webhook::spool;
use crate::webhook::spool::store::{Entry, EntryState, FILE_NAME, Filter, Selection, Store};

const SHOWN_STATES: [EntryState; 4] =
    [EntryState::Pending, EntryState::Sending, EntryState::Uncertain, EntryState::Failed];

pub fn run(SpoolArgs { spool, command }: SpoolArgs) -> CommandResult {
    let store = open(&spool.ok_or("name the spool's folder with --spool DIR, or ROUTER_SPOOL")?)?;
    match command {
        SpoolCommand::List { state, source, delivery, limit, json } => {
            let entries = store.list(&Filter { state, source, delivery }, Some(limit).filter(|limit| *limit > 0))?;
            if json { list_as_json(&store, &entries) } else { list(&store, &entries) }
        }
        SpoolCommand::Show { id, body: false } => show(&store, &find(&store, id)?),
        SpoolCommand::Show { id, body: true } => print_body(&store, &find(&store, id)?),
        SpoolCommand::Retry(chosen) => {
            let selection = chosen.select(&store, "retried", &[EntryState::Uncertain, EntryState::Failed])?;
            print(&format!("{} queued again\n", store.retry(&selection)?))
        }
        SpoolCommand::Drop(chosen) => {
            let selection =
                chosen.select(&store, "dropped", &[EntryState::Pending, EntryState::Uncertain, EntryState::Failed])?;
            print(&format!("{} dropped\n", store.discard(&selection)?))
        }
    }
}

fn open(folder: &Path) -> Result<Store, String> {
    match folder.join(FILE_NAME).try_exists() {
        // A router has made no store there because it could not, which is what its operator needs to hear.
        Ok(false) if private::is_closed_to_us(folder) => {
            Err(format!("{}: {}", folder.display(), spool::Error::denied()))
        }
        Ok(false) => Err(format!("there is no spool in {}", folder.display())),
        _ => Store::open(folder).map_err(|error| format!("{}: {error}", folder.display())),
    }
}

fn find(store: &Store, id: i64) -> Result<Entry, Box<dyn Error>> {
    Ok(store.entry(id)?.ok_or_else(|| format!("there is no webhook {id}; it may have been delivered"))?)
}

impl SelectionArgs {
    /// Refuses the whole command if it names a webhook that it cannot change.
    fn select(self, store: &Store, verb: &str, allowed: &[EntryState]) -> Result<Selection, Box<dyn Error>> {
        if let Some(state) = self.state {
            if !allowed.contains(&state) {
                return Err(format!("webhooks that are {} cannot be {verb}", state.name()).into());
            }
            return Ok(Selection::Matching(Filter { state: self.state, source: self.source, delivery: None }));
        }
        for id in &self.ids {
            let state = find(store, *id)?.state;
            if !allowed.contains(&state) {
                return Err(format!("webhook {id} is {}, and so cannot be {verb}", state.name()).into());
            }
        }
        Ok(Selection::Ids(self.ids))
    }
}

/// A sender's text, which must not be able to steer the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.to_string() }).collect()
}

fn masked_target(entry: &Entry) -> String {
    String::from_utf8_lossy(&redact(entry.envelope.target.as_bytes())).into_owned()
}

fn received(entry: &Entry) -> String {
    Timestamp::from_microsecond(entry.envelope.arrived_us).map(|time| format!("{time:.0}")).unwrap_or_default()
}

fn or_dash(text: &Option<String>) -> String {
    printable(text.as_deref().unwrap_or("-"))
}

fn list(store: &Store, entries: &[Entry]) -> CommandResult {
    let row = |entry: &Entry| {
        let Entry { id, state, envelope, body_bytes, error, .. } = entry;
        [
            id.to_string(),
            state.name().into(),
            entry.fate().name().into(),
            received(entry),
            printable(&envelope.source),
            or_dash(&envelope.delivery),
            or_dash(&envelope.event),
            ByteSize(*body_bytes).to_string(),
            or_dash(error),
        ]
    };
    if !entries.is_empty() {
        let titles =
            ["ID", "STATE", "FATE", "RECEIVED", "SOURCE", "DELIVERY", "EVENT", "SIZE", "ERROR"].map(String::from);
        print(&table(&std::iter::once(titles).chain(entries.iter().map(row)).collect::<Vec<_>>()))?;
    }
    let total = store.total()?;
    let counts = SHOWN_STATES.map(|state| format!("{} {}", total.count(state), state.name())).join(", ");
    print(&format!("{} listed. The spool holds {counts}, in {}.\n", entries.len(), ByteSize(total.bytes)))
}

fn list_as_json(store: &Store, entries: &[Entry]) -> CommandResult {
    let describe = |entry: &Entry| {
        let Entry { id, state, envelope, body_bytes, error, .. } = entry;
        let record = store.record(entry)?;
        Ok(json!({
            "id": id,
            "state": state.name(),
            "fate": record.fate,
            "source": envelope.source,
            "route": envelope.route,
            "method": envelope.method,
            "target": masked_target(entry),
            "delivery": envelope.delivery,
            "event": envelope.event,
            "hookId": record.identity.hook_id(),
            "repositoryId": record.identity.repository_id(),
            "bytes": body_bytes,
            "receivedMs": envelope.arrived_us / 1000,
            "error": error,
        }))
    };
    let total = store.total()?;
    let counts: Value = SHOWN_STATES.into_iter().map(|state| (state.name(), total.count(state))).collect();
    let webhooks: Result<Value, Box<dyn Error>> = entries.iter().map(describe).collect();
    print_json(&json!({"counts": counts, "webhooks": webhooks?}))
}

fn show(store: &Store, entry: &Entry) -> CommandResult {
    let Entry { id, state, envelope, body_bytes, error, .. } = entry;
    let facts = [
        ("state", state.name().into()),
        ("fate", entry.fate().name().into()),
        ("error", or_dash(error)),
        ("received", received(entry)),
        ("request id", printable(&envelope.request_id)),
        ("route", printable(&envelope.route)),
        ("source", printable(&envelope.source)),
        ("delivery", or_dash(&envelope.delivery)),
        ("event", or_dash(&envelope.event)),
        ("body", format!("{body_bytes} bytes; --body prints them")),
    ];
    let mut text = format!("Webhook {id}\n{}\n", table(&facts.map(|(name, value)| [name.into(), value])));
    text += &format!("{} {}\n", printable(&envelope.method), printable(&masked_target(entry)));
    for (name, value) in &store.fields(*id)?.ok_or("its head is damaged in the store")?.into_map() {
        let value = mask::header(name.as_str(), value.as_bytes());
        text += &format!("{name}: {}\n", printable(&String::from_utf8_lossy(&value)));
    }
    print(&text)
}

fn print_body(store: &Store, entry: &Entry) -> CommandResult {
    let mut offset = 0;
    while offset < entry.body_bytes {
        let piece =
            store.body_piece(entry.id, offset)?.ok_or("the rest of its body is damaged, or has been delivered")?;
        offset += piece.len() as u64;
        print(&piece)?;
    }
    Ok(ExitCode::SUCCESS)
}
