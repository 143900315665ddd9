//! One server that stands in for all four services. The query says what it should do.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::config::{Period, Size, Status};
use crate::net::listener::serve;
use crate::platform::Listener;
use crate::telemetry::mask;

const MAX_SIZE: u64 = 64 << 30;
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// How much of a request's body is echoed.
const ECHOED: usize = 4096;
static FILLER: [u8; 64 << 10] = [b'x'; 64 << 10];

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Serves the sockets on a thread of their own, for as long as the process lives.
pub fn spawn(sockets: Vec<std::net::TcpListener>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for socket in sockets {
        let _inside = runtime.enter();
        let service = tower::service_fn(|request| async { Ok(answer(request).await) });
        runtime.spawn(serve(Listener::from_std(socket)?, service));
    }
    std::thread::Builder::new()
        .name("stand-ins".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(())
}

#[derive(Default)]
struct ReplyOptions {
    size: Option<u64>,
    delay: Duration,
    status: Status,
    events: Option<usize>,
    interval: Option<Duration>,
}

impl ReplyOptions {
    fn read(query: &str) -> Result<Self, String> {
        let wait = |text: &str| {
            let time =
                text.parse().map(Duration::from_millis).or_else(|_| text.parse::<Period>().map(|period| period.0))?;
            if time <= MAX_WAIT { Ok(time) } else { Err(String::from("the limit is 1h")) }
        };
        let mut options = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let number = || format!("expected a whole number, found {value:?}");
            let outcome = match &*name {
                "size" => value.parse().and_then(|Size(size)| {
                    options.size = Some(size);
                    if size <= MAX_SIZE { Ok(()) } else { Err("the limit is 64GiB".into()) }
                }),
                "delay" => wait(&value).map(|delay| options.delay = delay),
                "interval" => wait(&value).map(|interval| options.interval = Some(interval)),
                "status" => {
                    value.parse::<u16>().map_err(|_| number()).and_then(Status::try_from).map(|it| options.status = it)
                }
                "events" => value.parse().map_err(|_| number()).map(|count| options.events = Some(count)),
                _ => Ok(()),
            };
            outcome.map_err(|cause| format!("{name}: {cause}\n"))?;
        }
        Ok(options)
    }
}

async fn answer(request: Request<Incoming>) -> Reply {
    let options = match ReplyOptions::read(request.uri().query().unwrap_or_default()) {
        Ok(options) => options,
        Err(cause) => return refusal(cause),
    };
    if !options.delay.is_zero() {
        tokio::time::sleep(options.delay).await;
    }
    if request.headers().contains_key(header::UPGRADE) {
        return echo_websocket(request);
    }
    if request.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/grpc") {
        return echo_grpc(request.into_body());
    }
    let (head, mut body) = request.into_parts();
    let (mut start, mut length) = (Vec::new(), 0);
    while let Some(Ok(frame)) = body.frame().await {
        let data = frame.into_data().unwrap_or_default();
        start.extend_from_slice(&data[..data.len().min(ECHOED - start.len())]);
        length += data.len();
    }
    let wants_events =
        head.headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream"));
    let mut response = match options {
        ReplyOptions { events, interval, .. } if wants_events || events.is_some() => {
            event_stream(events.unwrap_or(usize::MAX), interval.unwrap_or(Duration::from_secs(1)))
        }
        ReplyOptions { size: Some(size), .. } => filler(size),
        _ => reply("application/json", Full::from(echo(&head, &start, length))),
    };
    *response.status_mut() = options.status.0;
    response
}

fn reply(
    content_type: &'static str,
    body: impl hyper::body::Body<Data = Bytes, Error = Infallible> + Send + 'static,
) -> Reply {
    let mut response = Response::new(body.boxed_unsync());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn refusal(cause: String) -> Reply {
    let mut response = reply("text/plain; charset=utf-8", Full::from(cause));
    *response.status_mut() = StatusCode::BAD_REQUEST;
    response
}

fn echo(head: &Parts, body_start: &[u8], body_length: usize) -> String {
    let mut headers = serde_json::Map::new();
    for name in head.headers.keys() {
        // Behind a real ingress, an echo would hand HttpOnly cookies to any script on the site.
        let masked = head.headers.get_all(name).iter().map(|value| mask::header(name.as_str(), value.as_bytes()));
        headers.insert(name.to_string(), String::from_utf8_lossy(&masked.collect::<Vec<_>>().join(&b", "[..])).into());
    }
    let echo = serde_json::json!({
        "standIn": true,
        "method": head.method.as_str(),
        "path": head.uri.path_and_query().map(|target| target.as_str()),
        "headers": headers,
        "bodyBytes": body_length,
        "body": String::from_utf8_lossy(body_start),
    });
    format!("{echo:#}\n")
}

fn filler(size: u64) -> Reply {
    let step = FILLER.len() as u64;
    let chunk =
        move |index: u64| Ok(Frame::data(Bytes::from_static(&FILLER[..(size - index * step).min(step) as usize])));
    let mut response =
        reply("application/octet-stream", StreamBody::new(stream::iter((0..size.div_ceil(step)).map(chunk))));
    response.headers_mut().insert(header::CONTENT_LENGTH, size.into());
    response
}

fn event_stream(count: usize, interval: Duration) -> Reply {
    let event = move |number: usize| async move {
        if number > 0 {
            tokio::time::sleep(interval).await;
        }
        let sent_ms = jiff::Timestamp::now().as_microsecond() as f64 / 1000.0;
        Ok(Frame::data(Bytes::from(format!("id: {number}\ndata: {{\"number\":{number},\"sentMs\":{sent_ms}}}\n\n"))))
    };
    reply("text/event-stream", StreamBody::new(stream::iter(0..count).then(event)))
}

fn echo_grpc(messages: Incoming) -> Reply {
    let messages = messages.into_data_stream().scan((), |(), data| std::future::ready(data.ok().map(Frame::data)));
    let ok = [(HeaderName::from_static("grpc-status"), HeaderValue::from(0))].into_iter().collect();
    reply("application/grpc", StreamBody::new(messages.chain(stream::iter([Frame::trailers(ok)])).map(Ok)))
}

fn echo_websocket(mut request: Request<Incoming>) -> Reply {
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let stream = TokioIo::new(upgrade.await.ok()?);
        let (out, messages) = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await.split();
        let is_data = |message: &Result<tokio_tungstenite::tungstenite::Message, _>| {
            std::future::ready(message.as_ref().map_or(true, |message| message.is_text() || message.is_binary()))
        };
        messages.filter(is_data).forward(out).await.ok()
    });
    create_response_with_body(&request, || Empty::new().boxed_unsync())
        .unwrap_or_else(|error| refusal(format!("{error}\n")))
}
