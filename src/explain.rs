//! Says in words what the router would do with a request. It runs the code that serves, short of sending.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use futures_util::FutureExt;
use http::request::Parts;
use http::{HeaderValue, Uri, Version, header};
use indexmap::IndexSet;
use serde::Serialize;

use crate::failure::Cause;
use crate::message::{RequestHead, escape_target, name};
use crate::proxy::{self, outbound};
use crate::route::{
    Action, Auth, AuthAnswer, Decoding, Forward, Gate, Kind, OverLimit, Path, Peer, Purpose, Quota, Request, Route,
    Routed, Routing, Subrequest, Table, split_port,
};
use crate::upstream::Protocol;

/// A request as a person describes it.
pub struct Question<'a> {
    /// A path with its query, or a whole URL.
    pub target: &'a str,
    pub method: &'a str,
    pub host: Option<&'a str>,
    /// Each as `Name: value`.
    pub headers: &'a [String],
    pub from: IpAddr,
}

#[derive(Default, Serialize)]
pub struct Explanation {
    pub lines: Vec<(&'static str, String)>,
    #[serde(skip)]
    pub destination: Option<Destination>,
    #[serde(skip)]
    pub outcome: Outcome,
}

/// What `--probe` needs in order to reach the upstream of a request that is forwarded.
pub struct Destination {
    /// The route's index.
    pub route: usize,
    /// The upstream's host, if the path names it.
    pub host: Option<String>,
    pub is_http2: bool,
}

/// What becomes of a request, in the form that `check` compares and `--json` prints.
#[derive(Default, PartialEq, Serialize)]
pub struct Outcome {
    pub route: Option<String>,
    /// The scheme, host and port, if the request is forwarded.
    pub upstream: Option<String>,
    /// The path and query that the upstream gets.
    pub path: Option<String>,
    /// Only if the router answers by itself.
    pub status: Option<u16>,
    pub location: Option<String>,
    /// Why the request is refused: the code that the log has, and the same in words.
    pub cause: Option<&'static str>,
    pub reason: Option<&'static str>,
}

/// Continues a sentence that starts with "the request".
impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let route = self.route.as_deref().unwrap_or("none");
        match (self.status, self.reason, &self.upstream) {
            (Some(status), Some(reason), _) => write!(out, "gets {status}: {reason}"),
            (Some(status), None, _) => write!(out, "gets {status} from route `{route}`"),
            (None, _, Some(upstream)) => write!(out, "goes to {upstream}{}", self.path.as_deref().unwrap_or_default()),
            (None, _, None) => write!(out, "is served by route `{route}`"),
        }
    }
}

impl Question<'_> {
    /// Reads the target as a browser's address bar would: `example.com/a b` is `/a%20b` on that host.
    fn host_and_target(&self) -> (Option<&str>, String) {
        let target = self.target.split('#').next().unwrap_or_default();
        let (start, path) = target.split_at(target.find('/').unwrap_or(0));
        let is_url = start.ends_with(':') && path.starts_with("//");
        let is_host =
            start == "localhost" || (start.contains(['.', ':']) && !start.starts_with('.') && !start.contains('?'));
        let (host, target): (_, String) = match target {
            _ if is_url || target.starts_with('/') => (None, target.into()),
            _ if is_host => (Some(start), path.into()),
            _ => (None, format!("/{target}")),
        };
        (host, String::from_utf8_lossy(&escape_target(target.as_bytes())).replace(' ', "%20"))
    }

    pub fn head(&self) -> Result<Parts, String> {
        let (host, target) = self.host_and_target();
        let mut builder = http::Request::builder().method(self.method.to_ascii_uppercase().as_str()).uri(target);
        for line in self.headers {
            let (name, value) = line.split_once(':').ok_or("expected a header as 'Name: value'")?;
            builder = builder.header(name.trim(), value.trim());
        }
        let (mut head, ()) =
            builder.body(()).map_err(|error| format!("no client could send this: {error}"))?.into_parts();
        if let Some(host) = self.host.or(host) {
            head.headers.insert(header::HOST, host.parse().map_err(|_| "the host is not valid")?);
        }
        head.uri = with_host(head.uri, head.headers.get(header::HOST)).ok_or("the host is not valid")?;
        head.headers.entry(header::HOST).or_insert(HeaderValue::from_static("localhost"));
        // gRPC comes over HTTP/2 only.
        if head.headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
        {
            head.version = Version::HTTP_2;
        }
        Ok(head)
    }

    /// Fails if this is no request at all.
    pub fn answer(&self, table: &Table) -> Result<Explanation, String> {
        let mut explanation = Explanation::of(self.head()?, self.from, table)?;
        let (host, target) = self.host_and_target();
        let notes = [
            host.filter(|_| self.host.is_none()).map(|host| format!(", on the host {host}")),
            self.target.contains(' ').then(|| ", since a client sends a space as %20".into()),
        ];
        if notes.iter().any(Option::is_some) {
            explanation.lines.insert(0, ("read as", target + &notes.into_iter().flatten().collect::<String>()));
        }
        Ok(explanation)
    }
}

/// A host from `--host` or `-H` wins over a URL's own, as with curl. The URL's scheme and port still choose the
/// listener.
fn with_host(uri: Uri, host: Option<&HeaderValue>) -> Option<Uri> {
    let Some(host) = host.filter(|_| uri.authority().is_some()) else { return Some(uri) };
    let host = host.to_str().ok()?;
    let authority = uri.port().map_or_else(|| host.into(), |port| format!("{}:{port}", split_port(host).0));
    let mut parts = uri.into_parts();
    parts.authority = Some(authority.parse().ok()?);
    Uri::from_parts(parts).ok()
}

/// A gate that lets every request in, and says what it would have done.
#[derive(Default)]
struct GuardLines(Vec<(&'static str, String)>);

impl<'t> Gate<'t> for GuardLines {
    async fn count(&mut self, quota: Quota<'t>) -> Result<(), OverLimit> {
        self.0.push(match quota {
            Quota::Rate(rule, _) => ("rate limit", rule.to_string()),
            Quota::Concurrency(rule, _) => ("in flight", rule.to_string()),
        });
        Ok(())
    }

    async fn ask(&mut self, auth: &'t Auth, _: &mut Subrequest<'t>) -> AuthAnswer {
        self.0.push(("asks", format!("{}, and goes on only after a 2xx", auth.spec.describe_service())));
        AuthAnswer::default()
    }
}

/// Gives what a request comes to if it is let in, with lines on what has become of its path and which guards it meets.
fn follow<'t>(
    routing: &mut Routing<'t>,
    routed: Result<Routed<'t>, Cause>,
    request: Request<'_>,
) -> (Result<Action<'t>, Cause>, Vec<(&'static str, String)>) {
    let mut guards = GuardLines::default();
    let action = routed.and_then(|routed| routing.dry_run(routed, request, &mut guards));
    let rewritten = routing.trail.target.iter().map(|target| ("rewritten", target.to_string()));
    (action, rewritten.chain(guards.0).collect())
}

impl Explanation {
    pub fn of(head: Parts, from: IpAddr, table: &Table) -> Result<Self, String> {
        let config = &table.config;
        // The listener is the one that the URL names, else the first that does more than redirect.
        let wants_tls = head.uri.scheme_str().map(|scheme| scheme == "https");
        let named = config.listen.iter().find(|it| Some(it.address.port()) == head.uri.port_u16());
        let by_scheme = config.listen.iter().find(|it| Some(it.tls.is_some()) == wants_tls);
        let listener =
            named.or(by_scheme).or_else(|| config.listen.iter().min_by_key(|it| it.redirect_to_https.is_some()));
        let local =
            listener.and_then(|it| it.address.sockets().first().copied()).unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into());
        let peer = Peer::new(from, local, wants_tls.unwrap_or(listener.is_some_and(|it| it.tls.is_some())));
        let redirect = listener.and_then(|it| it.redirect_to_https).filter(|_| !peer.tls);

        let mut head = RequestHead::from(&head);
        let checked = proxy::normalise(&mut head, &peer, config);
        let request = Request { head: &head, peer: &peer };
        let (mut routing, mut explanation) = (Routing::new(table), Self::default());
        let routed = proxy::first_route(&mut routing, checked, request, redirect, false);
        let (action, guards) = follow(&mut routing, routed, request);
        explanation.outcome.route = routing.route.map(|route| table.spec(route).name.clone());
        explanation.add("route", routing.route.map_or("none", |route| &table.spec(route).name));
        if let Some(path) = Path::parse(head.path(), Decoding::of(&table.config)) {
            explanation.add_reason(table, request, &path, routing.route, action.is_ok());
        }
        explanation.lines.extend(guards);
        match explanation.follow_on_error(table, &mut routing, request, action) {
            // A dry run follows steps to their end.
            Ok(Action::GoOn(_)) => {}
            Ok(Action::Files(lookup)) => explanation.add("files", lookup.to_string()),
            Ok(Action::Forward(forward)) => explanation.add_forwarding(table, &forward, request),
            Ok(Action::Respond(response)) => {
                let location = response.fields.text(name::LOCATION);
                explanation.outcome.status = Some(response.status.as_u16());
                explanation.outcome.location = location.map(String::from);
                explanation.add(
                    "answer",
                    format!("{}{}", response.status, location.map(|to| format!(", to {to}")).unwrap_or_default()),
                );
            }
            Err(cause) => {
                let Outcome { status, cause: code, reason, .. } = &mut explanation.outcome;
                (*status, *code, *reason) = (Some(cause.status().as_u16()), Some(cause.code()), Some(cause.summary()));
                explanation.add("answer", format!("{}: {}", cause.status(), cause.summary()));
            }
        }
        Ok(explanation)
    }

    /// A refusal, or a bare status, goes to the route that `onError` names for it. gRPC gets the error as it is.
    fn follow_on_error<'t>(
        &mut self,
        table: &Table,
        routing: &mut Routing<'t>,
        request: Request<'_>,
        action: Result<Action<'t>, Cause>,
    ) -> Result<Action<'t>, Cause> {
        let status = match &action {
            Err(cause) => cause.status(),
            Ok(Action::Respond(response)) if response.body.is_empty() => response.status,
            Ok(_) => return action,
        };
        let Some(fallback) = routing.fallback(status).filter(|_| !request.is_grpc()) else { return action };
        let fallback = routing.choose(fallback, request);
        let mut owed = GuardLines::default();
        if !fallback.is_own_reply && !matches!(routing.pass_owed(request, &mut owed).now_or_never(), Some(Ok(()))) {
            return action;
        }
        let (next, head) =
            (routing.send_on(request, &fallback.to, Purpose::ReplaceError), proxy::head_for(fallback, request.head));
        let request = Request { head: &head, ..request };
        let routed = next.and_then(|next| routing.route(request, next));
        let (mut action, guards) = follow(routing, routed, request);
        let name = routing.route.map_or("none", |route| &table.spec(route).name);
        self.lines.extend(owed.0);
        self.add("on error", format!("{status} goes to route `{name}`"));
        self.lines.extend(guards);
        match (&mut action, fallback.status.map(|wanted| wanted.instead_of(status))) {
            (Ok(Action::Respond(page)), Some(status)) if page.status.is_success() || !page.body.is_empty() => {
                page.status = status;
            }
            (Ok(Action::Forward(_) | Action::Files(_)), Some(status)) => {
                self.outcome.status = Some(status.as_u16());
                self.add("status", status.to_string());
            }
            _ => {}
        }
        action
    }

    fn add(&mut self, label: &'static str, text: impl Into<String>) {
        self.lines.push((label, text.into()));
    }

    fn add_reason(
        &mut self,
        table: &Table,
        request: Request<'_>,
        path: &Path<'_>,
        route: Option<&Route>,
        is_served: bool,
    ) {
        if path.normal() != request.head.path() {
            self.add("matched as", path.normal());
        }
        let found = table.look_up(request, path.normal(), false).ok().or_else(|| table.find(request, path.normal()));
        match route {
            Some(route) if found.as_ref().is_none_or(|found| found.route.index != route.index) => {
                return self.add("because", "steps lead there");
            }
            None if is_served => return self.add("because", "a step answers"),
            _ => {}
        }
        let Some(found) = found else { return };
        let spec = table.spec(found.route);
        let text = spec.path_text().unwrap_or_default();
        let reason = match found.kind {
            _ if spec.internal => format!("route `{}` would match, but it is internal", spec.name),
            Kind::Exact => format!("{text} is an exact match"),
            Kind::Regex => format!("{text} is the first regex that matches, and no exact path or final prefix does"),
            Kind::BareName => format!("the path is the prefix {text} without its slash"),
            Kind::GrpcPackage => "it is a native gRPC call to one of the route's packages".into(),
            _ if spec.is_final => format!("{text} is the longest prefix, and it is final, so no regex is tried"),
            _ => format!("{text} is the longest prefix, and no exact path or regex matches"),
        };
        let host =
            (!spec.hosts.is_empty() || spec.site.is_some()).then(|| format!(", for the host {}", request.host()));
        self.add("because", reason + &host.unwrap_or_default());
        self.add("defined", spec.place_of_path().to_string().trim_end_matches(": "));
        self.lines.retain(|(_, text)| !text.is_empty());
    }

    fn add_forwarding(&mut self, table: &Table, forward: &Forward<'_>, request: Request<'_>) {
        let (url, spec) = (&forward.proxy.url, table.spec(forward.route));
        let authority = forward.host.clone().unwrap_or_else(|| url.host.sample("")) + &url.port_suffix();
        let additions = outbound::Additions::new(request, forward, None);
        let outbound = outbound::build(request, false, forward, authority.as_bytes(), &additions);
        let is_grpc = outbound.protocol == Protocol::Grpc;
        // Values are left out: a route may set a credential.
        let names: IndexSet<_> = forward.headers.iter().map(|(name, _)| name.to_lowercase()).collect();
        let origin = format!("{}://{authority}", url.scheme());
        self.add("upstream", format!("{origin}{}", outbound.target));
        (self.outcome.upstream, self.outcome.path) = (Some(origin), Some(outbound.target.into()));
        self.add("path", outbound.target);
        self.add("Host", String::from_utf8_lossy(outbound.field(name::HOST).unwrap_or_default()));
        let verifies = spec.tls.ca.is_some() || !spec.tls.insecure;
        let tls = match (url.https, verifies) {
            (false, _) => "",
            (true, true) => " over TLS, verified",
            (true, false) => " over TLS, not verified",
        };
        self.add("protocol", format!("{}{tls}", if is_grpc { "HTTP/2" } else { "HTTP/1.1" }));
        if !spec.upstreams.is_empty() {
            self.add("one of", spec.describe_action());
        }
        if let Some(check) = &spec.health_check {
            self.add("checked", format!("GET {} every {}", check.path, check.interval));
        }
        if let Some(fault) = &forward.proxy.fault {
            let delay =
                fault.delay.iter().map(|it| format!("{} of requests are first held for {}", it.share, it.duration));
            let error = fault.error.iter().map(|it| format!("{} get {} instead", it.share, it.status.0));
            self.add("fault", delay.chain(error).collect::<Vec<_>>().join("; "));
        }
        if let Some(folder) = table.config.spool.dir.as_ref().filter(|_| spec.is_spooled()) {
            self.add("spool", format!("a POST that its source does not take is stored in {}", folder.display()));
        }
        if !names.is_empty() {
            self.add("sets", Vec::from_iter(names).join(", "));
        }
        self.destination =
            Some(Destination { route: forward.route.index, host: forward.host.clone(), is_http2: is_grpc });
    }
}
