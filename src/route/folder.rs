//! Which files a request may mean. `proxy::files` looks for them on the disk.

use std::fmt;

use http::uri::PathAndQuery;

use super::context::{Context, Destination};
use super::path::{Decoding, Path, decode_fully, escape, escape_reading, merge_slashes};
use super::rewrite::{MatchedPrefix, Rewrite};
use super::scope::{QuestionMark, Scope};
use super::value_template::header_value;
use crate::config::{self, Compression, Piece, Template};
use crate::failure::Cause;

pub struct Folder {
    pub spec: config::Folder,
    pub default_type: Vec<u8>,
    pub otherwise: Option<Destination>,
    /// `None` if the top-level rules apply.
    pub compression: Option<Compression>,
    rewrite: Rewrite,
}

/// What one request asks of a folder.
pub struct Lookup<'t> {
    pub folder: &'t Folder,
    /// The first candidate that exists is served.
    pub candidates: Vec<Candidate>,
    /// The path that the request has, in a form that can stand in a `Location`.
    pub path: String,
    /// The query, with its question mark, if there is one.
    pub query: String,
    /// The same path, as it is looked for under the root.
    inside: String,
}

#[derive(Clone)]
pub struct Candidate {
    /// From the root, with percent-escapes.
    pub path: Vec<u8>,
    pub wanted: Wanted,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    File,
    Folder,
    Either,
}

impl Candidate {
    /// Whether it ends with a slash, however that is spelt. Such a path is no file's, or a rule for that file would miss it.
    pub fn has_final_slash(&self) -> bool {
        matches!(self.path[..], [.., b'/'] | [.., b'%', b'2', b'f' | b'F'])
    }
}

/// The files that are looked for, in order.
impl fmt::Display for Lookup<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spec = &self.folder.spec;
        let listed = self.candidates.iter().map(|candidate| String::from_utf8_lossy(&candidate.path));
        let paths: Vec<_> = listed.chain(spec.fallback.iter().map(|path| path.as_str().into())).collect();
        write!(out, "{} in {}", paths.join(", else "), spec.root.display())
    }
}

impl Lookup<'_> {
    /// The target that a request would need to get this file, which one of `try` has found, without that.
    pub fn target_of(&self, file: &str) -> Option<PathAndQuery> {
        let (path, file) = (decode_fully(&self.path), format!("/{}", file.replace('%', "%25")));
        // The two differ only in front, where the route has replaced a prefix.
        let shared = path.bytes().rev().zip(self.inside.bytes().rev()).take_while(|(ours, its)| ours == its).count();
        let below = file.strip_prefix(self.inside.get(..self.inside.len() - shared)?)?;
        let public = format!("{}{below}", path.get(..path.len() - shared)?);
        format!("{}{}", escape_reading(&public), self.query).parse().ok()
    }

    /// The path by which a client would ask for a file that `index` or `try` has found by adding to the request's.
    pub(super) fn public_path(&self, file: &str) -> Option<String> {
        let added = file.strip_prefix(self.inside.trim_matches('/'))?;
        let separator = if self.inside.ends_with('/') { "/" } else { "" };
        Some(merge_slashes(&format!("{}{separator}{added}", decode_fully(&self.path))))
    }
}

impl Folder {
    pub(super) fn new(spec: &config::Folder, route: &config::Route, context: &Context<'_>) -> Self {
        let default_type = spec.default_type.as_deref().and_then(|text| header_value(text.into()));
        Self {
            spec: spec.clone(),
            default_type: default_type.unwrap_or("application/octet-stream".into()),
            otherwise: spec.otherwise.as_ref().and_then(|to| context.destination(&to.route, &to.uri)),
            compression: route.compression.as_deref().cloned(),
            rewrite: Rewrite::new(route),
        }
    }

    pub(super) fn lookup<'t>(
        &'t self,
        scope: &mut Scope<'t, '_>,
        prefix: MatchedPrefix<'t>,
    ) -> Result<Lookup<'t>, Cause> {
        let target = self.rewrite.apply(scope, "", prefix)?;
        let own = target.as_ref().map_or(scope.path.sent(), |target| target.path_and_query.path());
        let path = Path::parse(own, Decoding::of(scope.config)).ok_or(Cause::BadPath)?;
        let inside = Scope { path: &path, trail: scope.trail, ..*scope };
        let candidate = |template: &Template| {
            let names_folder = matches!(template.pieces().last(), Some(Piece::Text(text)) if text.ends_with('/'));
            let mut path = Vec::new();
            inside.write_new_path(template, QuestionMark::IsText, &mut path);
            Candidate { path, wanted: if names_folder { Wanted::Folder } else { Wanted::File } }
        };
        let candidates = match self.spec.candidates.as_slice() {
            [] => vec![Candidate { path: own.into(), wanted: Wanted::Either }],
            listed => listed.iter().map(candidate).collect(),
        };
        let query = scope.query_with_mark();
        Ok(Lookup {
            folder: self,
            candidates,
            path: escape(scope.path.normal()).into(),
            query,
            inside: path.decoded().into(),
        })
    }
}
