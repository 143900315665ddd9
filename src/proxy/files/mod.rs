//! Serving a folder. `find` picks the file, and tower-http deals with ranges and validators.

mod body;
mod find;

use std::io;
use std::path::Path;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use hyper::body::Body;
use tower_http::services::ServeFile;

use self::body::FileBody;
use self::find::{Found, Search};
use super::compress;
use super::failed::Failed;
use super::reply_body::Source;
use super::worker::Routes;
use crate::config::Template;
use crate::failure::{Cause, Failure};
use crate::route::{AddedHeader, Destination, Lookup, Next, Purpose, Request, Routing, media_type, redirect};
use crate::upstream::ResponseBody;

/// What a download holds in memory at a time.
const CHUNK: usize = 32 << 10;

pub enum Served {
    Reply(Response<Source>),
    Elsewhere(Result<Next, Cause>),
}

pub async fn serve(
    routes: &Routes,
    lookup: &Lookup<'_>,
    routing: &mut Routing<'_>,
    request: Request<'_>,
) -> Result<Served, Box<Failed>> {
    let (folder, search) = (lookup.folder, Search::new(lookup));
    let found = tokio::task::spawn_blocking(move || search.run()).await.map_err(io::Error::other).flatten();
    let mut go_on = |to: &Destination| Ok(Served::Elsewhere(routing.send_on(request, to, Purpose::Substitute)));
    let file = match found.map_err(|error| Failed::new(failure(&error)))? {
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
            return Ok(Served::Reply(response.map(Source::Own)));
        }
        Found::File(file) | Found::Index { file, .. } => file,
    };
    routing.check_file(lookup, &file.named.to_string_lossy().replace('\\', "/"), request).map_err(Failed::new)?;
    if !matches!(request.head.method, Method::GET | Method::HEAD) {
        routing.lasting.push(AddedHeader::lasting(header::ALLOW, HeaderValue::from_static("GET, HEAD")));
        return Err(Failed::new(Cause::MethodNotAllowed));
    }
    let (mut head, body) = open(&file.real, request).await.map_err(Failed::new)?.into_parts();
    if let Some(value) = head.headers.get_mut(header::CONTENT_TYPE) {
        *value = media_type(&file.named).unwrap_or_else(|| folder.default_type.clone());
    }
    let rules = folder.compression.as_ref().unwrap_or(&routes.compiled.config().compression);
    let source = match compress::negotiate(rules, request.head, &mut head, body.size_hint().exact()) {
        Some(compressor) => Source::Compressed(body, compressor),
        None => Source::Upstream(body),
    };
    Ok(Served::Reply(Response::from_parts(head, source)))
}

async fn open(file: &Path, request: Request<'_>) -> Result<Response<ResponseBody>, Failure> {
    let mut service = ServeFile::new(file).with_buf_chunk_size(CHUNK).ignore_multi_range_requests(true);
    let mut call = async |head: Parts| {
        service.try_call(http::Request::from_parts(head, ())).await.map_err(|error| failure(&error))
    };
    let mut response = call(request.head.clone()).await?;
    // tower-http ignores `If-Range`, so a resumed download could join the parts of two versions.
    if is_range_stale(&request.head.headers, &response) {
        let mut whole = request.head.clone();
        whole.headers.remove(header::RANGE);
        response = call(whole).await?;
    }
    let (mut head, body) = response.into_parts();
    let length = match head.status {
        StatusCode::NOT_FOUND => return Err(Cause::FileNotFound.into()),
        StatusCode::OK | StatusCode::PARTIAL_CONTENT if request.head.method == Method::HEAD => 0,
        StatusCode::OK | StatusCode::PARTIAL_CONTENT => {
            head.headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0)
        }
        _ => {
            head.headers.remove(header::CONTENT_LENGTH);
            0
        }
    };
    Ok(Response::from_parts(head, ResponseBody::Local(Box::pin(FileBody::new(body, length)))))
}

fn is_range_stale<B>(asked: &HeaderMap, response: &Response<B>) -> bool {
    let is_current =
        |version| [header::ETAG, header::LAST_MODIFIED].iter().any(|it| response.headers().get(it) == Some(version));
    matches!(response.status(), StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE)
        && !asked.get(header::IF_RANGE).is_none_or(is_current)
}

fn failure(error: &io::Error) -> Failure {
    if error.kind() == io::ErrorKind::NotFound {
        Cause::FileNotFound.into()
    } else {
        Cause::FileUnreadable.because(error)
    }
}
