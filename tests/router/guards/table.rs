//! Generated route tables, and the native file that says the same.
//!
//! Route `n` is named `rn`, has the prefix `/rn/`, and marks what it serves with `route-n`.

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::services::Services;

pub const MOST_ROUTES: usize = 4;
pub const SITES: [&str; 2] = ["a", "b"];
pub const ZONES: [&str; 2] = ["x", "y"];

#[derive(Clone, Debug)]
pub struct Table {
    pub routes: Vec<Route>,
    /// Whether a top-level step turns `/old/PATH` into `/PATH`.
    pub moves_old_paths: bool,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub handler: Handler,
    pub site: Option<&'static str>,
    pub is_internal: bool,
    /// Whether `allowFrom` names the inside network.
    pub is_for_insiders: bool,
    pub denies_private: bool,
    pub access: Option<Access>,
    pub auth: Option<Auth>,
    pub rate_zone: Option<&'static str>,
    pub concurrency_zone: Option<&'static str>,
    /// It runs for a request that has the header `X-Detour`.
    pub step: Option<Step>,
    pub steps_skip_guards: bool,
    pub on_error: Option<(&'static [u16], Link)>,
    pub has_cors: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handler {
    Upstream,
    DeadUpstream,
    /// It answers 503.
    SickUpstream,
    Respond,
    Files {
        otherwise: Option<Link>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Insiders,
    InsidersWrite,
}

#[derive(Clone, Copy, Debug)]
pub struct Auth {
    pub is_down: bool,
    pub is_asked_by_uri: bool,
    pub has_sign_in: bool,
    pub has_own_refusal: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Respond,
    Route(usize),
    /// Puts that route's prefix in the place of this one's.
    Rewrite(usize),
}

/// Where a fallback leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Route(usize),
    /// To `/rn/page`.
    Page(usize),
    /// To `/rn{path}`.
    Below(usize),
}

pub fn tables() -> impl Strategy<Value = Table> {
    let routes: Vec<_> = (0..MOST_ROUTES).map(routes).collect();
    (routes, any::<bool>()).prop_map(|(routes, moves_old_paths)| Table { routes, moves_old_paths })
}

/// A route leads only to later ones, so that no request goes round in a circle.
fn routes(index: usize) -> impl Strategy<Value = Route> {
    let sometimes = prop::bool::weighted;
    let later = || (index + 1).min(MOST_ROUTES - 1)..MOST_ROUTES;
    let link =
        || prop_oneof![later().prop_map(Link::Route), later().prop_map(Link::Page), later().prop_map(Link::Below)];
    let leads_on = move |share| if index + 1 < MOST_ROUTES { share } else { 0.0 };
    let handler = prop_oneof![
        3 => Just(Handler::Upstream),
        2 => Just(Handler::DeadUpstream),
        1 => Just(Handler::SickUpstream),
        1 => Just(Handler::Respond),
        3 => maybe(leads_on(0.7), link()).prop_map(|otherwise| Handler::Files { otherwise }),
    ];
    let auth = (sometimes(0.2), any::<[bool; 2]>(), sometimes(0.4)).prop_map(
        |(is_down, [is_asked_by_uri, has_own_refusal], has_sign_in)| Auth {
            is_down,
            is_asked_by_uri,
            has_sign_in,
            has_own_refusal,
        },
    );
    let step = prop_oneof![Just(Step::Respond), later().prop_map(Step::Route), later().prop_map(Step::Rewrite)];
    let statuses: &[&[u16]] = &[&[502, 503], &[401, 403], &[429], &[500], &[401, 403, 429, 500, 502, 503]];
    let place = (handler, maybe(0.2, select(&SITES[..])), sometimes(0.1));
    let access = maybe(0.25, select(&[Access::Insiders, Access::InsidersWrite][..]));
    let guards = (sometimes(0.2), sometimes(0.3), access, maybe(0.5, auth));
    let limits = (maybe(0.5, select(&ZONES[..])), maybe(0.4, select(&ZONES[..])));
    let flow =
        (maybe(leads_on(0.4), step), maybe(leads_on(0.8), (select(statuses), link())), sometimes(0.15), sometimes(0.3));
    (place, guards, limits, flow).prop_map(|(place, guards, limits, flow)| Route {
        handler: place.0,
        site: place.1,
        is_internal: place.2,
        is_for_insiders: guards.0,
        denies_private: guards.1,
        access: guards.2,
        auth: guards.3,
        rate_zone: limits.0,
        concurrency_zone: limits.1,
        step: flow.0,
        steps_skip_guards: flow.3 && flow.0.is_some(),
        on_error: flow.1,
        has_cors: flow.2 && matches!(place.0, Handler::Upstream | Handler::DeadUpstream),
    })
}

/// As `option::weighted`, which takes no share of 0.
fn maybe<S: Strategy<Value: Clone> + 'static>(share: f64, strategy: S) -> BoxedStrategy<Option<S::Value>> {
    if share > 0.0 { option::weighted(share, strategy).boxed() } else { Just(None).boxed() }
}

impl Table {
    /// JSON is YAML too. It has a line for each route, so that a failure can be read.
    pub fn native_file(&self, services: &Services) -> String {
        let generated = self.routes.iter().enumerate().map(|(index, route)| route.json(index, services));
        let asking = [("ask", services.auth.url()), ("ask-dead", services.dead_url())]
            .map(|(name, url)| json!({"name": name, "prefix": format!("/{name}/"), "internal": true, "upstream": url}));
        // A request to a meter tells whether its zone has counted a client, and uses up that client's allowance.
        let meters = ZONES.map(|zone| {
            let (name, path) = (format!("meter-{zone}"), format!("/meter/{zone}"));
            json!({"name": name, "exact": path, "respond": {"status": 200}, "rateLimit": rate_limit(zone)})
        });
        let routes: String = generated.chain(asking).chain(meters).map(|route| format!("  - {route}\n")).collect();
        let listen = json!(["127.0.0.1:0"]);
        let sites =
            json!(SITES.map(|name| json!({"name": name, "listen": listen, "hosts": [format!("{name}.example")]})));
        let steps = if self.moves_old_paths { "[{rewrite: {regex: '^/old/(.*)', to: '/{1}'}}]" } else { "[]" };
        format!("listen: {listen}\ntrustedProxies: [127.0.0.1/32]\nsites: {sites}\nsteps: {steps}\nroutes:\n{routes}")
    }
}

/// Each client may send one request, so one that is counted twice is refused.
fn rate_limit(zone: &str) -> Value {
    json!({"rate": "1/h", "per": "header.X-Client", "zone": format!("rate-{zone}")})
}

impl Route {
    fn json(&self, index: usize, services: &Services) -> Value {
        let mut route = json!({
            "name": format!("r{index}"),
            "prefix": format!("/r{index}/"),
            "site": self.site,
            "internal": self.is_internal.then_some(true),
            "allowFrom": self.is_for_insiders.then_some(["10.0.0.0/8"]),
            "denyPaths": self.denies_private.then(|| [format!("/r{index}/private")]),
            "access": self.access.map(Access::json),
            "forwardAuth": self.auth.map(|auth| auth.json(index, services)),
            "rateLimit": self.rate_zone.map(rate_limit),
            "concurrency": self.concurrency_zone.map(|zone| {
                json!({"max": 1, "queue": 0, "per": "header.X-Client", "zone": format!("concurrency-{zone}")})
            }),
            "steps": self.step.map(|step| [step.json(index)]),
            "stepsSkipGuards": self.steps_skip_guards.then_some(true),
            "onError": self.on_error.map(|(statuses, link)| {
                let mut entry = link.json();
                (entry["statuses"], entry["fromUpstream"]) = (json!(statuses), json!(statuses.contains(&503)));
                [entry]
            }),
            "corsOnError": self.has_cors.then(|| json!({"origins": ["https://ui.example"]})),
        });
        let marker = format!("route-{index}");
        match self.handler {
            Handler::Upstream => {
                (route["upstream"], route["setHeaders"]) = (json!(services.content.url()), json!({"X-Marker": marker}));
            }
            Handler::DeadUpstream => route["upstream"] = json!(services.dead_url()),
            Handler::SickUpstream => route["upstream"] = json!(services.sick.url()),
            Handler::Respond => route["respond"] = json!({"status": 200, "body": marker}),
            Handler::Files { otherwise } => {
                route["files"] = json!({"root": services.root(index), "otherwise": otherwise.map(Link::json)});
            }
        }
        without_nulls(route)
    }
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(keys) = value else { return value };
    keys.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_nulls(value))).collect()
}

impl Access {
    fn json(self) -> Value {
        match self {
            Self::Insiders => json!([{"allow": "10.0.0.0/8"}, {"deny": "all"}]),
            Self::InsidersWrite => json!([{"allow": "10.0.0.0/8"}, {"deny": "all", "exceptMethods": ["GET"]}]),
        }
    }
}

impl Auth {
    fn json(self, index: usize, services: &Services) -> Value {
        let (route, url) = if self.is_down { ("ask-dead", services.dead_url()) } else { ("ask", services.auth.url()) };
        json!({
            "uri": self.is_asked_by_uri.then(|| format!("/{route}/{index}")),
            "url": (!self.is_asked_by_uri).then(|| format!("{url}/ask/{index}")),
            "signIn": self.has_sign_in.then_some("https://login.example/?rd={requestUri}"),
            "refusal": self.has_own_refusal.then_some("own"),
        })
    }
}

impl Step {
    fn json(self, index: usize) -> Value {
        let mut step = match self {
            Self::Respond => json!({"respond": {"status": 200, "body": format!("step-{index}")}}),
            Self::Route(to) => json!({"route": format!("r{to}")}),
            Self::Rewrite(to) => {
                json!({"rewrite": {"regex": format!("^/r{index}/(.*)"), "to": format!("/r{to}/{{1}}")}})
            }
        };
        step["if"] = json!({"value": "{header.X-Detour}"});
        step
    }
}

impl Link {
    fn json(self) -> Value {
        match self {
            Self::Route(to) => json!({"route": format!("r{to}")}),
            Self::Page(to) => json!({"uri": format!("/r{to}/page")}),
            Self::Below(to) => json!({"uri": format!("/r{to}{{path}}")}),
        }
    }
}
