//! Parsers for the values of flags.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use clap::builder::RangedI64ValueParser;

use crate::model::go_duration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValue {
    #[error("give a duration above zero, such as 500ms, 5s or 2m")]
    Duration,
    #[error("give IP:PORT, such as 127.0.0.1:9742 or :9742")]
    Address,
}

pub fn count_up_to(most: i64) -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=most)
}

/// A positive duration as Go writes it, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, InvalidValue> {
    let parsed = go_duration(text).or_else(|| {
        go_duration(&format!("{text}s")).filter(|_| text.ends_with(|c: char| c.is_ascii_digit()))
    });
    parsed.filter(|time| !time.is_zero()).ok_or(InvalidValue::Duration)
}

/// Brackets are optional, because a pod spec's `$(HOST_IP):9742` has none.
pub fn address(text: &str) -> Result<SocketAddr, InvalidValue> {
    let parse = |(host, port): (&str, &str)| {
        let ip: IpAddr = match host.trim_matches(['[', ']']) {
            "" => Ipv4Addr::UNSPECIFIED.into(),
            "localhost" => Ipv4Addr::LOCALHOST.into(),
            ip => ip.parse().ok()?,
        };
        Some(SocketAddr::new(ip, port.parse().ok()?))
    };
    text.rsplit_once(':').and_then(parse).ok_or(InvalidValue::Address)
}

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text).map_err(|_| "give a whole number of bytes, such as 0 or 2GiB")
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    crate::kube::workload::is_name(text).then(|| text.into()).ok_or("that is no namespace's name")
}

pub fn secret_name(text: &str) -> Result<String, &'static str> {
    let why = "give a secret's name alone; it is looked for in each workload's namespace";
    crate::kube::workload::is_name(text).then(|| text.into()).ok_or(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_no_name_server() {
        let read = |text| address(text).map(|address| address.to_string()).unwrap_or_default();
        assert_eq!(
            [":1", "localhost:1", "fd00::2:1", "[::]:1", "node1:1", "9742"].map(read),
            ["0.0.0.0:1", "127.0.0.1:1", "[fd00::2]:1", "[::]:1", "", ""]
        );
    }

    #[test]
    fn a_bare_number_is_seconds() {
        assert_eq!(
            ["5", "1m", "0", "-1s", "1m "]
                .map(|text| duration(text).ok().map(|time| time.as_secs())),
            [Some(5), Some(60), None, None, None]
        );
    }
}
