//! One route, in the form that requests use. Whatever does not depend on a request is worked out here, at load.

use std::sync::Arc;

use http::{HeaderName, Method, StatusCode};

use super::access_rules::AccessRules;
use super::built_in::{auth_route, cors_route};
use super::context::{Context, Destination};
use super::extras::ExtraRules;
use super::folder::Folder;
use super::limit::Limit;
use super::matcher::{Matcher, best_fit};
use super::reply::Reply;
use super::reply_header::ReplyHeader;
use super::rewrite::Rewrite;
use super::scope::Scope;
use super::script::Step;
use super::trail::Purpose;
use super::trie::Segments;
use super::value::Spelling;
use super::value_template::ValueTemplate;
use crate::config::{self, Compression, ErrorStatus, Fault, FieldName, ForwardAuth, HostPattern, Refusal, UpstreamUrl};
use crate::message::Name;

/// What answers in place of some errors.
pub struct Fallback {
    statuses: Vec<StatusCode>,
    pub to: Destination,
    /// Whether the upstream's own statuses count too.
    pub from_upstream: bool,
    pub status: Option<ErrorStatus>,
    pub as_in_nginx: bool,
    /// What answers if the value of `to` is no path.
    pub(super) if_no_path: Option<Box<Self>>,
    /// Whether the other route does nothing but give a `respond`, which anybody may see.
    pub is_own_reply: bool,
    /// Whether it also stands in for the auth service. Its outage is not the upstream's, even if the status is the same.
    pub covers_sign_in: bool,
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
    pub(super) within: Option<Box<config::Within>>,
    pub(super) plain_http: PlainHttp,
    pub(super) access: Option<Arc<AccessRules>>,
    /// In the order that a request meets them.
    pub(super) guards: Vec<Guard>,
    pub(super) step_order: StepOrder,
    by_method: Vec<MethodRule>,
    reply_headers: Vec<ReplyHeader>,
    pub(super) replaced_headers: Vec<ReplyHeader>,
    pub(super) fallbacks: Vec<Fallback>,
    pub(super) steps: Vec<Step>,
    spelling: Spelling,
}

pub enum Guard {
    Access(Arc<AccessRules>),
    Limit(Box<Limit>),
    SignIn(Box<Auth>),
}

/// Whether a request that a route's steps hand on meets that route's guards.
#[derive(Clone, Copy, PartialEq)]
pub enum StepOrder {
    BehindGuards,
    /// It does not, as in nginx.
    BeforeGuards,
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
    /// The headers that an auth service supplies to the same upstream on other routes. No client may send them here.
    pub(super) identity_headers: Vec<HeaderName>,
    pub(super) set_headers: Vec<(FieldName, ValueTemplate)>,
    pub preserve_host: bool,
    pub forwarded_headers: bool,
    pub rewrite_location: bool,
    pub is_mounted: bool,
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
        let access = AccessRules::new(spec).map(Arc::from);
        let sign_in = spec.forward_auth.as_deref().map(|auth| {
            let service = match auth_route(spec) {
                Some(own) => Destination::Route(context.position(&own.name)),
                None => Destination::Uri(auth.uri.clone().unwrap_or_default()),
            };
            Guard::SignIn(Box::new(Auth { spec: auth.clone(), service }))
        });
        let rules = access.clone().filter(|_| spec.access.is_some()).map(Guard::Access);
        let limits = Limit::of(spec).map(|limit| Guard::Limit(limit.into()));
        Self {
            index,
            matcher: Matcher::new(spec, context.regexes_after(spec)),
            handler: match (spec.urls().next(), &spec.files) {
                (Some(url), _) => {
                    Handler::Proxy(Proxy::new(url.with_cluster_domain(&config.cluster_domain), spec, context).into())
                }
                (None, Some(folder)) => Handler::Files(Folder::new(folder, spec, context).into()),
                (None, None) => {
                    Handler::Respond(Reply::new(spec.respond.as_deref().unwrap_or(&not_found), config).into())
                }
            },
            is_internal: spec.internal,
            webhooks: match spec {
                _ if spec.is_spooled() => Webhooks::Spooled,
                _ if spec.takes_webhooks() => Webhooks::Counted,
                _ => Webhooks::NotExpected,
            },
            hosts: spec.hosts.clone(),
            within: spec.within.clone(),
            plain_http: match spec.redirect_to_https {
                Some(port) => PlainHttp::Redirected { port },
                None if spec.require_https => PlainHttp::Refused,
                None => PlainHttp::Served,
            },
            access,
            guards: rules.into_iter().chain(limits).chain(sign_in).collect(),
            step_order: if spec.steps_skip_guards { StepOrder::BeforeGuards } else { StepOrder::BehindGuards },
            by_method: spec.by_method.iter().map(method_rule).collect(),
            reply_headers: ReplyHeader::added(&spec.response_headers),
            replaced_headers: ReplyHeader::replacing(&spec.set_response_headers)
                .into_iter()
                .chain(spec.charset.as_deref().map(ReplyHeader::charset))
                .collect(),
            fallbacks: Fallback::compile(spec, context),
            steps: Step::compile(&spec.steps, context),
            spelling: Spelling::of(spec.decode_variables),
        }
    }

    /// Makes the trail this route's. `segments` are those that its prefix has captured.
    #[inline]
    pub(super) fn receive<'t>(&'t self, scope: &mut Scope<'t, '_>, segments: &Segments) {
        scope.capture_match(&self.matcher, segments);
        let trail = &mut *scope.trail;
        trail.has_left_prefix = false;
        (trail.upstream, trail.spelling) = (self.proxy().map(|proxy| &proxy.url), self.spelling);
        if let Some(auth) = self.auth().filter(|_| trail.purpose != Purpose::Authorize) {
            trail.auth_headers.extend(auth.spec.copy_headers.iter().map(|name| (Name::new(name.as_str()), None)));
        }
    }

    #[inline]
    pub(super) fn auth(&self) -> Option<&Auth> {
        if let Some(Guard::SignIn(auth)) = self.guards.last() { Some(auth) } else { None }
    }

    /// The zones of its limits.
    pub(super) fn zones(&self) -> impl Iterator<Item = u64> {
        self.guards.iter().filter_map(|guard| if let Guard::Limit(limit) = guard { Some(limit.zone) } else { None })
    }

    /// The headers that it adds to the reply to a method.
    #[inline]
    pub(super) fn reply_headers(&self, method: &Method) -> &[ReplyHeader] {
        self.rule_for(method).map(|rule| &rule.reply_headers).filter(|it| !it.is_empty()).unwrap_or(&self.reply_headers)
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
        let way = |entry: &config::ErrorRoute, route: &Option<String>| {
            Some(Self {
                statuses: entry.statuses.iter().map(|status| status.0).collect(),
                to: context.destination(route, &entry.uri)?,
                from_upstream: entry.from_upstream,
                status: entry.status,
                as_in_nginx: entry.as_in_nginx,
                if_no_path: None,
                is_own_reply: route.as_ref().is_some_and(|name| context.only_responds(name)),
                covers_sign_in: spec.forward_auth.as_ref().is_some_and(|auth| auth.refusal == Refusal::Own),
            })
        };
        let listed = spec.on_error.iter().filter_map(|entry| match way(entry, &None) {
            Some(by_uri) if entry.route.is_some() => {
                Some(Self { if_no_path: way(entry, &entry.route).map(Box::new), ..by_uri })
            }
            _ => way(entry, &entry.route),
        });
        let cors = cors_route(spec).map(|route| Self {
            statuses: vec![StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT],
            to: Destination::Route(context.position(&route.name)),
            from_upstream: false,
            status: None,
            as_in_nginx: false,
            if_no_path: None,
            is_own_reply: true,
            covers_sign_in: true,
        });
        listed.chain(cors).collect()
    }
}

impl Proxy {
    fn new(url: UpstreamUrl, spec: &config::Route, context: &Context<'_>) -> Self {
        let set_headers = spec.set_headers.iter().map(|(name, value)| (name.clone(), ValueTemplate::new(value)));
        Self {
            url,
            rewrite: Rewrite::new(spec),
            identity_headers: context.identity_headers(spec),
            set_headers: set_headers.collect(),
            preserve_host: spec.preserve_host,
            forwarded_headers: spec.forwarded_headers.0,
            rewrite_location: spec.rewrite_location.0,
            is_mounted: spec.is_mounted,
            affinity_cookie: spec.affinity_cookie.as_ref().map(ToString::to_string),
            compression: spec.compression.clone(),
            fault: (spec.fault != Fault::default()).then(|| spec.fault.clone().into()),
            extras: ExtraRules::new(spec),
        }
    }
}
