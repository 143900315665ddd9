//! Serving a folder. `find` picks the file, `open` gets at its bytes, and `conditions` picks the part of them.
//!
//! As in nginx, the worker itself reads the disk. Files are nearly always in the page cache, and handing each call to
//! another thread costs several times as much as the call.

mod body;
mod conditions;
mod find;
mod open;

use std::io;

use http::{Method, StatusCode};

use self::conditions::Selection;
use self::find::{Found, find, find_compressed};
use self::open::Opened;
pub use self::open::RecentFiles;
use super::compress;
use super::failed::Failed;
use super::routes::Routes;
use crate::budget::{self, Descriptor};
use crate::config::{Precompressed, Template};
use crate::failure::{Cause, Failure};
use crate::message::{Fields, Reply, RequestHead, name};
use crate::route::{AddedHeader, Destination, Lookup, Next, Purpose, Request, Routing, media_type, redirect};
use crate::upstream::ReplyBody;

pub enum Served {
    Reply(Reply<ReplyBody>),
    Elsewhere(Result<Next, Cause>),
}

pub fn serve(
    routes: &Routes,
    lookup: &Lookup<'_>,
    routing: &mut Routing<'_>,
    request: Request<'_>,
) -> Result<Served, Box<Failed>> {
    let folder = lookup.folder;
    let found = find(lookup).map_err(|error| Failed::new(failure(&error)))?;
    if let Found::File(file) = &found
        && folder.spec.reroute_index
        && !folder.spec.candidates.is_empty()
    {
        routing.trail.target = lookup.target_of(&file.url_path()).or(routing.trail.target.take());
    }
    let is_read = matches!(request.head.method, Method::GET | Method::HEAD);
    let is_passed_over = matches!(found, Found::Nothing) && !folder.spec.candidates.is_empty();
    // A POST may be meant for the route that an index file leads to. In nginx no other method gets that far.
    if folder.spec.reroute_index && !is_read && request.head.method != Method::POST && !is_passed_over {
        return Err(not_allowed(routing));
    }
    let compressed = match folder.spec.precompressed {
        Precompressed::Never => None,
        Precompressed::IfAccepted if !compress::accepts_gzip(request) => None,
        _ => find_compressed(lookup, &found).map_err(|error| Failed::new(failure(&error)))?.filter(|_| is_read),
    };
    let is_compressed = compressed.is_some();
    let mut go_on = |to: &Destination| Ok(Served::Elsewhere(routing.send_on(request, to, Purpose::Substitute)));
    let file = match compressed.map_or(found, Found::File) {
        Found::Nothing => {
            return folder.otherwise.as_ref().map_or_else(|| Err(Failed::new(Cause::FileNotFound)), go_on);
        }
        Found::FolderWithoutIndex => return Err(Failed::new(Cause::NoIndex)),
        Found::Index { name, .. } if folder.spec.reroute_index => {
            let name = percent_encoding::utf8_percent_encode(&name, &const { percent_encoding::CONTROLS.add(b' ') });
            return go_on(&Destination::Uri(Template::literal(&format!("{}{name}{}", lookup.path, lookup.query))));
        }
        Found::FolderWithoutSlash => {
            let location = format!("{}/{}", lookup.path, lookup.query);
            let response = redirect(StatusCode::MOVED_PERMANENTLY, location.into()).map_err(Failed::new)?;
            return Ok(Served::Reply(response.map(ReplyBody::Own)));
        }
        Found::File(file) | Found::Index { file, .. } => file,
    };
    let named = file.url_path();
    routing.check_file(lookup, &named, request).map_err(Failed::new)?;
    if !is_read {
        return Err(not_allowed(routing));
    }
    let is_as_asked =
        folder.spec.candidates.is_empty() && folder.spec.fallback.is_none() && !lookup.path.ends_with('/');
    let media_type = match &folder.spec.types {
        Some(types) => types.of_path(if is_as_asked { &lookup.path } else { &named }),
        None => media_type(&file.named),
    };
    let media_type = media_type.map_or(&folder.default_type[..], str::as_bytes);
    let descriptor =
        Descriptor::take(budget::Purpose::Ordinary).ok_or_else(|| Failed::new(Cause::TooManyConnections))?;
    let opened = routes.recent_files.open(&file, descriptor);
    let reply = opened.and_then(|opened| reply_with(opened, media_type, request.head));
    let mut reply = reply.map_err(|error| Failed::new(failure(&error)))?;
    if is_compressed && reply.status.is_success() {
        reply.fields.append(name::CONTENT_ENCODING, "gzip");
    }
    if folder.spec.precompressed == Precompressed::IfAccepted {
        reply.fields.append(name::VARY, "Accept-Encoding");
    }
    compress::negotiate(
        folder.compression.as_ref().unwrap_or(&routes.compiled.config().compression),
        request,
        &mut reply,
    );
    Ok(Served::Reply(reply))
}

fn not_allowed(routing: &mut Routing<'_>) -> Box<Failed> {
    routing.lasting.push(AddedHeader::always(name::ALLOW, b"GET, HEAD"));
    Failed::new(Cause::MethodNotAllowed)
}

fn reply_with(file: Opened, media_type: &[u8], head: &RequestHead) -> io::Result<Reply<ReplyBody>> {
    let (validators, length) = (&file.validators, file.length);
    let mut fields: Fields =
        [(name::ETAG, &validators.etag), (name::LAST_MODIFIED, &validators.last_modified)].into_iter().collect();
    let without_body = |status, fields| Ok(Reply { fields, ..Reply::new(status, ReplyBody::default()) });
    let (status, range) = match validators.select(&head.fields, length) {
        Selection::Whole => (StatusCode::OK, 0..length),
        Selection::Part(range) => {
            fields.append(name::CONTENT_RANGE, format!("bytes {}-{}/{length}", range.start, range.end - 1));
            (StatusCode::PARTIAL_CONTENT, range)
        }
        Selection::NotModified => return without_body(StatusCode::NOT_MODIFIED, fields),
        Selection::PreconditionFailed => return without_body(StatusCode::PRECONDITION_FAILED, Fields::default()),
        Selection::Unsatisfiable => {
            let fields = [(name::CONTENT_RANGE, format!("bytes */{length}"))].into_iter().collect();
            return without_body(StatusCode::RANGE_NOT_SATISFIABLE, fields);
        }
    };
    fields.append(name::CONTENT_TYPE, media_type);
    fields.append(name::ACCEPT_RANGES, "bytes");
    fields.append(name::CONTENT_LENGTH, itoa::Buffer::new().format(range.end - range.start));
    Ok(Reply { fields, ..Reply::new(status, file.into_body(range)?) })
}

fn failure(error: &io::Error) -> Failure {
    if error.kind() == io::ErrorKind::NotFound {
        Cause::FileNotFound.into()
    } else {
        Cause::FileUnreadable.because(error)
    }
}
