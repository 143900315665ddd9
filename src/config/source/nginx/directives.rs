//! The table of the directives that have an effect: where each may stand, how many arguments it takes, and its handler.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use self::Applies::{Always, Grpc, Guarded, Proxied};
use self::Block::{Events, Http, If, LimitExcept, Location, Main, Server, ServerIf, Upstream};
use self::Handler::{Entries, InheritedEntries, Opens, Own, Route, Setting};
use super::draft::Draft;
use super::syntax::{Directive, Kind};
use super::{access, auth, charset, compression, error_page, headers, limit, logging, proxy, tls};
use crate::config::error::ConfigError;

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Main,
    Events,
    Http,
    Upstream,
    Server,
    ServerIf,
    Location,
    If,
    LimitExcept,
}

pub struct Rule {
    /// Directives that share a row are inherited as one kind.
    names: &'static [&'static str],
    pub blocks: &'static [Block],
    pub words: RangeInclusive<usize>,
    pub handler: Handler,
}

pub enum Handler {
    /// It has a block of further directives.
    Opens(Block),
    /// It has a block of lines that are no directives.
    Entries,
    /// The same, and it is inherited.
    InheritedEntries,
    /// The reader of the block that it stands in takes care of it. It is not inherited.
    Own,
    /// It is inherited, and looked up by whatever it is a setting of.
    Setting,
    /// It is inherited, and changes each route that it holds for.
    Route(Applies, fn(&mut Draft<'_, '_>, &Directive) -> Result<(), ConfigError>),
}

/// The locations in which a directive has an effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Applies {
    Always,
    /// All but those that end in `return`, which nginx runs before any guard.
    Guarded,
    /// Those with `proxy_pass`.
    Proxied,
    /// Those with `grpc_pass`.
    Grpc,
}

const MANY: usize = usize::MAX;
const SHARED: &[Block] = &[Http, Server, Location];
const PER_SERVER: &[Block] = &[Http, Server];
const SCRIPT: &[Block] = &[Server, ServerIf, Location, If];

const fn rule(
    names: &'static [&'static str],
    blocks: &'static [Block],
    words: RangeInclusive<usize>,
    handler: Handler,
) -> Rule {
    Rule { names, blocks, words, handler }
}

/// Handlers run in this order.
#[rustfmt::skip]
static TABLE: &[Rule] = &[
    rule(&["events"], &[Main], 0..=0, Opens(Events)),
    rule(&["http"], &[Main], 0..=0, Opens(Http)),
    rule(&["server"], &[Http], 0..=0, Opens(Server)),
    rule(&["location"], &[Server, Location], 1..=2, Opens(Location)),
    rule(&["internal"], &[Location], 0..=0, Own),
    rule(&["listen", "server_name"], &[Server], 1..=MANY, Own),
    rule(&["resolver"], &[Http, Upstream, Server, Location], 1..=MANY, Own),

    rule(&["upstream"], &[Http], 1..=1, Opens(Upstream)),
    rule(&["server"], &[Upstream], 1..=MANY, Own),
    rule(&["hash", "ip_hash"], &[Upstream], 0..=2, Own),

    rule(&["map"], &[Http], 2..=2, Entries),
    rule(&["if"], &[Server, Location], 1..=MANY, Opens(If)),
    rule(&["set"], SCRIPT, 2..=2, Own),
    rule(&["rewrite"], SCRIPT, 2..=3, Own),
    rule(&["return"], SCRIPT, 1..=2, Own),
    rule(&["break"], SCRIPT, 0..=0, Own),

    rule(&["ssl_certificate"], PER_SERVER, 1..=1, Setting),
    rule(&["ssl_certificate_key"], PER_SERVER, 1..=1, Setting),
    rule(&["ssl_client_certificate"], PER_SERVER, 1..=1, Setting),
    rule(&["ssl_trusted_certificate"], PER_SERVER, 1..=1, Setting),
    rule(&["ssl_verify_client"], PER_SERVER, 1..=1, Setting),
    rule(&["ssl_protocols"], PER_SERVER, 1..=MANY, Setting),
    rule(&["underscores_in_headers"], PER_SERVER, 1..=1, Setting),
    rule(&["ignore_invalid_headers"], PER_SERVER, 1..=1, Setting),
    rule(&["set_real_ip_from"], PER_SERVER, 1..=1, Setting),
    rule(&["real_ip_header"], PER_SERVER, 1..=1, Setting),
    rule(&["real_ip_recursive"], PER_SERVER, 1..=1, Setting),

    rule(&["allow", "deny"], &[Http, Server, Location, LimitExcept], 1..=1, Route(Guarded, access::add_rule)),
    rule(&["limit_except"], &[Location], 1..=MANY, Opens(LimitExcept)),
    rule(&["auth_request"], SHARED, 1..=1, Route(Guarded, auth::request)),
    rule(&["auth_request_set"], SHARED, 2..=2, Route(Guarded, auth::set)),
    rule(&["limit_req_zone"], &[Http], 3..=3, Own),
    rule(&["limit_req"], SHARED, 1..=3, Route(Guarded, limit::requests)),
    rule(&["limit_req_status"], SHARED, 1..=1, Setting),
    rule(&["limit_conn_zone"], &[Http], 2..=2, Own),
    rule(&["limit_conn"], SHARED, 2..=2, Route(Guarded, limit::connections)),
    rule(&["limit_conn_status"], SHARED, 1..=1, Setting),
    rule(&["client_max_body_size"], SHARED, 1..=1, Route(Always, limit::body_size)),

    rule(&["proxy_pass", "grpc_pass"], &[Location], 1..=1, Own),
    rule(&["proxy_method"], SHARED, 1..=1, Route(Proxied, proxy::method)),
    rule(&["proxy_pass_request_body"], SHARED, 1..=1, Route(Proxied, proxy::send_body)),
    rule(&["proxy_pass_request_headers"], SHARED, 1..=1, Route(Proxied, proxy::send_headers)),
    rule(&["proxy_redirect"], SHARED, 1..=2, Route(Proxied, proxy::redirect)),
    rule(&["proxy_cookie_path"], SHARED, 1..=2, Route(Proxied, proxy::cookie_path)),
    rule(&["proxy_cookie_domain"], SHARED, 1..=2, Route(Proxied, proxy::cookie_domain)),
    rule(&["proxy_http_version"], SHARED, 1..=1, Route(Proxied, proxy::http_version)),
    rule(&["proxy_next_upstream"], SHARED, 1..=MANY, Route(Proxied, proxy::next_upstream)),
    rule(&["client_body_timeout"], SHARED, 1..=1, Route(Proxied, proxy::upload_timeout)),
    rule(&["proxy_connect_timeout"], SHARED, 1..=1, Route(Proxied, proxy::connect_timeout)),
    rule(&["proxy_send_timeout"], SHARED, 1..=1, Route(Proxied, proxy::send_timeout)),
    rule(&["proxy_read_timeout"], SHARED, 1..=1, Route(Proxied, proxy::read_timeout)),
    rule(&["proxy_set_header"], SHARED, 2..=2, Route(Proxied, headers::set_request_header)),
    rule(&["proxy_hide_header"], SHARED, 1..=1, Route(Proxied, headers::hide)),
    rule(&["proxy_pass_header"], SHARED, 1..=1, Route(Proxied, headers::pass)),
    rule(&["proxy_intercept_errors"], SHARED, 1..=1, Setting),
    rule(&["proxy_ssl_verify"], SHARED, 1..=1, Route(Proxied, tls::verify_upstream)),
    rule(&["proxy_ssl_trusted_certificate"], SHARED, 1..=1, Route(Proxied, tls::trust)),
    rule(&["proxy_ssl_protocols"], SHARED, 1..=MANY, Route(Proxied, tls::upstream_protocols)),
    rule(&["proxy_ssl_server_name"], SHARED, 1..=1, Setting),
    rule(&["proxy_ssl_name"], SHARED, 1..=1, Route(Proxied, tls::upstream_name)),
    rule(&["proxy_ssl_certificate"], SHARED, 1..=1, Route(Proxied, tls::client_certificate)),
    rule(&["proxy_ssl_certificate_key"], SHARED, 1..=1, Setting),

    rule(&["grpc_next_upstream"], SHARED, 1..=MANY, Route(Grpc, proxy::next_upstream)),
    rule(&["grpc_connect_timeout"], SHARED, 1..=1, Route(Grpc, proxy::connect_timeout)),
    rule(&["grpc_send_timeout"], SHARED, 1..=1, Route(Grpc, proxy::send_timeout)),
    rule(&["grpc_read_timeout"], SHARED, 1..=1, Route(Grpc, proxy::read_timeout)),
    rule(&["grpc_set_header"], SHARED, 2..=2, Route(Grpc, headers::set_request_header)),
    rule(&["grpc_hide_header"], SHARED, 1..=1, Route(Grpc, headers::hide)),
    rule(&["grpc_pass_header"], SHARED, 1..=1, Route(Grpc, headers::pass)),
    rule(&["grpc_intercept_errors"], SHARED, 1..=1, Setting),
    rule(&["grpc_ssl_verify"], SHARED, 1..=1, Route(Grpc, tls::verify_upstream)),
    rule(&["grpc_ssl_trusted_certificate"], SHARED, 1..=1, Route(Grpc, tls::trust)),
    rule(&["grpc_ssl_protocols"], SHARED, 1..=MANY, Route(Grpc, tls::upstream_protocols)),
    rule(&["grpc_ssl_server_name"], SHARED, 1..=1, Setting),
    rule(&["grpc_ssl_name"], SHARED, 1..=1, Route(Grpc, tls::upstream_name)),
    rule(&["grpc_ssl_certificate"], SHARED, 1..=1, Route(Grpc, tls::client_certificate)),
    rule(&["grpc_ssl_certificate_key"], SHARED, 1..=1, Setting),

    rule(&["root", "alias"], SHARED, 1..=1, Setting),
    rule(&["index"], SHARED, 1..=MANY, Setting),
    rule(&["try_files"], &[Server, Location], 2..=MANY, Own),
    rule(&["default_type"], SHARED, 1..=1, Setting),
    rule(&["types"], SHARED, 0..=0, InheritedEntries),
    rule(&["gzip_static"], SHARED, 1..=1, Setting),
    rule(&["charset"], SHARED, 1..=1, Route(Always, charset::apply)),
    rule(&["charset_types"], SHARED, 1..=MANY, Setting),

    rule(&["expires"], SHARED, 1..=1, Route(Always, headers::expire)),
    rule(&["add_header"], &[Http, Server, Location, If], 2..=3, Route(Always, headers::add)),
    rule(&["error_page"], SHARED, 2..=MANY, Route(Always, error_page::add)),
    rule(&["gzip"], SHARED, 1..=1, Route(Always, compression::switch)),
    rule(&["gzip_types"], SHARED, 1..=MANY, Route(Always, compression::types)),
    rule(&["gzip_min_length"], SHARED, 1..=1, Route(Always, compression::min_length)),
    rule(&["access_log"], SHARED, 1..=MANY, Route(Always, logging::switch)),
    rule(&["log_format"], &[Http], 2..=MANY, Own),
    rule(&["error_log"], &[Main, Http, Server, Location], 1..=2, Own),
];

/// Runs the handlers of one kind, for the directives that are in the draft's scope.
pub fn apply(draft: &mut Draft<'_, '_>, wanted: Applies) {
    for directive in draft.scope.directives() {
        if let Some(Route(applies, handle)) = directive.kind.map(|kind| &TABLE[kind.row].handler)
            && *applies == wanted
        {
            draft.attempt(|draft| handle(draft, directive));
        }
    }
}

impl Rule {
    /// `None` if it is not inherited.
    pub fn kind(&self, row: usize) -> Option<Kind> {
        matches!(self.handler, Route(..) | Setting | InheritedEntries).then_some(Kind { row, names: self.names })
    }
}

/// The rules for a name, each with its row. Only `server` has more than one.
pub fn rules(name: &str) -> impl Iterator<Item = (usize, &'static Rule)> + use<> {
    static ROWS: LazyLock<HashMap<&str, Vec<usize>>> = LazyLock::new(|| {
        let rows_of = |name| (0..TABLE.len()).filter(|row| TABLE[*row].names.contains(&name)).collect();
        names().map(|name| (name, rows_of(name))).collect()
    });
    ROWS.get(name).into_iter().flatten().map(|row| (*row, &TABLE[*row]))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TABLE.iter().flat_map(|rule| rule.names).copied()
}
