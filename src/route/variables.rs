//! What each variable stands for.

use http::Method;

use super::capture::group;
use super::path::escape;
use super::scope::{MAX_VALUE, Scope};
use super::site::site_index;
use super::value::{Spelling, Value};
use crate::config::{Map, Site, Template, Variable};
use crate::failure::Cause;
use crate::message::{Name, RequestId, name};

impl<'t> Scope<'t, '_> {
    pub(super) fn write_variable(&self, variable: &Variable, out: &mut Vec<u8>) {
        let (head, peer) = (self.request.head, self.request.peer);
        let auth = || self.trail.auth.as_ref();
        let mut text = |text: &str| out.extend_from_slice(text.as_bytes());
        match variable {
            Variable::Group(_) | Variable::Named(_) => {
                out.extend_from_slice(&self.captured(variable).spelt(Spelling::Sent))
            }
            Variable::Header(name) => out.extend(self.header(name.into())),
            Variable::ClusterDomain => text(&self.config.cluster_domain),
            Variable::Host => match &*self.request.host() {
                "" => {
                    let of_site = self.site().and_then(|site| site.default_host.as_deref());
                    text(of_site.or(self.config.default_host.as_deref()).unwrap_or_default());
                }
                host => text(host),
            },
            Variable::UpstreamHost => {
                if let Some(url) = self.trail.upstream {
                    text(&(self.host_name(&url.host).unwrap_or_default() + &url.port_suffix()));
                }
            }
            Variable::RemoteAddr => text(&self.request.client_text(self.config)),
            Variable::Scheme => text(peer.scheme()),
            Variable::Method if self.trail.has_become_get => text("GET"),
            Variable::Method => text(head.method.as_str()),
            Variable::SentMethod => text(head.extensions.get::<Method>().unwrap_or(&head.method).as_str()),
            Variable::ForwardedFor => out.extend_from_slice(&self.request.forwarded_for()),
            Variable::ForwardedForClient => {
                out.extend_from_slice(&self.request.forwarded_for_with(&self.request.client_text(self.config)))
            }
            Variable::RequestUri => text(self.request.target()),
            Variable::Path => text(self.path.sent()),
            Variable::Query => text(self.query.unwrap_or_default()),
            Variable::QueryMark => text(if self.query.is_some_and(|query| !query.is_empty()) { "?" } else { "" }),
            Variable::DecodedPath => text(&self.path.decoded()),
            Variable::NormalPath => text(&escape(self.path.normal())),
            Variable::Arg(name) => {
                let mut pairs = self.query.unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
                text(pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).unwrap_or_default().1);
            }
            Variable::Cookie(name) => out.extend_from_slice(head.fields.cookie(name).unwrap_or_default()),
            Variable::Var(name) => out.extend_from_slice(&self.variable(name).spelt(Spelling::Sent)),
            Variable::RequestId => out.extend(head.extensions.get().into_iter().flat_map(RequestId::as_bytes)),
            Variable::Protocol => text(&format!("{:?}", head.version)),
            Variable::ServerName => {
                text(&self.site().and_then(|site| site.hosts.first()).map(ToString::to_string).unwrap_or_default());
            }
            Variable::ServerPort => text(&peer.local.port().to_string()),
            Variable::PeerAddr => text(&peer.text_of(peer.balancer.unwrap_or(peer.ip))),
            Variable::ProxiedAddr => text(peer.balancer.map_or("", |_| &peer.text)),
            Variable::AuthStatus => text(auth().map_or("", |answer| answer.status.as_str())),
            Variable::AuthHeader(name) => {
                out.extend(auth().iter().flat_map(|answer| answer.fields.joined(name.into())))
            }
            Variable::AuthCookie(name) => {
                out.extend_from_slice(auth().and_then(|answer| answer.fields.new_cookie(name)).unwrap_or_default());
            }
        }
    }

    fn site(&self) -> Option<&Site> {
        self.config.sites.get(site_index(self.config, self.request.peer.local, &self.request.host())?)
    }

    /// All the request's fields of one name, as one value.
    fn header(&self, name: Name<'_>) -> Vec<u8> {
        let fields = &self.request.head.fields;
        if !self.config.underscores_in_headers || name == name::COOKIE {
            return fields.joined(name);
        }
        fields
            .iter()
            .filter(|(known, _)| known.resembles(name))
            .map(|(_, value)| value)
            .collect::<Vec<_>>()
            .join(&b", "[..])
    }

    /// What a step has set, or else what a map gives.
    pub(super) fn variable(&self, name: &str) -> Value<'t> {
        if let Some((_, value)) = self.trail.values.borrow().iter().find(|(known, _)| *known == name) {
            return value.clone();
        }
        let Some((name, map)) = self.config.maps.get_key_value(name) else { return Value::Listed("") };
        let value = self.look_up(map);
        if map.once {
            self.trail.values.borrow_mut().push((name, value.clone()));
        }
        value
    }

    pub(super) fn assign(&mut self, name: &'t str, template: &'t Template) -> Result<(), Cause> {
        let value = self.value(template);
        // A value that a loop doubles must not fill the memory.
        if value.spelt(Spelling::Sent).len() > MAX_VALUE {
            return Err(Cause::HeadTooLarge);
        }
        self.trail.values.get_mut().retain(|(known, _)| *known != name);
        self.trail.values.get_mut().push((name, value));
        Ok(())
    }

    pub(super) fn value(&self, template: &'t Template) -> Value<'t> {
        Value::fill(template, |variable| self.value_of(variable))
    }

    pub(super) fn value_of(&self, variable: &Variable) -> Value<'t> {
        let written = || {
            let mut out = Vec::new();
            self.write_variable(variable, &mut out);
            out
        };
        match variable {
            Variable::Var(name) => self.variable(name),
            Variable::Group(_) | Variable::Named(_) => self.captured(variable).clone(),
            Variable::Path | Variable::DecodedPath | Variable::NormalPath => {
                Value::of_path(&written(), self.path.decoded().as_bytes(), self.path.decoding())
            }
            _ => Value::Computed(written().into()),
        }
    }

    /// A map's value for this request. The recursion ends, because validation refuses maps that read themselves.
    fn look_up(&self, map: &'t Map) -> Value<'t> {
        let from = self.value(&map.from);
        let key = from.spelt(Spelling::Tested);
        if let Some((_, value)) = map.values.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(&key)) {
            return self.value(value);
        }
        let Some((entry, groups)) = map.patterns.iter().find_map(|it| Some((it, it.regex.0.captures(&key)?))) else {
            return self.value(&map.default);
        };
        if !entry.value.variables().any(Variable::is_capture) {
            return self.value(&entry.value);
        }
        let mut length = 0;
        Value::fill(&entry.value, |variable| {
            let part = match variable {
                _ if length > MAX_VALUE => Value::of_text(b""),
                _ if entry.regex.has_group(variable) => from.part(group(&groups, variable), self.path.decoding()),
                _ => self.value_of(variable),
            };
            length += part.spelt(Spelling::Sent).len();
            part
        })
    }
}
