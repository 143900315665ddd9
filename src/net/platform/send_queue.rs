//! What has become of the bytes that were written to a socket.
//!
//! `TCP_INFO` has no safe wrapper, so this asks Linux for the same figures through sock_diag(7), as `ss` does. That needs
//! no privilege.

use tokio::net::TcpStream;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SendQueue {
    /// Written, but not acknowledged by the peer.
    pub bytes: u32,
    /// How many retransmissions or window probes in a row the peer has left unanswered.
    pub unanswered: u8,
}

#[cfg(not(target_os = "linux"))]
pub fn send_queue(_: &TcpStream) -> Option<SendQueue> {
    None
}

/// `None` if the connection has ended, or the system does not say.
#[cfg(target_os = "linux")]
pub fn send_queue(tcp: &TcpStream) -> Option<SendQueue> {
    use std::io::Read;

    use socket2::{Socket, Type};

    let question = linux::question(tcp.local_addr().ok()?, tcp.peer_addr().ok()?);
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    let mut kernel = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM.nonblocking(), protocol).ok()?;
    kernel.send(&question).ok()?;
    // The kernel has answered by the time that `send` returns.
    let mut answer = [0; 1024];
    let length = kernel.read(&mut answer).ok()?;
    linux::read_answer(&answer[..length])
}

#[cfg(target_os = "linux")]
mod linux {
    use std::mem::offset_of;
    use std::net::{IpAddr, SocketAddr};

    use libc::tcp_info;

    use super::SendQueue;

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const INET_DIAG_INFO: u16 = 2;
    /// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`, and the place of `idiag_wqueue` in the last.
    const HEADER_SIZE: usize = 16;
    const REQUEST_SIZE: usize = 56;
    const MESSAGE_SIZE: usize = 72;
    const WRITE_QUEUE_OFFSET: usize = 60;

    pub fn question(local: SocketAddr, peer: SocketAddr) -> Vec<u8> {
        let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let padded = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(ip) => ip.octets().into(),
        };
        let (sequence_and_port, every_state, any_interface, no_cookie) = ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
        let parts: [&[u8]; 12] = [
            &((HEADER_SIZE + REQUEST_SIZE) as u32).to_ne_bytes(),
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
            &sequence_and_port,
            &[family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0],
            &every_state,
            &local.port().to_be_bytes(),
            &peer.port().to_be_bytes(),
            &padded(local),
            &padded(peer),
            &any_interface,
            &no_cookie,
        ];
        parts.concat()
    }

    pub fn read_answer(answer: &[u8]) -> Option<SendQueue> {
        if short_at(answer, offset_of!(libc::nlmsghdr, nlmsg_type))? != SOCK_DIAG_BY_FAMILY {
            return None;
        }
        let mut attributes = answer.get(HEADER_SIZE + MESSAGE_SIZE..)?;
        while short_at(attributes, 2)? != INET_DIAG_INFO {
            attributes = attributes.get(usize::from(short_at(attributes, 0)?).max(4).next_multiple_of(4)..)?;
        }
        let info = attributes.get(4..)?;
        // A peer that is short of memory drops what is sent again, but still answers it.
        let since_last_ack = word_at(info, offset_of!(tcp_info, tcpi_last_ack_recv))?;
        let is_answering = since_last_ack <= word_at(info, offset_of!(tcp_info, tcpi_last_data_sent))?;
        let retransmissions = if is_answering { 0 } else { *info.get(offset_of!(tcp_info, tcpi_retransmits))? };
        Some(SendQueue {
            bytes: word_at(answer, HEADER_SIZE + WRITE_QUEUE_OFFSET)?,
            unanswered: retransmissions.max(*info.get(offset_of!(tcp_info, tcpi_probes))?),
        })
    }

    fn short_at(bytes: &[u8], at: usize) -> Option<u16> {
        bytes.get(at..)?.first_chunk().copied().map(u16::from_ne_bytes)
    }

    fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
        bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_queue_holds_what_the_peer_has_no_room_for() {
        for address in ["127.0.0.1:0", "[::1]:0"] {
            let listener = std::net::TcpListener::bind(address).unwrap();
            let tcp = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            assert_eq!(send_queue(&tcp), Some(SendQueue { bytes: 0, unanswered: 0 }));
            while tcp.try_write(&[0; 1 << 16]).is_ok() {}
            assert!(send_queue(&tcp).unwrap().bytes > 0);
        }
    }
}
