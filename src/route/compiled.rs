//! One route, in the form that requests use. Whatever does not depend on a request is worked out here, at load.

use http::{HeaderName, Method, StatusCode};

use super::built_in::{auth_route, cors_route};
use super::context::{Context, Destination};
use super::extras::ExtraRules;
use super::folder::Folder;
use super::guard::Guard;
use super::limit::Limits;
use super::matcher::{Matcher, best_fit};
use super::reply::Reply;
use super::reply_header::ReplyHeader;
use super::rewrite::Rewrite;
use super::script::Step;
use super::trail::Spelling;
use super::value_template::ValueTemplate;
use crate::config::{self, Compression, ErrorStatus, Fault, ForwardAuth, HostPattern, UpstreamUrl};

/// What answers in place of some errors.
pub struct Fallback {
    statuses: Vec<StatusCode>,
    pub to: Destination,
    /// Whether the upstream's own statuses count too.
    pub from_upstream: bool,
    pub status: Option<ErrorStatus>,
}

pub struct Route {
    /// Its position in `Table::routes`.
    pub index: usize,
    pub matcher: Matcher,
    pub handler: Handler,
    /// Clients get 404; only the configuration leads here.
    pub is_internal: bool,
    pub webhooks: Webhooks,
    hosts: Vec<HostPattern>,
    pub(super) plain_http: PlainHttp,
    pub(super) guard: Option<Box<Guard>>,
    pub(super) limits: Option<Box<Limits>>,
    by_method: Vec<MethodRule>,
    pub(super) reply_headers: Vec<ReplyHeader>,
    pub(super) replaced_headers: Vec<ReplyHeader>,
    pub(super) fallbacks: Vec<Fallback>,
    pub(super) steps: Vec<Step>,
    pub(super) auth: Option<Box<Auth>>,
    /// Whether its requests may go on elsewhere, or wait for an auth service, and so need a `Trail`.
    pub(super) needs_trail: bool,
    pub(super) spelling: Spelling,
}

/// A route's `forwardAuth`.
pub struct Auth {
    pub spec: ForwardAuth,
    pub(super) service: Destination,
}

/// What a route does for webhooks, beyond passing them on.
#[derive(Clone, Copy, PartialEq)]
pub enum Webhooks {
    NotExpected,
    /// Those that are lost are counted.
    Counted,
    /// If the router has a spool, it stores those that cannot be sent.
    Spooled,
}

pub enum Handler {
    Proxy(Box<Proxy>),
    Respond(Box<Reply>),
    Files(Box<Folder>),
}

pub struct Proxy {
    /// The upstream's URL. Of several upstreams it is the first, and they all have the same path.
    pub url: UpstreamUrl,
    pub(super) rewrite: Rewrite,
    pub(super) set_headers: Vec<(HeaderName, ValueTemplate)>,
    pub preserve_host: bool,
    pub forwarded_headers: bool,
    pub rewrite_location: bool,
    pub affinity_cookie: Option<String>,
    /// `None` if the top-level rules apply.
    pub compression: Option<Box<Compression>>,
    pub fault: Option<Box<Fault>>,
    pub(super) extras: Option<Box<ExtraRules>>,
}

/// What a request gets that came without TLS.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainHttp {
    Served,
    Redirected { port: u16 },
    Refused,
}

pub struct MethodRule {
    method: Method,
    pub reply: Option<Reply>,
    /// If there are any, they replace the route's.
    pub reply_headers: Vec<ReplyHeader>,
}

impl Route {
    pub(super) fn new(index: usize, spec: &config::Route, context: &Context<'_>) -> Self {
        let config = context.config;
        let not_found = config::Reply::with_status(StatusCode::NOT_FOUND);
        let method_rule = |(name, rule): (&config::MethodName, &config::MethodRule)| MethodRule {
            method: name.0.clone(),
            reply: rule.respond.as_ref().map(|reply| Reply::new(reply, config)),
            reply_headers: ReplyHeader::added(&rule.response_headers),
        };
        Self {
            index,
            matcher: Matcher::new(spec),
            handler: match (spec.urls().next(), &spec.files) {
                (Some(url), _) => {
                    Handler::Proxy(Proxy::new(url.with_cluster_domain(&config.cluster_domain), spec).into())
                }
                (None, Some(folder)) => Handler::Files(Folder::new(folder, spec, context).into()),
                (None, None) => {
                    Handler::Respond(Reply::new(spec.respond.as_ref().unwrap_or(&not_found), config).into())
                }
            },
            is_internal: spec.internal,
            webhooks: match spec {
                _ if spec.is_spooled() => Webhooks::Spooled,
                _ if spec.takes_webhooks() => Webhooks::Counted,
                _ => Webhooks::NotExpected,
            },
            hosts: spec.hosts.clone(),
            plain_http: match spec.redirect_to_https {
                Some(port) => PlainHttp::Redirected { port },
                None if spec.require_https => PlainHttp::Refused,
                None => PlainHttp::Served,
            },
            guard: Guard::new(spec),
            limits: Limits::new(spec),
            by_method: spec.by_method.iter().map(method_rule).collect(),
            reply_headers: ReplyHeader::added(&spec.response_headers),
            replaced_headers: ReplyHeader::replacing(&spec.set_response_headers),
            fallbacks: Fallback::compile(spec, context),
            steps: Step::compile(&spec.steps, context),
            auth: spec.forward_auth.as_deref().map(|auth| {
                let service = match auth_route(spec) {
                    Some(own) => Destination::Route(context.position(&own.name)),
                    None => Destination::Uri(auth.uri.clone().unwrap_or_default()),
                };
                Box::new(Auth { spec: auth.clone(), service })
            }),
            spelling: if spec.decode_variables { Spelling::Decoded } else { Spelling::Sent },
            needs_trail: !spec.steps.is_empty()
                || spec.forward_auth.is_some()
                || spec.files.is_some()
                || spec
                    .on_error
                    .iter()
                    .any(|entry| entry.uri.is_some() || entry.route.iter().any(|it| context.reads_captures(it))),
        }
    }

    /// What answers in place of an error.
    pub fn fallback(&self, status: StatusCode) -> Option<&Fallback> {
        self.fallbacks.iter().find(|fallback| fallback.statuses.contains(&status))
    }

    #[inline]
    pub fn proxy(&self) -> Option<&Proxy> {
        if let Handler::Proxy(proxy) = &self.handler { Some(proxy) } else { None }
    }

    #[inline]
    pub(super) fn rule_for(&self, method: &Method) -> Option<&MethodRule> {
        self.by_method.iter().find(|rule| rule.method == method)
    }

    /// The answer that the route itself gives to a method, if it gives one.
    pub(super) fn reply_for(&self, method: &Method) -> Option<&Reply> {
        let own = if let Handler::Respond(reply) = &self.handler { Some(&**reply) } else { None };
        self.rule_for(method).and_then(|rule| rule.reply.as_ref()).or(own)
    }

    #[inline]
    pub(super) fn host_fit(&self, host: &str) -> Option<usize> {
        if self.hosts.is_empty() { Some(0) } else { best_fit(&self.hosts, host) }
    }
}

impl Fallback {
    fn compile(spec: &config::Route, context: &Context<'_>) -> Vec<Self> {
        let listed = spec.on_error.iter().filter_map(|entry| {
            Some(Self {
                statuses: entry.statuses.iter().map(|status| status.0).collect(),
                to: context.destination(&entry.route, &entry.uri)?,
                from_upstream: entry.from_upstream,
                status: entry.status,
            })
        });
        let cors = cors_route(spec).map(|route| Self {
            statuses: vec![StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT],
            to: Destination::Route(context.position(&route.name)),
            from_upstream: false,
            status: None,
        });
        listed.chain(cors).collect()
    }
}

impl Proxy {
    fn new(url: UpstreamUrl, spec: &config::Route) -> Self {
        let set_headers = spec.set_headers.iter().map(|(name, value)| (name.header.clone(), ValueTemplate::new(value)));
        Self {
            url,
            rewrite: Rewrite::new(spec),
            set_headers: set_headers.collect(),
            preserve_host: spec.preserve_host,
            forwarded_headers: spec.forwarded_headers.0,
            rewrite_location: spec.rewrite_location.0,
            affinity_cookie: spec.affinity_cookie.as_ref().map(ToString::to_string),
            compression: spec.compression.clone().map(Box::new),
            fault: (spec.fault != Fault::default()).then(|| spec.fault.clone().into()),
            extras: ExtraRules::new(spec),
        }
    }
}
