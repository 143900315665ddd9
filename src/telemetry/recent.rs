//! The latest requests that failed or were slow, for the status page.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::sync::lock;

/// A note takes about half a kilobyte, and never over two.
const KEPT: usize = 2000;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub time_ms: i64,
    pub request_id: String,
    pub route: String,
    pub method: String,
    /// Redacted, and cut to a length that fits a page.
    pub target: String,
    pub status: u16,
    /// A failure's code, `upstream_error` for the upstream's own 5xx, `error_status` for any other from 400 on, or `slow`.
    pub cause: &'static str,
    /// Whose doing it was.
    pub failed: &'static str,
    pub message: String,
    pub upstream: Option<String>,
    pub address: Option<String>,
    pub response_ms: f64,
}

impl Note {
    fn has_all(&self, words: &[String]) -> bool {
        let Self { request_id, route, method, target, status, cause, message, .. } = self;
        let [upstream, address] = [&self.upstream, &self.address].map(|it| it.as_deref().unwrap_or_default());
        let text = format!("{request_id} {method} {target} {status} {message} {upstream} {address}").to_lowercase();
        let has = |word: &String| match word.split_once(':') {
            Some(("route", name)) => route.eq_ignore_ascii_case(name),
            Some(("cause", code)) => *cause == code,
            _ => text.contains(word) || cause.contains(word) || route.to_lowercase().contains(word),
        };
        words.iter().all(has)
    }
}

/// The notes of one route and cause, the oldest first, each with its place among all notes.
#[derive(Debug, Default)]
struct Kind {
    notes: VecDeque<(u64, Arc<Note>)>,
    /// Also counts those that have been dropped.
    count: u64,
}

#[derive(Debug, Default)]
struct Kinds {
    /// Nothing in a key comes from a request, so no client can make up kinds.
    by_key: HashMap<(String, &'static str), Kind>,
    added: u64,
}

#[derive(Debug, Default)]
pub struct RecentRequests(Mutex<Kinds>);

impl RecentRequests {
    /// When the list is full, the kind with the most notes gives one up. So a flood pushes out only its own.
    pub fn add(&self, note: Note) {
        let (key, note) = ((note.route.clone(), note.cause), Arc::new(note));
        let kinds = &mut *lock(&self.0);
        kinds.added += 1;
        let kind = kinds.by_key.entry(key).or_default();
        kind.count += 1;
        kind.notes.push_back((kinds.added, note));
        if kinds.added <= KEPT as u64 {
            return;
        }
        let rank = |kind: &&mut Kind| (kind.notes.len(), kind.notes.front().map(|(at, _)| std::cmp::Reverse(*at)));
        let Some(largest) = kinds.by_key.values_mut().max_by_key(rank) else { return };
        largest.notes.pop_front();
        if largest.notes.is_empty() {
            kinds.by_key.retain(|_, kind| !kind.notes.is_empty());
        } else if largest.notes.capacity() > 4 * largest.notes.len() {
            largest.notes.shrink_to_fit();
        }
    }

    /// The latest note of each kind, with the number of its kind. The newest comes first.
    pub fn latest_of_each_kind(&self) -> Vec<(Arc<Note>, u64)> {
        let kinds = lock(&self.0);
        let latest = kinds.by_key.values().filter_map(|kind| Some((kind.notes.back()?.clone(), kind.count)));
        let mut latest: Vec<_> = latest.collect();
        drop(kinds);
        latest.sort_unstable_by_key(|((at, _), _)| std::cmp::Reverse(*at));
        latest.into_iter().map(|((_, note), count)| (note, count)).collect()
    }

    /// The notes that hold every word of `query`, in any case. The newest comes first.
    pub fn search(&self, query: &str) -> Vec<Arc<Note>> {
        let kinds = lock(&self.0);
        let mut notes: Vec<_> = kinds.by_key.values().flat_map(|kind| kind.notes.iter().cloned()).collect();
        // Workers must not wait for a search.
        drop(kinds);
        let words: Vec<String> = query.split_whitespace().take(16).map(search_word).collect();
        notes.retain(|(_, note)| note.has_all(&words));
        notes.sort_unstable_by_key(|(at, _)| std::cmp::Reverse(*at));
        notes.into_iter().map(|(_, note)| note).collect()
    }
}

/// People paste an id with the quotes of a log line, and a URL with the origin that no note has.
fn search_word(typed: &str) -> String {
    let word = typed.trim_matches(['"', '\'', ',']);
    let target = word.split_once("://").and_then(|(_, rest)| rest.get(rest.find('/')?..));
    target.unwrap_or(word).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(route: &str, id: usize) -> Note {
        Note { route: route.into(), request_id: format!("<{route}-{id}>"), ..Note::default() }
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_kind() {
        let recent = RecentRequests::default();
        (0..100).for_each(|id| recent.add(note("rare", id)));
        (0..3 * KEPT).for_each(|id| recent.add(note("flood", id)));
        recent.add(note("late", 0));
        let found = ["", "route:rare", "<late-0>", "<flood-0>"].map(|query| recent.search(query).len());
        assert_eq!(found, [KEPT, 100, 1, 0]);
        let counts: Vec<u64> = recent.latest_of_each_kind().iter().map(|(_, count)| *count).collect();
        assert_eq!(counts, [1, 3 * KEPT as u64, 100]);
    }

    #[test]
    fn pasted_text_is_found() {
        let recent = RecentRequests::default();
        recent.add(Note { target: "/a?b".into(), ..note("x", 1) });
        let found = [r#""<x-1>","#, "https://front.test/a?b", "https://front.test/c"].map(|it| recent.search(it).len());
        assert_eq!(found, [1, 1, 0]);
    }

    #[test]
    fn kinds_are_bounded_too() {
        let recent = RecentRequests::default();
        (0..KEPT + 10).for_each(|route| recent.add(note(&route.to_string(), 0)));
        assert_eq!(recent.latest_of_each_kind().len(), KEPT);
        assert_eq!(["<9-0>", "<10-0>"].map(|query| recent.search(query).len()), [0, 1]);
    }
}
