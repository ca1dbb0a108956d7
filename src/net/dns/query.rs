//! One question to one name server.
//!
//! hickory builds and reads the messages. The socket is ours, and connected, so that a port on
//! which nothing listens fails at once, as it does for Go.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use hickory_proto::{
    op::{Edns, Message, MessageType, Query, ResponseCode},
    rr::{Name, RecordType},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
};

use crate::{
    model::{
        observation::{DnsAnswer, Scarce},
        profile::ResolverSettings,
    },
    net::scarce,
};

const PAYLOAD: u16 = 1232;

pub async fn ask(
    server: IpAddr,
    name: &str,
    kind: RecordType,
    settings: &ResolverSettings,
    limit: Duration,
) -> Result<DnsAnswer, Scarce> {
    let Ok(name) = Name::from_ascii(format!("{name}.")) else { return Ok(DnsAnswer::NoSuchName) };
    let mut question = Message::query();
    question.metadata.recursion_desired = true;
    question.add_query(Query::query(name, kind));
    if settings.edns {
        let mut edns = Edns::new();
        edns.set_max_payload(PAYLOAD);
        question.set_edns(edns);
    }
    let mut was_truncated = false;
    let exchange = exchange((server, 53).into(), &question, settings.tcp_only, &mut was_truncated);
    let outcome = tokio::time::timeout(limit, exchange).await;
    if let Ok(Err(error)) = &outcome {
        scarce::rule_out(error)?;
    }
    Ok(match outcome {
        Ok(Ok(reply)) => read(&reply, kind),
        _ if was_truncated => DnsAnswer::Truncated,
        Ok(Err(error)) => DnsAnswer::Unreachable(error.kind()),
        Err(_) => DnsAnswer::Silent(limit),
    })
}

async fn exchange(
    server: SocketAddr,
    question: &Message,
    tcp_only: bool,
    was_truncated: &mut bool,
) -> io::Result<Message> {
    let bytes = question.to_vec().map_err(io::Error::other)?;
    let answers_it = |reply: &Message| {
        reply.metadata.id == question.metadata.id
            && reply.metadata.message_type == MessageType::Response
            && reply.queries == question.queries
    };
    if !tcp_only {
        let any: IpAddr = if server.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(server).await?;
        socket.send(&bytes).await?;
        let mut buffer = vec![0; 4096];
        loop {
            let size = socket.recv(&mut buffer).await?;
            *was_truncated = size > 2 && buffer[..2] == bytes[..2] && buffer[2] & 2 != 0;
            if *was_truncated {
                break;
            }
            if let Some(reply) = Message::from_vec(&buffer[..size]).ok().filter(answers_it) {
                return Ok(reply);
            }
        }
    }
    let mut stream = TcpStream::connect(server).await?;
    let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), &*bytes].concat()).await?;
    let mut buffer = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut buffer).await?;
    Message::from_vec(&buffer)
        .ok()
        .filter(answers_it)
        .ok_or_else(|| io::ErrorKind::InvalidData.into())
}

fn read(reply: &Message, kind: RecordType) -> DnsAnswer {
    let records = reply.answers.iter().filter(|record| record.record_type() == kind);
    let addresses: Vec<_> = records.filter_map(|record| record.data.ip_addr()).collect();
    let header = &reply.metadata;
    let is_lame = reply.answers.is_empty()
        && reply.edns.is_none()
        && !header.authoritative
        && !header.recursion_available;
    match header.response_code {
        ResponseCode::NXDomain => DnsAnswer::NoSuchName,
        ResponseCode::NoError if is_lame => DnsAnswer::NoRecursion,
        ResponseCode::NoError if addresses.is_empty() => DnsAnswer::NoAddress,
        ResponseCode::NoError => DnsAnswer::Addresses(addresses),
        code => DnsAnswer::Error(code),
    }
}
