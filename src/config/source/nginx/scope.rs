//! The settings that a block inherits from the one around it.

use std::time::Duration;

use http::header;
use indexmap::IndexMap;

use super::syntax::Directive;
use super::variables::template;
use crate::config::error::{ConfigError, nearest};
use crate::config::model::{
    AccessRule, Compression, DnsServer, FieldName, LogLevel, Period, Piece, ResponseHeader, RouteTimeouts, Size,
    Status, Template,
};
use crate::config::source::budget;

/// Directives that ask for what the router always does, or that tune nginx's own buffers and compressor.
const IGNORED: [&str; 17] = [
    "proxy_http_version",
    "chunked_transfer_encoding",
    "port_in_redirect",
    "proxy_buffering",
    "proxy_buffers",
    "proxy_buffer_size",
    "proxy_busy_buffers_size",
    "gzip_comp_level",
    "gzip_vary",
    "gzip_proxied",
    "gzip_http_version",
    "gzip_disable",
    "gzip_buffers",
    "gzip_static",
    "gzip_window",
    "gzip_hash",
    "gzip_no_buffer",
];

const UNDERSTOOD: [&str; 26] = [
    "server",
    "listen",
    "server_name",
    "resolver",
    "location",
    "internal",
    "proxy_pass",
    "rewrite",
    "return",
    "add_header",
    "error_page",
    "if",
    "proxy_set_header",
    "client_max_body_size",
    "proxy_connect_timeout",
    "proxy_read_timeout",
    "proxy_send_timeout",
    "proxy_ssl_verify",
    "proxy_redirect",
    "allow",
    "deny",
    "gzip",
    "gzip_types",
    "gzip_min_length",
    "access_log",
    "error_log",
];

/// What the router has only one of, wherever the file sets it.
#[derive(Default)]
pub struct Globals {
    pub resolver: Option<Vec<DnsServer>>,
    pub valid: Option<Period>,
    pub log_level: Option<LogLevel>,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub timeouts: RouteTimeouts,
    pub body_size: Option<Size>,
    pub verify_tls: bool,
    pub rewrite_location: bool,
    pub compression: Compression,
    pub access_log: bool,
    // nginx inherits each of these lists only into a block that has no entry of its own.
    pub add_header: Vec<&'a Directive>,
    pub proxy_set_header: Vec<&'a Directive>,
    pub error_page: Vec<&'a Directive>,
    pub access: Vec<&'a Directive>,
}

impl<'a> Scope<'a> {
    /// nginx's defaults, where the router has none of its own to prefer.
    pub fn outermost() -> Self {
        Self {
            timeouts: RouteTimeouts::default(),
            body_size: None,
            verify_tls: false,
            rewrite_location: true,
            compression: Compression {
                enabled: false,
                types: vec!["text/html".into()],
                min_size: Size(20),
                ..Compression::default()
            },
            access_log: true,
            add_header: Vec::new(),
            proxy_set_header: Vec::new(),
            error_page: Vec::new(),
            access: Vec::new(),
        }
    }

    /// The scope inside a block. The caller handles the directives named in `own`; any other unknown one is refused.
    pub fn enter(&self, block: &'a [Directive], own: &[&str], globals: &mut Globals) -> Result<Self, ConfigError> {
        let list = |names: &[&str], outer: &Vec<&'a Directive>| {
            let here: Vec<_> = block.iter().filter(|directive| names.contains(&directive.name.as_str())).collect();
            if here.is_empty() { outer.clone() } else { here }
        };
        let mut scope = Self {
            add_header: list(&["add_header"], &self.add_header),
            proxy_set_header: list(&["proxy_set_header"], &self.proxy_set_header),
            error_page: list(&["error_page"], &self.error_page),
            access: list(&["allow", "deny"], &self.access),
            compression: self.compression.clone(),
            timeouts: self.timeouts.clone(),
            ..*self
        };
        if block.iter().any(|directive| directive.name == "gzip_types") {
            scope.compression.types.truncate(1);
        }
        for directive in block.iter().filter(|directive| !own.contains(&directive.name.as_str())) {
            scope.set(directive, globals)?;
            if directive.block.is_some() {
                return Err(directive.error("expected `;` at its end"));
            }
        }
        Ok(scope)
    }

    fn set(&mut self, directive: &Directive, globals: &mut Globals) -> Result<(), ConfigError> {
        let time = || directive.value("a time such as 60s", parse_time).map(Some);
        let size = || directive.value("a size such as 10m", parse_size);
        match (directive.name.as_str(), directive.words().as_slice()) {
            ("add_header" | "proxy_set_header" | "error_page", _) => {}
            ("allow" | "deny", _) => _ = access_rule(directive)?,
            ("client_max_body_size", _) => self.body_size = Some(size()?),
            ("proxy_connect_timeout", _) => self.timeouts.connect = time()?,
            ("proxy_send_timeout", _) => self.timeouts.send = time()?,
            ("proxy_read_timeout", _) => (self.timeouts.response, self.timeouts.silence) = (time()?, time()?),
            ("proxy_ssl_verify", _) => self.verify_tls = directive.flag()?,
            ("proxy_redirect", [mode @ ("off" | "default")]) => self.rewrite_location = *mode == "default",
            ("proxy_redirect", _) => return Err(directive.error("expected off or default")),
            ("gzip", _) => self.compression.enabled = directive.flag()?,
            ("gzip_min_length", _) => self.compression.min_size = size()?,
            ("gzip_types", types) => {
                refuse_swallowed(directive)?;
                self.compression.types.extend(types.iter().map(|name| name.to_ascii_lowercase()));
            }
            ("access_log", [path, ..]) => {
                refuse_swallowed(directive)?;
                self.access_log = !matches!(*path, "off" | "/dev/null");
            }
            ("error_log", [_]) => {}
            ("error_log", [_, level]) => globals.log_level = globals.log_level.or(Some(log_level(directive, level)?)),
            ("access_log" | "error_log", _) => return Err(directive.error("expected a path, and then `;`")),
            ("resolver", _) => globals.set_resolver(directive)?,
            (name, _) if IGNORED.contains(&name) => refuse_swallowed(directive)?,
            _ => return Err(refusal(directive)),
        }
        Ok(())
    }

    /// About how much memory these settings take in a route.
    pub fn cost(&self) -> usize {
        let lists = [&self.add_header, &self.proxy_set_header, &self.error_page, &self.access];
        let directives = lists.into_iter().flatten().map(|directive| directive.cost());
        directives.chain(self.compression.types.iter().map(|name| budget::value(name))).sum()
    }

    pub fn access_rules(&self) -> Result<Vec<AccessRule>, ConfigError> {
        self.access.iter().map(|directive| access_rule(directive)).collect()
    }

    pub fn request_headers(&self, captures: &[String]) -> Result<IndexMap<FieldName, Template>, ConfigError> {
        let mut headers: IndexMap<FieldName, Vec<Piece>> = IndexMap::new();
        for directive in &self.proxy_set_header {
            let [name, value] = directive.words()[..] else {
                return Err(directive.error("expected a name and a value"));
            };
            let name: FieldName = name.parse().map_err(|cause| directive.error(cause))?;
            if ![header::CONNECTION, header::UPGRADE].contains(&name.header) {
                let value = template(value, captures).map_err(|cause| directive.error(cause))?;
                // nginx sends a line for each, and in HTTP that means the same as a list.
                let all = headers.entry(name).or_default();
                if !all.is_empty() && !value.pieces().is_empty() {
                    all.push(Piece::Text(", ".into()));
                }
                all.extend_from_slice(value.pieces());
            }
        }
        Ok(headers.into_iter().map(|(name, pieces)| (name, pieces.into_iter().collect())).collect())
    }

    /// Each `error_page`: its statuses, and the name of its location.
    pub fn error_pages(&self) -> Result<Vec<(Vec<Status>, &'a Directive)>, ConfigError> {
        let read = |directive: &&'a Directive| match directive.words().as_slice() {
            [codes @ .., "=", name] if !codes.is_empty() && name.starts_with('@') => {
                Ok((codes.iter().map(|code| parse_status(directive, code)).collect::<Result<_, _>>()?, *directive))
            }
            _ => Err(directive.error("only the form `error_page 502 = @name` is supported")),
        };
        self.error_page.iter().map(read).collect()
    }
}

/// Skipping a directive could drop an access check, so each one that we do not know stops the load.
pub fn refusal(directive: &Directive) -> ConfigError {
    if UNDERSTOOD.contains(&directive.name.as_str()) {
        return directive.error("this directive is not supported in this place");
    }
    let hint = nearest(&directive.name, &[UNDERSTOOD.as_slice(), &IGNORED].concat()).unwrap_or_default();
    directive.error(format!("this directive is not supported{hint}"))
}

/// Where any words are accepted, a forgotten semicolon would swallow the next directive.
pub fn refuse_swallowed(directive: &Directive) -> Result<(), ConfigError> {
    let is_directive =
        |word: &&String| (UNDERSTOOD.contains(&word.as_str()) || IGNORED.contains(&word.as_str())) && *word != "gzip";
    match directive.args.iter().skip(1).find(is_directive) {
        Some(next) => Err(directive.error(format!("expected `;` before `{next}`"))),
        None => Ok(()),
    }
}

pub fn response_headers(directives: &[&Directive], captures: &[String]) -> Result<Vec<ResponseHeader>, ConfigError> {
    let mut headers = Vec::new();
    for directive in directives {
        let ([name, value] | [name, value, "always"]) = directive.words()[..] else {
            return Err(directive.error("expected a name, a value and perhaps `always`"));
        };
        let name: FieldName = name.parse().map_err(|cause| directive.error(cause))?;
        let value = template(value, captures).map_err(|cause| directive.error(cause))?;
        // The router frames its replies itself.
        if name.header != header::CONTENT_LENGTH {
            headers.push(ResponseHeader { name, value, always: directive.args.len() == 3 });
        }
    }
    Ok(headers)
}

pub fn parse_status(directive: &Directive, code: &str) -> Result<Status, ConfigError> {
    let number: u16 = code.parse().map_err(|_| directive.error(format!("expected a status, found {code:?}")))?;
    number.try_into().map_err(|cause| directive.error(cause))
}

fn access_rule(directive: &Directive) -> Result<AccessRule, ConfigError> {
    let network = Some(directive.value("an address, a network or all", |word| word.parse().ok())?);
    Ok(if directive.name == "allow" {
        AccessRule { allow: network, ..AccessRule::default() }
    } else {
        AccessRule { deny: network, ..AccessRule::default() }
    })
}

fn log_level(directive: &Directive, level: &str) -> Result<LogLevel, ConfigError> {
    match level {
        "debug" => Ok(LogLevel::Debug),
        "info" | "notice" => Ok(LogLevel::Info),
        "warn" => Ok(LogLevel::Warn),
        "error" | "crit" | "alert" | "emerg" => Ok(LogLevel::Error),
        _ => Err(directive.error(format!("expected a log level, found {level:?}"))),
    }
}

fn parse_time(word: &str) -> Option<Period> {
    word.parse::<u32>().map(|seconds| Period(Duration::from_secs(seconds.into()))).or_else(|_| word.parse()).ok()
}

/// nginx's `k`, `m` and `g` are binary.
fn parse_size(word: &str) -> Option<Size> {
    let digits = word.strip_suffix(['k', 'K', 'm', 'M', 'g', 'G']);
    digits.unwrap_or(word).parse::<u64>().ok()?;
    format!("{word}{}", if digits.is_some() { "iB" } else { "" }).parse().ok()
}

impl Globals {
    fn set_resolver(&mut self, directive: &Directive) -> Result<(), ConfigError> {
        refuse_swallowed(directive)?;
        let mut servers = Vec::new();
        for word in directive.words() {
            match word.split_once('=') {
                Some(("valid", time)) => {
                    self.valid =
                        Some(parse_time(time).ok_or_else(|| directive.error("`valid` expects a time such as 10s"))?);
                }
                // Every address of a name is tried, so a family that does not work costs no request.
                Some(("ipv4" | "ipv6", "on" | "off")) => {}
                // The image sets this variable to resolv.conf's servers, which are our default.
                _ if word.trim_matches(['$', '{', '}']) == "NGINX_LOCAL_RESOLVERS" => {}
                _ => servers.push(word.parse().map_err(|cause| directive.error(cause))?),
            }
        }
        match self.resolver.replace(servers.clone()) {
            _ if directive.args.is_empty() => Err(directive.error("expected a server")),
            Some(earlier) if earlier != servers => Err(directive.error("the whole file must use one resolver")),
            _ => Ok(()),
        }
    }
}
