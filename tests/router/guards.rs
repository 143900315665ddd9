//! No way past a guard: generated route tables and requests, held against a model of what the manual promises.

mod model;
mod services;
mod table;
mod visit;

use std::cell::Cell;
use std::fmt;

use proptest::prelude::*;

use self::model::{Promise, promise};
use self::services::Services;
use self::table::{Table, ZONES, tables};
use self::visit::{Spelling, Visit};
use crate::support::*;

const TABLES: u32 = 60;
const VISITS_PER_TABLE: usize = 50;

/// A visit, and what came of it.
struct Trial<'a> {
    table: &'a Table,
    file: &'a str,
    visit: Visit,
    promise: Promise,
    reply: Message,
}

impl Trial<'_> {
    /// What follows a marker such as `route-` in the reply.
    fn marked(&self, marker: &str) -> Option<String> {
        self.reply.text().split(' ').find_map(|word| Some(word.strip_prefix(marker)?.to_owned()))
    }

    fn marked_route(&self, marker: &str) -> Option<usize> {
        self.marked(marker).map(|index| index.parse().unwrap())
    }

    fn is_binding(&self) -> bool {
        self.visit.spelling != Spelling::Ambiguous && !self.promise.is_optional
    }
}

impl fmt::Display for Trial<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, visit, promise, reply, .. } = self;
        write!(out, "\n{file}{visit:?}\n{promise:?}\n{} {}", reply.line, reply.text())
    }
}

/// Each property says whether the trial has put it to the test, which a tenth of them must at least. Only the table
/// shrinks, and a failure shows the one visit.
#[test]
fn no_way_leads_past_a_guard_and_none_is_barred_in_vain() {
    let (services, tested) = (Services::start(), <[Cell<usize>; 3]>::default());
    for_all(TABLES, (tables(), any::<u64>().no_shrink()), |(table, seed)| {
        let file = table.native_file(&services);
        // A router that does not start would be waited for, at each step of shrinking.
        run_with(&["check", "--config", "-"], &[], &file).unwrap();
        let (router, mut rng) = (Router::native(&file), fastrand::Rng::with_seed(seed));
        for client in 0..VISITS_PER_TABLE {
            let (visit, mut connection) = (Visit::generate(client, &table, &mut rng), router.connect());
            let (promise, reply) = (promise(&table, &visit), visit.send(&mut connection));
            let trial = Trial { table: &table, file: &file, visit, promise, reply };
            let telling =
                [keeps_secrets(&trial), serves_the_admitted(&trial), counts_in_each_zone(&trial, &mut connection)];
            for (count, is_telling) in tested.iter().zip(telling) {
                count.update(|count| count + usize::from(is_telling));
            }
        }
    });
    assert!(tested.iter().all(|count| count.get() > TABLES as usize * VISITS_PER_TABLE / 10), "{tested:?}");
}

/// A secret never reaches a client that its guard refuses.
fn keeps_secrets(trial: &Trial<'_>) -> bool {
    let Trial { table, visit, promise, .. } = trial;
    if let Some(index) = trial.marked_route("step-") {
        assert!(table.routes[index].allows_address(visit), "a step has answered past `allowFrom`: {trial}");
    }
    if let Some(index) = trial.marked_route("route-") {
        assert!(table.routes[index].admits(index, visit), "a route has served past its own guards: {trial}");
        let is_promised = visit.spelling == Spelling::Ambiguous || promise.content_of == Some(index);
        assert!(is_promised, "the way to this route leads past a guard: {trial}");
    }
    let (document, owner) = (visit.document, &table.routes[visit.document.owner]);
    let is_open = owner.admits(document.owner, visit) && !owner.denies(document.owner, document);
    let is_secret = !is_open && owner.is_in_site_of(visit) && promise.content_of.is_none();
    let is_served = trial.marked("document-") == Some(format!("/r{}/{}", document.owner, document.name));
    assert!(!(is_secret && is_served), "another spelling leads past a guard: {trial}");
    is_secret
}

/// Every limit has room for one request of a client, so this also fails if one counts a request twice.
fn serves_the_admitted(trial: &Trial<'_>) -> bool {
    let is_due = trial.is_binding() && trial.promise.content_of.is_some();
    assert!(!is_due || trial.marked_route("route-") == trial.promise.content_of, "the content is missing: {trial}");
    is_due
}

/// Every rate zone on the way counts the request, and no other does.
fn counts_in_each_zone(trial: &Trial<'_>, connection: &mut Connection) -> bool {
    let Trial { visit, promise, .. } = trial;
    for zone in ZONES.into_iter().filter(|zone| trial.is_binding() && visit.spent_zone != Some(zone)) {
        if visit.is_counted_in(zone, connection) {
            assert!(promise.zones_met.contains(&zone), "zone {zone} has counted a request not its own: {trial}");
        } else {
            assert!(!promise.counted_in.contains(&zone), "zone {zone} has not counted the request: {trial}");
        }
    }
    trial.is_binding() && !promise.counted_in.is_empty()
}
