//! What an error on a connection says of its peer.

use std::error::Error;
use std::io;

use crate::failure::{Cause, Failure, sources};

/// What an error on an open connection means. `otherwise` is the cause if it is nothing more specific.
#[cold]
pub fn connection_failure(error: &(dyn Error + 'static), otherwise: Cause) -> Failure {
    let as_io = |source: &'_ (dyn Error + 'static)| {
        let io = source.downcast_ref::<io::Error>().or_else(|| source.downcast_ref::<h2::Error>()?.get_io())?;
        Some((io.kind(), io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())))
    };
    match sources(error).find_map(as_io) {
        Some((io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable, _)) => Cause::Vanished.because(error),
        // With TLS 1.3, a server rejects a client certificate only after the client has finished its handshake.
        Some((_, true)) => Cause::Tls.because(error),
        _ => otherwise.because(error),
    }
}
