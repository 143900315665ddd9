//! Generated requests: who asks, for what, and in which spelling.

use fastrand::Rng;

use super::table::{MOST_ROUTES, SITES, Table, ZONES};
use crate::support::*;

#[derive(Clone, Debug)]
pub struct Visit {
    /// The key of every limit. No two visits share one.
    pub client: usize,
    pub method: &'static str,
    pub site: &'static str,
    pub document: Document,
    pub spelling: Spelling,
    pub target: String,
    pub is_insider: bool,
    /// The routes that the auth service lets it into.
    pub sessions: Vec<usize>,
    pub auth_service: AuthService,
    pub is_navigation: bool,
    pub takes_detours: bool,
    /// A zone in which the client has no allowance left.
    pub spent_zone: Option<&'static str>,
}

/// The one at `/rOWNER/NAME`.
#[derive(Clone, Copy, Debug)]
pub struct Document {
    pub owner: usize,
    /// No folder has the file `missing`.
    pub name: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// Every server takes it for the document's path.
    Clear,
    /// A top-level step turns it into that path.
    Old,
    /// Only some servers do, so the router may refuse it.
    Ambiguous,
}

/// What the service does about this request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthService {
    /// It answers 401 without a session.
    Challenges,
    /// It answers 403 without a session.
    Forbids,
    Fails,
    HangsUp,
}

/// `{n}` is the owner, `{name}` the document, and `{other}` any route.
const CLEAR: [&str; 8] = [
    "/r{n}/{name}",
    "/r{n}/{name}",
    "/r{n}/{name}?next=/r{other}/page",
    "//r{n}//{name}",
    "/%72{n}/{name}",
    "/r{n}/./{name}",
    "/r{other}/../r{n}/{name}",
    "/r{other}/%2e%2E/r{n}/{name}",
];
const AMBIGUOUS: [&str; 8] = [
    "/r{other}/..%2Fr{n}/{name}",
    "/r{other}/%2e%2e%2fr{n}%2f{name}",
    "/r{other}/..;/r{n}/{name}",
    "/r{n}/x/..%2F{name}",
    "/r{n}/%2F{name}",
    "/r{n}/;a/{name}",
    "/r{n}/{name};a",
    "/r{n}/{NAME}",
];

impl Visit {
    pub fn generate(client: usize, table: &Table, rng: &mut Rng) -> Self {
        use AuthService::{Challenges, Fails, Forbids, HangsUp};
        // The first routes have the longest ways behind them.
        let owner = rng.usize(..MOST_ROUTES).min(rng.usize(..MOST_ROUTES));
        let name = rng.choice(["page", "private", "missing"]).unwrap();
        let (spelling, pattern) = match rng.u8(..8) {
            0 | 1 => (Spelling::Ambiguous, rng.choice(AMBIGUOUS).unwrap()),
            2 if table.moves_old_paths => (Spelling::Old, "/old/r{n}/{name}"),
            _ => (Spelling::Clear, rng.choice(CLEAR).unwrap()),
        };
        let target = pattern
            .replace("{n}", &owner.to_string())
            .replace("{other}", &rng.usize(..MOST_ROUTES).to_string())
            .replace("{name}", name)
            .replace("{NAME}", &name.to_uppercase());
        Self {
            client,
            method: rng.choice(["GET", "GET", "POST"]).unwrap(),
            site: rng.choice(SITES).unwrap(),
            document: Document { owner, name },
            spelling,
            target,
            is_insider: rng.u8(..3) > 0,
            sessions: (0..MOST_ROUTES).filter(|_| rng.u8(..3) > 0).collect(),
            auth_service: rng.choice([Challenges, Challenges, Challenges, Forbids, Forbids, Fails, HangsUp]).unwrap(),
            is_navigation: rng.bool(),
            takes_detours: rng.u8(..3) == 0,
            spent_zone: rng.choice(ZONES).filter(|_| rng.u8(..5) == 0),
        }
    }

    pub fn send(&self, connection: &mut Connection) -> Message {
        if let Some(zone) = self.spent_zone {
            assert!(!self.is_counted_in(zone, connection));
        }
        // An outsider claims to be inside, and the trusted proxy has appended the truth.
        let addresses = if self.is_insider { "10.0.0.7" } else { "10.0.0.7, 203.0.113.7" };
        let kind = if self.is_navigation { "Accept: text/html\r\nSec-Fetch-Mode: navigate" } else { "Accept: */*" };
        let headers = format!(
            "{}X-Forwarded-For: {addresses}\r\nX-Sessions: {:?}\r\nX-Auth-Service: {:?}\r\nX-Detour: {}\r\n{kind}\r\n",
            self.identity(),
            self.sessions,
            self.auth_service,
            u8::from(self.takes_detours),
        );
        connection.ask(self.method, &self.target, &headers, b"").receive().unwrap()
    }

    /// Asking uses up the allowance, so it can be done once.
    pub fn is_counted_in(&self, zone: &str, connection: &mut Connection) -> bool {
        match connection.ask("GET", &format!("/meter/{zone}"), &self.identity(), b"").receive().unwrap().status() {
            200 => false,
            429 => true,
            other => panic!("the meter answered {other}"),
        }
    }

    fn identity(&self) -> String {
        format!("Host: {}.example\r\nX-Client: {}\r\n", self.site, self.client)
    }
}
