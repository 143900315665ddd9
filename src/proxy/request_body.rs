//! A client's request body. It may outlive the reply, since an upstream can answer before it has read everything.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::activity::{Held, Work};
use super::client::{Client, InFlight};
use crate::failure::Cause;
use crate::telemetry::UploadProgress;
use crate::upstream::RequestBody;

/// How long an HTTP/2 client may go on sending a body that nobody wants.
const GRACE: Duration = Duration::from_secs(2);

pub struct ClientBody {
    /// Until the body's end.
    open: Option<(Incoming, InFlight)>,
    progress: Rc<UploadProgress>,
    version: Version,
}

impl ClientBody {
    /// `None` if the request has no body.
    #[inline]
    pub fn begin(client: &Rc<Client>, source: Incoming, version: Version) -> Option<(RequestBody, Rc<UploadProgress>)> {
        if source.is_end_stream() {
            return None;
        }
        client.upload.set(Held::of_upload(source.size_hint().upper()));
        let (open, progress) = (Some((source, InFlight::new(client.clone(), Work::Upload))), Rc::default());
        Some((Box::pin(Self { open, progress: Rc::clone(&progress), version }), progress))
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        let Self { open, progress, .. } = self.get_mut();
        let Some((source, _)) = open else { return Poll::Ready(None) };
        let Poll::Ready(frame) = Pin::new(&mut *source).poll_frame(cx) else {
            progress.waiting.start();
            return Poll::Pending;
        };
        progress.waiting.stop();
        let frame = frame.transpose().map_err(|_| Cause::UploadBroken)?;
        let data = frame.as_ref().and_then(Frame::data_ref);
        progress.bytes.update(|bytes| bytes + data.map_or(0, Bytes::len) as u64);
        if data.is_none() || source.is_end_stream() {
            progress.is_complete.set(true);
            *open = None;
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.open.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.open.as_ref().map_or(SizeHint::with_exact(0), |(source, _)| source.size_hint())
    }
}

/// Dropping an HTTP/2 body would reset its stream at once, and some clients then ignore the reply.
impl Drop for ClientBody {
    fn drop(&mut self) {
        self.progress.waiting.stop();
        if let Some((mut source, _)) = self.open.take().filter(|_| self.version == Version::HTTP_2) {
            let discard = async move { while let Some(Ok(_)) = source.frame().await {} };
            tokio::task::spawn_local(async move { tokio::time::timeout(GRACE, discard).await });
        }
    }
}
