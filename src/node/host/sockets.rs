//! What a process's TCP connections have received, by the kernel's `sock_diag`, as `ss -ti` shows.

use std::{collections::HashSet, io::Read, time::Duration};

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::{AF_INET, AF_INET6, AF_NETLINK, IPPROTO_TCP, TCP_LISTEN},
    inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags, nlas::Nla},
};
use socket2::{Socket, Type};

use super::Process;

const NETLINK_SOCK_DIAG: i32 = 4;
/// The offsets of `tcpi_last_data_recv` and `tcpi_bytes_received` in a `tcp_info`. The library's
/// own reading of that refuses the shorter one of older kernels.
const LAST_DATA_RECEIVED: usize = 52;
const BYTES_RECEIVED: usize = 128;
const REPLY_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct TcpSocket {
    pub inode: u32,
    pub received: u64,
    pub silent_for: Duration,
    port: u16,
    listens: bool,
}

/// The connections that `process` has made. None where the kernel does not say, as for a process
/// in another network namespace.
pub fn outgoing_connections(process: Process) -> Option<Vec<TcpSocket>> {
    if process.namespace("net")? != Process::own().namespace("net")? {
        return None;
    }
    let inode = |target: &str| target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
    let descriptors = process.descriptors().ok()?;
    let owned: HashSet<u32> = descriptors.filter_map(|(_, it)| inode(it.to_str()?)).collect();
    let mut all = dump(AF_INET, &owned)?;
    all.extend(dump(AF_INET6, &owned).unwrap_or_default());
    let served: HashSet<_> = all.iter().filter(|it| it.listens).map(|it| it.port).collect();
    all.retain(|socket| !served.contains(&socket.port));
    Some(all)
}

fn dump(family: u8, inodes: &HashSet<u32>) -> Option<Vec<TcpSocket>> {
    let domain = i32::from(AF_NETLINK).into();
    let kernel = Socket::new(domain, Type::DGRAM, Some(NETLINK_SOCK_DIAG.into())).ok()?;
    kernel.set_read_timeout(Some(REPLY_LIMIT)).ok()?;
    kernel.send(&request(family)).ok()?;
    let mut sockets = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    loop {
        let length = (&kernel).read(&mut buffer).ok().filter(|&length| length > 0)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
            rest = rest.get(message.header.length as usize..)?;
            match message.payload {
                NetlinkPayload::Done(_) => return Some(sockets),
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(socket)) => {
                    if inodes.contains(&socket.header.inode) {
                        sockets.push(read(&socket)?);
                    }
                }
                _ => return None,
            }
        }
    }
}

fn request(family: u8) -> Vec<u8> {
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::INFO,
        states: StateFlags::ESTABLISHED | StateFlags::LISTEN,
        socket_id: if family == AF_INET { SocketId::new_v4() } else { SocketId::new_v6() },
    }));
    message.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

fn read(InetResponse { header, nlas }: &InetResponse) -> Option<TcpSocket> {
    let info =
        nlas.iter().find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None })?;
    let silent_ms = u32::from_ne_bytes(*info.get(LAST_DATA_RECEIVED..)?.first_chunk()?);
    Some(TcpSocket {
        inode: header.inode,
        silent_for: Duration::from_millis(silent_ms.into()),
        received: u64::from_ne_bytes(*info.get(BYTES_RECEIVED..)?.first_chunk()?),
        port: header.socket_id.source_port,
        listens: header.state == TCP_LISTEN,
    })
}
