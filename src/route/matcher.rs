//! Which paths and hosts a route takes.

use super::path::{Decoding, merge_slashes};
use crate::config::{self, HostPattern, Pattern, Piece, Template, Variable};

pub enum Matcher {
    /// The route has no path. A request reaches it only when it is handed over by name.
    None,
    Exact(String),
    Prefix {
        written: String,
        /// Its variables each capture one segment.
        pattern: Template,
        end: PrefixEnd,
        regexes: Regexes,
    },
    Regex(Pattern),
}

/// The regexes that are tried when a prefix is the longest.
#[derive(Clone, Copy, PartialEq)]
pub enum Regexes {
    None,
    /// Those whose `within` names it.
    Nested,
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PrefixEnd {
    SegmentBoundary,
    /// The prefix may end within a segment, as an nginx prefix does.
    Anywhere,
}

/// How a route came to match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Exact,
    /// A prefix that must end at a segment boundary.
    Segments,
    /// A prefix that may end anywhere.
    Text,
    Regex,
    /// The path is a prefix without its final slash.
    BareName,
    /// A native gRPC call to one of the route's packages.
    GrpcPackage,
}

impl Matcher {
    pub fn new(spec: &config::Route, regexes: Regexes) -> Self {
        let prefix = |written: &str, pattern: Template, end: PrefixEnd| Self::Prefix {
            written: written.into(),
            pattern,
            end,
            regexes,
        };
        match spec {
            config::Route { exact: Some(path), .. } => Self::Exact(path.as_str().into()),
            config::Route { regex: Some(regex), .. } => Self::Regex(regex.clone()),
            config::Route { prefix: Some(path), .. } => {
                prefix(path.as_str(), path.as_str().parse().unwrap_or_default(), PrefixEnd::SegmentBoundary)
            }
            config::Route { raw_prefix: Some(path), .. } => {
                prefix(path.as_str(), Template::literal(path.as_str()), PrefixEnd::Anywhere)
            }
            _ => Self::None,
        }
    }

    pub fn regex(&self) -> Option<&Pattern> {
        if let Self::Regex(regex) = self { Some(regex) } else { None }
    }

    /// The path as the configuration has it, unless it is a regex.
    #[inline]
    pub fn written(&self) -> &str {
        match self {
            Self::Exact(written) | Self::Prefix { written, .. } => written,
            Self::Regex(_) | Self::None => "",
        }
    }

    /// The names of a prefix's `{segments}`, in order.
    #[inline]
    pub fn segment_names(&self) -> impl Iterator<Item = &str> {
        let pieces = if let Self::Prefix { pattern, .. } = self { pattern.pieces() } else { &[] };
        pieces.iter().filter_map(|piece| match piece {
            Piece::Variable(Variable::Named(name)) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Its entries in the tree of paths, each as the texts between its captures.
    pub fn paths(&self, proxies: bool, decoding: Decoding) -> Vec<(Vec<String>, Kind)> {
        let is_folder = self.written().ends_with('/');
        let (texts, kind) = match self {
            Self::None | Self::Regex(_) => return Vec::new(),
            Self::Exact(path) => (vec![decoding.apply(path)], Kind::Exact),
            Self::Prefix { written, end: PrefixEnd::Anywhere, .. } => (vec![decoding.apply(written)], Kind::Text),
            Self::Prefix { pattern, .. } => {
                let texts = pattern.sample("\0").split('\0').map(|text| merge_slashes(&decoding.apply(text))).collect();
                (texts, if is_folder { Kind::Text } else { Kind::Segments })
            }
        };
        let mut paths = vec![(texts.clone(), kind)];
        // nginx redirects a bare name only for locations that proxy.
        if is_folder && (proxies || matches!(self, Self::Prefix { end: PrefixEnd::SegmentBoundary, .. })) {
            let mut bare = texts;
            bare.last_mut().map(String::pop);
            paths.push((bare, Kind::BareName));
        }
        paths
    }
}

/// How well the closest of some patterns fits a host.
pub fn best_fit(patterns: &[HostPattern], host: &str) -> Option<usize> {
    patterns.iter().filter_map(|pattern| pattern.fit(host)).max()
}
