//! Keeping a webhook going when hyper drops its request, because the client has reset the stream or has left.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use crate::budget::{Permit, share};
use crate::telemetry::{Custody, UploadProgress};

/// A reset stream no longer counts against its connection's limit, so these need one of their own.
static DETACHED: AtomicUsize = AtomicUsize::new(0);

/// How many webhooks go on without their streams.
pub fn detached() -> usize {
    DETACHED.load(Ordering::Relaxed)
}

pub struct SeenThrough<F: Future + 'static> {
    /// Until it has ended.
    handling: Option<Pin<Box<F>>>,
    upload: Option<Rc<UploadProgress>>,
}

impl<F: Future> SeenThrough<F> {
    pub fn new(handling: F, upload: Option<Rc<UploadProgress>>) -> Self {
        Self { handling: Some(Box::pin(handling)), upload }
    }
}

impl<F: Future> Future for SeenThrough<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Some(handling) = &mut self.handling else { return Poll::Pending };
        let reply = ready!(handling.as_mut().poll(cx));
        self.handling = None;
        Poll::Ready(reply)
    }
}

impl<F: Future> Drop for SeenThrough<F> {
    fn drop(&mut self) {
        if self.upload.as_ref().is_some_and(|upload| upload.custody.get() != Custody::Client)
            && let Some(handling) = self.handling.take()
            && let Some(permit) = Permit::take(&DETACHED, share::reserved_webhooks())
        {
            tokio::task::spawn_local(async move {
                let _permit = permit;
                handling.await;
            });
        }
    }
}
