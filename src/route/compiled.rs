//! One route, in the form that requests use. Whatever does not depend on a request is worked out here, at load.

use http::{HeaderName, Method, StatusCode};

use super::guard::Guard;
use super::limit::Limits;
use super::matcher::{Matcher, best_fit};
use super::reply::{Reply, ReplyHeader};
use super::rewrite::Rewrite;
use super::scope::ValueTemplate;
use crate::config::{self, Compression, Config, Fault, HostPattern, UpstreamUrl};

pub struct Route {
    /// Its position in `Table::routes`.
    pub index: usize,
    pub matcher: Matcher,
    pub handler: Handler,
    /// Clients get 404; only an error leads here.
    pub is_internal: bool,
    hosts: Vec<HostPattern>,
    pub(super) plain_http: PlainHttp,
    pub(super) guard: Option<Box<Guard>>,
    pub(super) limits: Option<Box<Limits>>,
    by_method: Vec<MethodRule>,
    pub(super) reply_headers: Vec<ReplyHeader>,
    /// The route that answers for each of the router's own errors.
    pub(super) fallbacks: Vec<(StatusCode, usize)>,
}

pub enum Handler {
    Proxy(Box<Proxy>),
    Respond(Box<Reply>),
}

pub struct Proxy {
    /// The first, if there are several. They all have the same path.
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
    pub(super) fn new(
        index: usize,
        spec: &config::Route,
        fallbacks: Vec<(StatusCode, usize)>,
        config: &Config,
    ) -> Self {
        let not_found = config::Reply::with_status(StatusCode::NOT_FOUND);
        let method_rule = |(name, rule): (&config::MethodName, &config::MethodRule)| MethodRule {
            method: name.0.clone(),
            reply: rule.respond.as_ref().map(Reply::new),
            reply_headers: ReplyHeader::compile(&rule.response_headers),
        };
        Self {
            index,
            matcher: Matcher::new(spec),
            handler: match spec.urls().next() {
                Some(url) => Handler::Proxy(Proxy::new(url.with_cluster_domain(&config.cluster_domain), spec).into()),
                None => Handler::Respond(Reply::new(spec.respond.as_ref().unwrap_or(&not_found)).into()),
            },
            is_internal: spec.internal,
            hosts: spec.hosts.clone(),
            plain_http: match spec.redirect_to_https {
                Some(port) => PlainHttp::Redirected { port },
                None if spec.require_https => PlainHttp::Refused,
                None => PlainHttp::Served,
            },
            guard: Guard::new(spec),
            limits: Limits::new(spec),
            by_method: spec.by_method.iter().map(method_rule).collect(),
            reply_headers: ReplyHeader::compile(&spec.response_headers),
            fallbacks,
        }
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
        }
    }
}
