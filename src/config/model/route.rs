//! The part of the model that describes one route.

use std::net::IpAddr;
use std::path::PathBuf;

use http::Method;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{HostPattern, Network};
use super::auth::ForwardAuth;
use super::balancing::{HealthCheck, Member, MemberEntry};
use super::certificate::Certificate;
use super::compression::Compression;
use super::folder::Folder;
use super::forms::{is_default, or_default, short_or_long};
use super::limit::{Concurrency, RateLimit};
use super::on_error::ErrorRoute;
use super::scalar::{FieldName, MethodName, Pattern, Status, UrlPath};
use super::script::Step;
use super::template::Template;
use super::units::{Period, Share, Size};
use super::url::UpstreamUrl;
use crate::config::error::Place;

/// A switch that is on unless the file turns it off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct OnByDefault(pub bool);

impl Default for OnByDefault {
    fn default() -> Self {
        Self(true)
    }
}

/// Which requests a route takes, and what happens to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct Route {
    /// Names the route in logs, metrics and overrides.
    pub name: String,
    /// `false` removes the route; useful in overrides.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: OnByDefault,
    /// The site that the route belongs to. Without one, it belongs to all.
    #[serde(skip_serializing_if = "is_default")]
    pub site: Option<String>,
    /// Take only requests for one of these hosts.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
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
    pub respond: Option<Reply>,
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
    /// Redirect requests that came neither over TLS nor with `X-Forwarded-Proto: https` to this port.
    #[serde(skip_serializing_if = "is_default")]
    pub redirect_to_https: Option<u16>,
    /// Give such requests 403 instead.
    #[serde(skip_serializing_if = "is_default")]
    pub require_https: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub tls: UpstreamTls,
    /// Pin each client to one address of a headless Service, with a cookie of this name.
    #[serde(skip_serializing_if = "is_default")]
    pub affinity_cookie: Option<FieldName>,

    /// Paths that get 403, as the client writes them. They end at segment boundaries and ignore case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub deny_paths: Vec<UrlPath>,
    /// If given, every other client gets 403.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub allow_from: Vec<Network>,
    /// Rules in order, as in nginx: the first that names the client decides. `allowFrom` applies as well.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub access: Vec<AccessRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub forward_auth: Option<Box<ForwardAuth>>,
    #[serde(skip_serializing_if = "is_default")]
    pub rate_limit: Option<Box<RateLimit>>,
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<Box<Concurrency>>,

    /// Whether the spool stores its POSTs while the upstream is down. The default is `true` if its name starts with `events`.
    #[serde(skip_serializing_if = "is_default")]
    pub spool: Option<bool>,

    /// Answer the router's own 502 and 504 with CORS headers, so that browsers show the real error.
    #[serde(skip_serializing_if = "is_default")]
    pub cors_on_error: Option<Cors>,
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
    pub compression: Option<Compression>,
    /// `false` leaves the route's requests out of the access log.
    #[serde(skip_serializing_if = "is_default")]
    pub access_log: OnByDefault,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub fault: Fault,

    /// Where the route was written, for error messages.
    #[serde(skip)]
    pub place: Place,
}

impl Route {
    /// The route's path or regex, as it was written.
    pub fn path_text(&self) -> Option<&str> {
        let path = self.exact.as_ref().or(self.prefix.as_ref()).or(self.raw_prefix.as_ref());
        path.map(UrlPath::as_str).or(self.regex.as_ref().map(Pattern::as_str))
    }

    /// The URL of its upstream, or of each of several.
    pub fn urls(&self) -> impl Iterator<Item = &UpstreamUrl> + Clone {
        self.upstream.iter().chain(self.upstreams.iter().map(|member| &member.url))
    }

    /// Whether it takes webhooks, which their senders never send again.
    pub fn takes_webhooks(&self) -> bool {
        self.name.starts_with("events") || self.spool == Some(true)
    }

    /// Whether the spool, if there is one, stores its webhooks.
    pub fn is_spooled(&self) -> bool {
        self.takes_webhooks() && self.spool != Some(false) && self.urls().next().is_some()
    }

    /// Its own answers, but for those of its steps.
    pub fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.respond.iter().chain(self.by_method.values().filter_map(|rule| rule.respond.as_ref()))
    }

    /// The values of the headers that the route gives its replies.
    pub fn reply_headers(&self) -> impl Iterator<Item = &Template> {
        let added = self.response_headers.iter().chain(self.by_method.values().flat_map(|rule| &rule.response_headers));
        let own = self.replies().flat_map(|reply| reply.location.iter().chain(&reply.content_type));
        added.map(|header| &header.value).chain(own)
    }

    /// Those, and the bodies.
    pub fn reply_templates(&self) -> impl Iterator<Item = &Template> {
        self.reply_headers().chain(self.replies().filter_map(|reply| reply.body.as_ref()))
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

/// An answer that the router gives itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Reply {
    /// 444 closes the connection without an answer.
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Template>,
    /// A file that holds the body, which is sent as it is. It is read again when it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub body_file: Option<PathBuf>,
    /// Of the body; by default `text/plain`, or what the file's extension says.
    #[serde(skip_serializing_if = "is_default")]
    pub content_type: Option<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<Template>,
}

impl Reply {
    pub fn with_status(status: http::StatusCode) -> Self {
        Self { status: Status(status), ..Self::default() }
    }
}

/// What differs for one method.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MethodRule {
    #[serde(skip_serializing_if = "is_default")]
    pub respond: Option<Reply>,
    /// If given, these replace the route's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub response_headers: Vec<ResponseHeader>,
}

/// A header to add to replies. An empty one removes it. A comma-separated `Access-Control-Allow-Origin` lists the allowed origins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResponseHeader {
    pub name: FieldName,
    pub value: Template,
    /// Also add it to errors, not only to successes and redirects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub always: bool,
}

/// Replaces the path when `regex` finds a match in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    pub regex: Pattern,
    /// The new path. The client's query follows any given here, unless this ends in `?`.
    pub to: Template,
}

/// TLS to an `https` upstream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UpstreamTls {
    /// Accept any certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// A PEM file of authorities to trust instead of the system's. With it, the certificate is always verified.
    #[serde(skip_serializing_if = "is_default")]
    pub ca: Option<PathBuf>,
    /// The name to ask for and verify, instead of the upstream's host.
    #[serde(skip_serializing_if = "is_default")]
    pub server_name: Option<String>,
    /// Presented to the upstream.
    #[serde(skip_serializing_if = "is_default")]
    pub client_certificate: Option<Certificate>,
}

/// One of `allow` and `deny`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessRule {
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Option<Network>,
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Option<Network>,
    /// The rule is for these methods alone.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub methods: Vec<MethodName>,
    /// The rule is for all other methods.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub except_methods: Vec<MethodName>,
}

impl AccessRule {
    pub fn applies_to(&self, client: IpAddr, method: &Method) -> bool {
        let lists = |methods: &[MethodName]| methods.iter().any(|name| name.0 == method);
        let names_method = (self.methods.is_empty() || lists(&self.methods)) && !lists(&self.except_methods);
        names_method && self.allow.or(self.deny).is_some_and(|network| network.contains(client))
    }
}

/// CORS headers. The defaults are app-proxy's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cors {
    /// The reply names the request's origin if it is one of these.
    #[serde(deserialize_with = "or_default")]
    pub origins: Vec<String>,
    pub methods: String,
    pub headers: String,
    pub credentials: bool,
}

impl Default for Cors {
    fn default() -> Self {
        Self {
            origins: vec!["https://g.codefresh.io".into()],
            methods: "GET,HEAD,PUT,PATCH,POST,DELETE".into(),
            headers: "content-type,x-access-token".into(),
            credentials: true,
        }
    }
}

/// Changes the upstream's `Location` and `Refresh`. It takes one of `prefix` and `regex`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedirectRewrite {
    /// A URL that starts with this gets `to` in its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: Option<Template>,
    /// A URL in which this finds a match is replaced by `to`, which can use its groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regex: Option<Pattern>,
    pub to: Template,
}

/// Replaces the top-level `timeouts` of the same names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RouteTimeouts {
    #[serde(skip_serializing_if = "is_default")]
    pub connect: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub response: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub silence: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub upload: Option<Period>,
    /// For the upstream to take the next bytes of a request body. The default is `response`.
    #[serde(skip_serializing_if = "is_default")]
    pub send: Option<Period>,
}

/// Trouble to inject, for load tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fault {
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<InjectedDelay>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<InjectedError>,
}

/// Holds a share of the requests back before they are forwarded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectedDelay {
    pub duration: Period,
    pub share: Share,
}

/// Answers a share of the requests with an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectedError {
    pub status: Status,
    pub share: Share,
}
