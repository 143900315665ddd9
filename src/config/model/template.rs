//! Text with `{variables}`, filled in for each request.

use std::fmt;
use std::str::FromStr;

use http::HeaderName;

use super::forms::text_value;

/// Text with variables. `{{` is a literal brace, and so is any brace that does not enclose a name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pieces: Vec<Piece>,
}
text_value!(
    Template,
    "text, which may hold variables such as {host} or {header.origin}",
    ["string", "number", "boolean"]
);

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Variable(Variable),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variable {
    /// A numbered group of a regex.
    Group(usize),
    /// A named group of a regex, or a `{name}` segment of a prefix.
    Named(String),
    Header(HeaderName),
    ClusterDomain,
    /// The request's host, in lower case and without its port.
    Host,
    /// The upstream's own host and port.
    UpstreamHost,
    RemoteAddr,
    Scheme,
    Method,
    /// The client's own method, which the path of an error page does not change.
    SentMethod,
    /// The request's `X-Forwarded-For`, with the peer appended.
    ForwardedFor,
    /// The same with the client appended, which is not the peer behind a trusted proxy.
    ForwardedForClient,
    /// The path and query, as they were sent.
    RequestUri,
    Path,
    Query,
    /// `?` if there is a query.
    QueryMark,
    /// The path with its escapes decoded and its slashes merged.
    DecodedPath,
    /// The path as routes match it: one spelling for each path, that can still stand in a URL.
    NormalPath,
    /// A parameter of the query, as it was sent.
    Arg(String),
    Cookie(String),
    /// What a step has set, or else a map's value.
    Var(String),
    RequestId,
    /// Such as `HTTP/1.1`.
    Protocol,
    /// The first of the site's hosts.
    ServerName,
    /// The port that the request came to.
    ServerPort,
    /// The other end of the connection, even if that is a trusted proxy.
    PeerAddr,
    /// The client that a PROXY protocol header has named, if there was one.
    ProxiedAddr,
    /// The status with which the service of `forwardAuth` has answered.
    AuthStatus,
    /// A header of that answer.
    AuthHeader(HeaderName),
    /// A cookie that the answer sets.
    AuthCookie(String),
}

const FIXED: [(&str, Variable); 22] = [
    ("clusterDomain", Variable::ClusterDomain),
    ("host", Variable::Host),
    ("upstreamHost", Variable::UpstreamHost),
    ("remoteAddr", Variable::RemoteAddr),
    ("scheme", Variable::Scheme),
    ("method", Variable::Method),
    ("method.sent", Variable::SentMethod),
    ("forwardedFor", Variable::ForwardedFor),
    ("forwardedFor.client", Variable::ForwardedForClient),
    ("requestUri", Variable::RequestUri),
    ("path", Variable::Path),
    ("query", Variable::Query),
    ("queryMark", Variable::QueryMark),
    ("path.decoded", Variable::DecodedPath),
    ("path.normal", Variable::NormalPath),
    ("request.id", Variable::RequestId),
    ("request.protocol", Variable::Protocol),
    ("server.name", Variable::ServerName),
    ("server.port", Variable::ServerPort),
    ("peer.addr", Variable::PeerAddr),
    ("peer.proxied", Variable::ProxiedAddr),
    ("auth.status", Variable::AuthStatus),
];

impl Variable {
    pub fn fixed_names() -> impl Iterator<Item = &'static str> {
        FIXED.into_iter().map(|(name, _)| name)
    }

    /// Whether this can be the name of a capture, or of what follows `var.`.
    pub fn is_name(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    }

    fn named(name: &str) -> Option<Self> {
        if let Some((_, fixed)) = FIXED.into_iter().find(|(known, _)| *known == name) {
            return Some(fixed);
        }
        let key = |text: &str| text.split('.').all(Self::is_name).then(|| text.to_owned());
        match name.split_once('.') {
            Some(("header", header)) => header.parse().ok().map(Self::Header),
            Some(("arg", name)) => key(name).map(Self::Arg),
            Some(("cookie", name)) => key(name).map(Self::Cookie),
            Some(("var", name)) => key(name).map(Self::Var),
            Some(("auth", rest)) => match rest.split_once('.')? {
                ("header", header) => header.parse().ok().map(Self::AuthHeader),
                ("cookie", name) => key(name).map(Self::AuthCookie),
                _ => None,
            },
            _ => Self::is_name(name).then(|| name.parse().map_or_else(|_| Self::Named(name.into()), Self::Group)),
        }
    }

    pub fn is_capture(&self) -> bool {
        matches!(self, Self::Group(_) | Self::Named(_))
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(number) => write!(out, "{{{number}}}"),
            Self::Named(name) => write!(out, "{{{name}}}"),
            Self::Header(name) => write!(out, "{{header.{name}}}"),
            Self::Arg(name) => write!(out, "{{arg.{name}}}"),
            Self::Cookie(name) => write!(out, "{{cookie.{name}}}"),
            Self::Var(name) => write!(out, "{{var.{name}}}"),
            Self::AuthHeader(name) => write!(out, "{{auth.header.{name}}}"),
            Self::AuthCookie(name) => write!(out, "{{auth.cookie.{name}}}"),
            fixed => FIXED.iter().filter(|(_, it)| it == fixed).try_for_each(|(name, _)| write!(out, "{{{name}}}")),
        }
    }
}

impl Template {
    pub fn literal(text: &str) -> Self {
        [Piece::Text(text.into())].into_iter().collect()
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.pieces.iter().filter_map(|piece| if let Piece::Variable(variable) = piece { Some(variable) } else { None })
    }

    /// The text, if there is no variable in it.
    pub fn as_literal(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Fills in the variables for which `value` has an answer.
    pub fn substitute<'a>(&self, value: impl Fn(&Variable) -> Option<&'a str>) -> Self {
        let fill = |piece: &Piece| match piece {
            Piece::Variable(variable) => value(variable).map_or(piece.clone(), |text| Piece::Text(text.into())),
            text => text.clone(),
        };
        self.pieces.iter().map(fill).collect()
    }

    /// The text with every variable replaced by `filler`, for checking its syntax.
    pub fn sample(&self, filler: &str) -> String {
        self.substitute(|_| Some(filler)).as_literal().unwrap_or_default().into()
    }
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self { pieces: vec![Piece::Variable(variable)] }
    }
}

impl FromIterator<Piece> for Template {
    fn from_iter<I: IntoIterator<Item = Piece>>(source: I) -> Self {
        let mut pieces = Vec::new();
        for piece in source {
            match (pieces.last_mut(), piece) {
                (_, Piece::Text(text)) if text.is_empty() => {}
                (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
                (_, piece) => pieces.push(piece),
            }
        }
        // The copy has no spare capacity. A large configuration holds tens of thousands of templates, most of one piece.
        Self { pieces: pieces.to_vec() }
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split('{').peekable();
        let mut pieces = vec![Piece::Text(parts.next().unwrap_or_default().into())];
        while let Some(part) = parts.next() {
            let variable = part.split_once('}').and_then(|(name, rest)| Some((Variable::named(name)?, rest)));
            match variable {
                Some((variable, rest)) => pieces.extend([Piece::Variable(variable), Piece::Text(rest.into())]),
                None if part.is_empty() => pieces.push(Piece::Text(format!("{{{}", parts.next().unwrap_or_default()))),
                None => pieces.push(Piece::Text(format!("{{{part}"))),
            }
        }
        Ok(pieces.into_iter().collect())
    }
}

impl fmt::Display for Template {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            // The brace that opens a JSON object needs no escape, and reads better without.
            Piece::Text(text) => out.write_str(&text.replace('{', "{{").replace("{{\"", "{\"")),
            Piece::Variable(variable) => variable.fmt(out),
        })
    }
}
