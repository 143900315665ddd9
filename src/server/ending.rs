//! How a client's connection ends.

use crate::net::{LINGER, Socket};
use crate::proxy::{Client, Held, Stall};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// The client is gone or has timed out, or its reply was cut short.
    Drop,
    Close,
    /// The client may still be sending. Closing now would reset the connection before it has read our reply.
    Linger,
    /// The same, for a client that is known to be in mid-upload. Many read nothing until they have sent it all.
    DiscardUpload,
    /// It began with the preface of HTTP/2, and ends as that does. Letting the HTTP/1 parser find that costs other
    /// connections nothing.
    Http2,
}

impl Ending {
    /// Whether dropping the socket is all there is to do.
    pub fn is_immediate(self, client: &Client) -> bool {
        self == Self::Drop || (self == Self::Close && !client.peer.tls)
    }

    pub async fn carry_out(self, client: &Client, mut socket: Socket) {
        client.note_wait(socket.is_write_blocked().then(|| Stall { since: socket.moved_at(), holds: Held::Bulk }));
        match self {
            // An HTTP/2 client acknowledges what it reads, so it is always still sending.
            Self::Linger | Self::Http2 => socket.linger(LINGER, client.download_limit).await,
            Self::DiscardUpload => {
                if client.upload.get() == Held::Bulk {
                    client.note_wait(Some(Stall { since: socket.moved_at(), holds: Held::Unclaimed }));
                }
                let pause = client.worker.routes().compiled.config().timeouts.upload.0;
                socket.linger(pause.max(LINGER), client.download_limit).await;
            }
            Self::Close => socket.shut_down(client.download_limit).await,
            Self::Drop => {}
        }
    }
}
