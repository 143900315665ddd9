//! Serving a folder. `find` picks the file, and tower-http deals with ranges and validators.

mod body;
mod find;

use std::io;
use std::path::Path;

use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode, header};
use tower_http::services::ServeFile;

use self::body::FileBody;
use self::find::{Found, Search};
use super::compress;
use super::failed::Failed;
use super::routes::Routes;
use crate::config::Template;
use crate::failure::{Cause, Failure};
use crate::message::{Frames, Reply, name};
use crate::route::{AddedHeader, Destination, Lookup, Next, Purpose, Request, Routing, media_type, redirect};
use crate::upstream::ReplyBody;

/// What a download holds in memory at a time.
const CHUNK: usize = 32 << 10;

pub enum Served {
    Reply(Reply<ReplyBody>),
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
            return Ok(Served::Reply(response.map(ReplyBody::Own)));
        }
        Found::File(file) | Found::Index { file, .. } => file,
    };
    routing.check_file(lookup, &file.named.to_string_lossy().replace('\\', "/"), request).map_err(Failed::new)?;
    if !matches!(request.head.method, Method::GET | Method::HEAD) {
        routing.lasting.push(AddedHeader::always(name::ALLOW, b"GET, HEAD"));
        return Err(Failed::new(Cause::MethodNotAllowed));
    }
    let mut reply = open(&file.real, request).await.map_err(Failed::new)?;
    let media_type = media_type(&file.named).map_or(&folder.default_type[..], str::as_bytes);
    reply.fields.rewrite(name::CONTENT_TYPE, |_| Some(media_type.into()));
    compress::negotiate(
        folder.compression.as_ref().unwrap_or(&routes.compiled.config().compression),
        request,
        &mut reply,
    );
    Ok(Served::Reply(reply))
}

async fn open(file: &Path, request: Request<'_>) -> Result<Reply<ReplyBody>, Failure> {
    let (mut asked, ()) = http::Request::new(()).into_parts();
    (asked.method, asked.headers) = (request.head.method.clone(), request.head.fields.clone().into_map());
    let mut service = ServeFile::new(file).with_buf_chunk_size(CHUNK).ignore_multi_range_requests(true);
    let mut call = async |head: Parts| {
        service.try_call(http::Request::from_parts(head, ())).await.map_err(|error| failure(&error))
    };
    let mut response = call(asked.clone()).await?;
    // tower-http ignores `If-Range`, so a resumed download could join the parts of two versions.
    if is_range_stale(&asked.headers, &response) {
        let mut whole = asked.clone();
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
    let body = ReplyBody::Stream(Box::new(Frames(FileBody::new(body, length))));
    Ok(Reply { fields: (&head.headers).into(), ..Reply::new(head.status, body) })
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
