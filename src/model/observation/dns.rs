//! What name servers answered.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use hickory_proto::op::ResponseCode;

use crate::model::{Cause, Host};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DnsAnswer {
    Addresses(Vec<IpAddr>),
    NoSuchName,
    /// The name exists, without an address of this family.
    NoAddress,
    Error(ResponseCode),
    /// It points elsewhere instead of answering.
    NoRecursion,
    Silent(Duration),
    Unreachable(io::ErrorKind),
    /// The answer does not fit a datagram, and asking again over TCP fails.
    Truncated,
}

impl DnsAnswer {
    /// Whether Go stops at this server.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Addresses(_) | Self::NoSuchName | Self::NoAddress)
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Addresses(_) | Self::NoSuchName | Self::NoAddress => Cause::Nxdomain,
            Self::Error(_) | Self::NoRecursion => Cause::Servfail,
            Self::Silent(_) | Self::Unreachable(_) | Self::Truncated => Cause::DnsTimeout,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Resolution {
    /// The name that answered, which may have gained a search domain.
    pub name: Host,
    pub addresses: Vec<IpAddr>,
    pub origin: DnsOrigin,
    pub took: Duration,
    /// Servers that failed on the way to the answer.
    pub skipped: Vec<Arc<DnsFailure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DnsOrigin {
    /// The name is an address.
    Literal,
    HostsFile,
    /// The C library's resolver.
    System,
    Server(IpAddr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DnsFailure {
    /// The answer that decided, and who gave it. No one, if `nsswitch.conf` leaves DNS out.
    pub answer: DnsAnswer,
    pub server: Option<IpAddr>,
    /// Only the IPv6 question went wrong.
    pub only_aaaa: bool,
    pub names_tried: Vec<Host>,
    /// What every server says when it is asked afterwards.
    pub survey: Vec<ServerReport>,
    pub took: Duration,
}

impl DnsFailure {
    pub fn new(server: Option<IpAddr>, answer: DnsAnswer, took: Duration) -> Self {
        Self { answer, server, only_aaaa: false, names_tried: Vec::new(), survey: Vec::new(), took }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerReport {
    pub server: IpAddr,
    pub answer: DnsAnswer,
    /// Another name that it does resolve.
    pub resolves: Option<Host>,
}
