//! Asking Linux about TCP sockets through sock_diag(7), as `ss` does. That needs no privilege, and `TCP_INFO` and
//! `SO_MEMINFO` have no safe wrappers.

use std::io::Read;
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::{nlmsghdr, tcp_info};
use socket2::{Socket, Type};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const INET_DIAG_SKMEMINFO: u16 = 7;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_SIZE: usize = 16;
const REQUEST_SIZE: usize = 56;
const MESSAGE_SIZE: usize = 72;
/// Places in `inet_diag_msg`.
const LOCAL_PORT: usize = 4;
const PEER_PORT: usize = 6;
const PEER_ADDRESS: usize = 24;
const WRITE_QUEUE: usize = 60;
/// All but SYN_RECV, TIME_WAIT and LISTEN, which hold no data.
const CONNECTED_STATES: u32 = 0xfff & !(1 << 3 | 1 << 6 | 1 << 10);

pub struct SockDiag(Socket);

/// One socket's `inet_diag_msg`, and its attributes.
struct Message<'a>(&'a [u8]);

impl SockDiag {
    /// The kernel has answered by the time that a `send` or a `read` returns, so this never waits.
    pub fn open() -> Option<Self> {
        Socket::new(libc::AF_NETLINK.into(), Type::DGRAM.nonblocking(), Some(libc::NETLINK_SOCK_DIAG.into()))
            .ok()
            .map(Self)
    }

    /// The bytes that the peer has not acknowledged, and how often in a row it has not answered.
    pub fn send_queue(&mut self, local: SocketAddr, peer: SocketAddr) -> Option<(u32, u8)> {
        self.ask(0, INET_DIAG_INFO, local, peer)?;
        let mut answer = [0; 1024];
        let length = self.0.read(&mut answer).ok()?;
        let message = messages(&answer[..length]).next()??;
        let info = message.attribute(INET_DIAG_INFO)?;
        // A peer that is short of memory drops what is sent again, but still answers it.
        let since_last_ack = word_at(info, offset_of!(tcp_info, tcpi_last_ack_recv))?;
        let is_answering = since_last_ack <= word_at(info, offset_of!(tcp_info, tcpi_last_data_sent))?;
        let retransmissions = if is_answering { 0 } else { *info.get(offset_of!(tcp_info, tcpi_retransmits))? };
        Some((word_at(message.0, WRITE_QUEUE)?, retransmissions.max(*info.get(offset_of!(tcp_info, tcpi_probes))?)))
    }

    /// The buffers of the sockets that `is_wanted` picks by local port and peer.
    pub fn socket_buffers(&mut self, is_wanted: impl Fn(u16, SocketAddr) -> bool) -> Option<u64> {
        let (mut total, mut answer) = (0, vec![0; 32 << 10]);
        for any in [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()] {
            self.ask(libc::NLM_F_DUMP, INET_DIAG_SKMEMINFO, (any, 0).into(), (any, 0).into())?;
            'listing: loop {
                let length = self.0.read(&mut answer).ok()?;
                for message in messages(&answer[..length]) {
                    let Some(message) = message else { break 'listing };
                    if message.ends().is_some_and(|(local_port, peer)| is_wanted(local_port, peer)) {
                        total += message.buffers().unwrap_or(0);
                    }
                }
            }
        }
        Some(total)
    }

    fn ask(&self, flags: i32, attribute: u16, local: SocketAddr, peer: SocketAddr) -> Option<()> {
        let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let padded = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(ip) => ip.octets().into(),
        };
        let (sequence_and_port, any_interface, no_cookie) = ([0; 8], [0; 4], [0xff; 8]);
        let parts: [&[u8]; 12] = [
            &((HEADER_SIZE + REQUEST_SIZE) as u32).to_ne_bytes(),
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
            &sequence_and_port,
            &[family as u8, libc::IPPROTO_TCP as u8, 1 << (attribute - 1), 0],
            &CONNECTED_STATES.to_ne_bytes(),
            &local.port().to_be_bytes(),
            &peer.port().to_be_bytes(),
            &padded(local),
            &padded(peer),
            &any_interface,
            &no_cookie,
        ];
        self.0.send(&parts.concat()).ok().map(drop)
    }
}

/// An item that is `None` stands for an error, or for the end of a listing.
fn messages(mut answer: &[u8]) -> impl Iterator<Item = Option<Message<'_>>> {
    std::iter::from_fn(move || {
        let length = (word_at(answer, offset_of!(nlmsghdr, nlmsg_len))? as usize).max(HEADER_SIZE);
        let is_socket = short_at(answer, offset_of!(nlmsghdr, nlmsg_type))? == SOCK_DIAG_BY_FAMILY;
        let message = answer.get(HEADER_SIZE..length).filter(|_| is_socket).map(Message);
        answer = answer.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

impl Message<'_> {
    fn attribute(&self, wanted: u16) -> Option<&[u8]> {
        let mut attributes = self.0.get(MESSAGE_SIZE..)?;
        while short_at(attributes, 2)? != wanted {
            attributes = attributes.get(usize::from(short_at(attributes, 0)?).max(4).next_multiple_of(4)..)?;
        }
        attributes.get(4..)
    }

    /// The local port, and the peer.
    fn ends(&self) -> Option<(u16, SocketAddr)> {
        let (port, address) = (|at| short_at(self.0, at).map(u16::from_be), self.0.get(PEER_ADDRESS..)?);
        let ip = match i32::from(*self.0.first()?) {
            libc::AF_INET => IpAddr::from(*address.first_chunk::<4>()?),
            _ => IpAddr::from(*address.first_chunk::<16>()?),
        };
        Some((port(LOCAL_PORT)?, SocketAddr::new(ip, port(PEER_PORT)?)))
    }

    fn buffers(&self) -> Option<u64> {
        let figures = self.attribute(INET_DIAG_SKMEMINFO)?;
        let parts = [libc::SK_MEMINFO_RMEM_ALLOC, libc::SK_MEMINFO_WMEM_QUEUED, libc::SK_MEMINFO_FWD_ALLOC];
        // The last is signed, and can dip below zero for a moment.
        parts.into_iter().map(|part| Some(word_at(figures, 4 * part as usize)?.cast_signed().max(0) as u64)).sum()
    }
}

fn short_at(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_ne_bytes)
}

fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn what_the_peer_has_no_room_for_shows_in_the_queue_and_in_the_buffers() {
        for address in ["127.0.0.1:0", "[::1]:0"] {
            let (listener, mut kernel) = (TcpListener::bind(address).unwrap(), SockDiag::open().unwrap());
            let mut tcp = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (local, peer) = (tcp.local_addr().unwrap(), tcp.peer_addr().unwrap());
            assert_eq!(kernel.send_queue(local, peer), Some((0, 0)));
            tcp.set_nonblocking(true).unwrap();
            while tcp.write(&[0; 1 << 16]).is_ok() {}
            let buffers = kernel.socket_buffers(|port, to| (port, to) == (local.port(), peer)).unwrap();
            let queued = u64::from(kernel.send_queue(local, peer).unwrap().0);
            assert!(queued > 0 && (queued..2 * queued + (1 << 20)).contains(&buffers), "{queued} {buffers}");
        }
    }
}
