//! A request that its upstream has answered before its end.
//!
//! The rest of the request goes from a task of its own. Some clients read nothing until they have sent everything, and
//! then nobody asks for more of the reply.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::task::{JoinHandle, spawn_local};

use super::download::Download;
use super::upload::Upload;
use crate::failure::Cause;
use crate::upstream::error::expiry_cause;
use crate::upstream::settings::Timeouts;

/// Dropping it ends the upload too.
pub struct Duplex {
    download: Rc<RefCell<Download>>,
    sending: Sending,
}

/// The task, until it has ended or has been left to itself.
struct Sending(Option<JoinHandle<Result<(), Cause>>>);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|task| task.abort());
    }
}

impl Duplex {
    pub fn start(download: Download, mut upload: Upload, timeouts: Timeouts) -> Self {
        let download = Rc::new(RefCell::new(download));
        let shared = download.clone();
        let task = spawn_local(poll_fn(move |cx| {
            let socket = &mut shared.borrow_mut().connection.socket;
            if let Poll::Ready(outcome) = upload.poll(socket, cx) {
                return Poll::Ready(outcome);
            }
            let (limit, timeout) = upload.patience(socket, &timeouts);
            socket.poll_expiry(cx, limit).map(|expiry| Err(expiry_cause(expiry, timeout)))
        }));
        Self { download, sending: Sending(Some(task)) }
    }

    pub fn download(&self) -> RefMut<'_, Download> {
        self.download.borrow_mut()
    }

    /// Ready once the upload has ended. Until then, its task minds the timeouts.
    pub fn poll_sent(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        let Some(task) = &mut self.sending.0 else { return Poll::Ready(Ok(())) };
        let outcome = std::task::ready!(Pin::new(task).poll(cx));
        self.sending.0 = None;
        Poll::Ready(outcome.unwrap_or(Err(Cause::Shutdown)))
    }

    /// `None` unless the upload has ended.
    pub fn into_download(self) -> Option<Download> {
        Rc::into_inner(self.download).map(RefCell::into_inner)
    }

    /// An upstream that has answered in full may still want the rest of the request, and the reply must not wait for that.
    pub fn leave(mut self) {
        self.sending.0 = None;
    }
}
