//! The part of the model that describes one route.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::AccessRule;
use super::address::{HostPattern, Network, deserialize_hosts, serialize_hosts};
use super::auth::ForwardAuth;
use super::balancing::{HealthCheck, Member, MemberEntry};
use super::compression::Compression;
use super::fault::Fault;
use super::folder::Folder;
use super::forms::{OnByDefault, is_default, not_null, or_default, short_or_long, written};
use super::limit::{Concurrency, RateLimit};
use super::media_types::Charset;
use super::on_error::ErrorRoute;
use super::reply::{Cors, MethodRule, Reply, ResponseHeader};
use super::rewrite::{CookieRewrites, RedirectRewrite, Rewrite};
use super::role::Role;
use super::scalar::{FieldName, MethodName, Pattern, UrlPath};
use super::script::Step;
use super::shared_list::SharedList;
use super::template::Template;
use super::timeouts::RouteTimeouts;
use super::tls::UpstreamTls;
use super::units::Size;
use super::url::UpstreamUrl;
use crate::config::error::Place;

/// Which requests a route takes, and what happens to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct Route {
    /// Names the route in logs, metrics and overrides.
    pub name: String,
    /// Makes it one more route to that service of the runtime. A route that has such a name needs none.
    #[serde(skip_serializing_if = "is_default")]
    pub role: Role,
    /// `false` removes the route; useful in overrides.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: OnByDefault,
    /// The site that the route belongs to. Without one, it belongs to all.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "String")]
    pub site: Option<String>,
    /// Take only requests for one of these hosts. With an empty list the route takes none.
    #[serde(
        skip_serializing_if = "is_default",
        deserialize_with = "deserialize_hosts",
        serialize_with = "serialize_hosts"
    )]
    pub hosts: Vec<HostPattern>,

    /// Take this path alone.
    #[serde(skip_serializing_if = "is_default")]
    pub exact: Option<UrlPath>,
    /// Take this path and all below it. A segment written `{name}` captures one segment.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: Option<UrlPath>,
    /// Take every path that starts with this text, as an nginx prefix does.
    #[serde(skip_serializing_if = "is_default")]
    pub raw_prefix: Option<UrlPath>,
    /// Take paths in which this regular expression finds a match.
    #[serde(skip_serializing_if = "is_default")]
    pub regex: Option<Pattern>,
    /// When this is the longest prefix, try no regex.
    #[serde(rename = "final", skip_serializing_if = "is_default")]
    pub is_final: bool,
    /// Try the `regex` only for some paths, as nginx does in a nested location.
    #[serde(skip_serializing_if = "is_default")]
    pub within: Option<Box<Within>>,
    /// Also take native gRPC calls to `/<package>.<Service>/<Method>`, outside the route's path.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub grpc_packages: Vec<String>,
    /// Clients get 404; only an error, a step or a `uri` leads here. Such a route needs no path.
    #[serde(skip_serializing_if = "is_default")]
    pub internal: bool,

    /// Where requests go. The host may hold captures, each of which must be one DNS label.
    #[serde(skip_serializing_if = "is_default")]
    pub upstream: Option<UpstreamUrl>,
    /// Several upstreams, which share the requests by weight.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "short_or_long")]
    #[schemars(with = "Vec<MemberEntry>")]
    pub upstreams: Vec<Member>,
    #[serde(skip_serializing_if = "is_default")]
    pub health_check: Option<Box<HealthCheck>>,
    /// Answer without an upstream.
    #[serde(skip_serializing_if = "is_default")]
    pub respond: Option<Box<Reply>>,
    /// Serve the files of a folder.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Option<Box<Folder>>,
    /// Treat some methods differently. These answers come before the access rules.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub by_method: IndexMap<MethodName, MethodRule>,
    /// Run in order, after `allowFrom` and `denyPaths` but before `access` and `forwardAuth`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub steps: Vec<Step>,

    /// Remove the prefix from the path, and put it back in redirects.
    #[serde(skip_serializing_if = "is_default")]
    pub strip_prefix: bool,
    /// Replace the matched prefix with this text.
    #[serde(skip_serializing_if = "is_default")]
    pub replace_prefix: Option<UrlPath>,
    /// The first rule that matches gives the upstream's path.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub rewrite: Vec<Rewrite>,
    /// The whole path and query to send.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<Template>,

    /// Send this method instead of the client's.
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<MethodName>,
    /// `false` sends the request without its body.
    #[serde(skip_serializing_if = "is_default")]
    pub send_body: OnByDefault,
    /// `false` sends none of the client's headers.
    #[serde(skip_serializing_if = "is_default")]
    pub send_headers: OnByDefault,
    /// Send the client's `Host` instead of the upstream's own.
    #[serde(skip_serializing_if = "is_default")]
    pub preserve_host: bool,
    /// Append to `X-Forwarded-For`, and set `X-Forwarded-Proto` and `-Host` if they are missing.
    #[serde(skip_serializing_if = "is_default")]
    pub forwarded_headers: OnByDefault,
    /// In the route's headers and replies, `{path}` and captures are decoded, as nginx's `$uri` and `$1` are.
    #[serde(skip_serializing_if = "is_default")]
    pub decode_variables: bool,
    /// Request headers to set. An empty value removes the header.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub set_headers: IndexMap<FieldName, Template>,
    /// Reply headers to replace, after the top-level ones. An empty value removes the header.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub set_response_headers: IndexMap<FieldName, Template>,
    /// Headers to add to replies, after that.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub response_headers: Vec<ResponseHeader>,
    /// Turn the upstream's redirects into ones that the client can follow.
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_location: OnByDefault,
    /// Rules for the upstream's redirects. The first that fits is used, in place of `rewriteLocation`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub rewrite_redirects: Vec<RedirectRewrite>,
    #[serde(skip_serializing_if = "is_default")]
    pub rewrite_cookies: Option<Box<CookieRewrites>>,
    #[serde(skip_serializing_if = "is_default")]
    pub charset: Option<Box<Charset>>,
    /// Redirect requests that came neither over TLS nor with `X-Forwarded-Proto: https` to this port.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "u16")]
    pub redirect_to_https: Option<u16>,
    /// Give such requests 403 instead.
    #[serde(skip_serializing_if = "is_default")]
    pub require_https: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub tls: UpstreamTls,
    /// Pin each client to one address of a headless Service, with a cookie of this name.
    #[serde(skip_serializing_if = "is_default")]
    pub affinity_cookie: Option<Box<FieldName>>,

    /// Paths that get 403, as the client writes them. They end at segment boundaries and ignore case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub deny_paths: Vec<UrlPath>,
    /// If given, every other client gets 403. An empty list lets nobody in.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "written")]
    #[schemars(with = "Vec<Network>")]
    pub allow_from: Option<SharedList<Network>>,
    /// Rules in order: the first that names the client decides. Without any `deny`, only those named get in.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "written")]
    #[schemars(with = "Vec<AccessRule>")]
    pub access: Option<SharedList<AccessRule>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "ForwardAuth")]
    pub forward_auth: Option<Box<ForwardAuth>>,
    /// A request that a step hands on meets neither `access`, the limits nor `forwardAuth` of this route, as in nginx.
    #[serde(skip_serializing_if = "is_default")]
    pub steps_skip_guards: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "RateLimit")]
    pub rate_limit: Option<Box<RateLimit>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "not_null")]
    #[schemars(with = "Concurrency")]
    pub concurrency: Option<Box<Concurrency>>,

    /// Whether the spool stores the POSTs that its upstream does not take. The default is `true` for the route `events`.
    #[serde(skip_serializing_if = "is_default")]
    pub spool: Option<bool>,

    /// Answer the router's own 502 and 504 with CORS headers, so that browsers show the real error.
    #[serde(skip_serializing_if = "is_default")]
    pub cors_on_error: Option<Box<Cors>>,
    /// Hand errors to another route.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub on_error: Vec<ErrorRoute>,

    /// Replaces `limits.bodySize`.
    #[serde(skip_serializing_if = "is_default")]
    pub body_size: Option<Size>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub timeouts: RouteTimeouts,
    /// Replaces the top-level `compression`.
    #[serde(skip_serializing_if = "is_default")]
    pub compression: Option<Box<Compression>>,
    /// `false` leaves the route's requests out of the access log.
    #[serde(skip_serializing_if = "is_default")]
    pub access_log: OnByDefault,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub fault: Fault,

    /// `dev --route` sets it. The upstream takes itself for the whole site, so its cookies, and its redirects to the
    /// client's host, are moved under the route.
    #[serde(skip)]
    pub is_mounted: bool,
    /// Where the route was written, for error messages.
    #[serde(skip)]
    pub place: Place,
    /// Where its path was written, if overrides have changed its other keys since.
    #[serde(skip)]
    pub path_place: Place,
}

/// The paths for which a route's regex is tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Within {
    /// If any are given, the longest prefix that fits the path must be one of them. It may be `final`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub prefixes: Vec<UrlPath>,
    /// Each of these must find a match in the path too.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub regexes: Vec<Pattern>,
}

impl Route {
    /// Its rules for the upstream's redirects and cookies.
    pub fn reply_rewrites(&self) -> impl Iterator<Item = &RedirectRewrite> {
        let of_cookies = self.rewrite_cookies.iter().flat_map(|rules| rules.paths.iter().chain(&rules.domains));
        self.rewrite_redirects.iter().chain(of_cookies)
    }

    /// The route's path or regex, as it was written.
    pub fn path_text(&self) -> Option<&str> {
        let path = self.exact.as_ref().or(self.prefix.as_ref()).or(self.raw_prefix.as_ref());
        path.map(UrlPath::as_str).or(self.regex.as_ref().map(Pattern::as_str))
    }

    pub fn place_of_path(&self) -> &Place {
        if self.path_place.is_known() { &self.path_place } else { &self.place }
    }

    /// Whether it has any of the guards that come after its steps.
    pub fn has_guard(&self) -> bool {
        self.access.is_some() || self.forward_auth.is_some() || self.rate_limit.is_some() || self.concurrency.is_some()
    }

    /// The URL of its upstream, or of each of several.
    pub fn urls(&self) -> impl Iterator<Item = &UpstreamUrl> + Clone {
        self.upstream.iter().chain(self.upstreams.iter().map(|member| &member.url))
    }

    /// Makes `url` the route's only upstream, in place of whatever served its requests. All other keys stay.
    pub fn send_to(&mut self, url: UpstreamUrl) {
        (self.upstream, self.upstreams, self.respond, self.files) = (Some(url), Vec::new(), None, None);
    }

    /// The names by which options mean this route: its own, and that of its role. An nginx file may have several routes
    /// of one role, as when two servers both lead to Workflows.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.role.name().filter(|name| *name != self.name).into_iter().chain([self.name.as_str()])
    }

    /// Whether it takes webhooks, which their senders never send again.
    pub fn takes_webhooks(&self) -> bool {
        self.role == Role::Events || self.spool == Some(true)
    }

    /// Whether the spool, if there is one, stores its webhooks.
    pub fn is_spooled(&self) -> bool {
        self.takes_webhooks() && self.spool != Some(false) && self.urls().next().is_some()
    }

    pub fn access_rules(&self) -> &[AccessRule] {
        self.access.as_deref().unwrap_or_default()
    }

    /// The answers that it gives itself, without those of its steps.
    pub fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.respond.as_deref().into_iter().chain(self.by_method.values().filter_map(|rule| rule.respond.as_ref()))
    }

    /// The route's path with its kind, such as `prefix /workflows/`.
    pub fn describe_match(&self) -> String {
        let kind = match self {
            Self { exact: Some(_), .. } => "exact",
            Self { regex: Some(_), .. } => "regex",
            Self { is_final: true, .. } => "final prefix",
            _ => "prefix",
        };
        self.path_text().map_or("by name only".into(), |path| format!("{kind} {path}"))
    }

    /// The upstream's URL, the folder, or the status that the route answers with; and whom it asks first.
    pub fn describe_action(&self) -> String {
        let asked = self.forward_auth.as_ref().map(|auth| format!(", after asking {}", auth.describe_service()));
        self.describe_handler() + &asked.unwrap_or_default()
    }

    fn describe_handler(&self) -> String {
        match (&self.upstream, &self.respond) {
            (Some(url), _) => url.to_string(),
            _ if !self.upstreams.is_empty() => {
                self.upstreams.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            }
            (None, reply) => match &self.files {
                Some(folder) => format!("files in {}", folder.root.display()),
                None => format!("answers {}", reply.as_ref().map_or(404, |reply| reply.status.0.as_u16())),
            },
        }
    }
}
