//! The model as protobuf messages, and back. Both directions name every field, so a field that is
//! added to the model does not compile until it has a place in the API.

use std::net::IpAddr;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::proto::{self, value::Kind};
use crate::{
    agent::asks::ProbeRequest,
    model::{
        AddressCount, AgentActivity, AgentStatus, Attempt, Backoff, Cause, CauseCount, Depth,
        Digest, Finding, Host, ImageResult, Node, PullEstimate, PullPolicy, RateLimit, Reference,
        Repeats, Report, Reused, RunUsage, SettingsView, Share, SharedRun, Slowest, Stage,
        StageResult, StageSpread, Status, Step, TimelineSpan, Verdict,
    },
};

/// The part of a message that this release cannot read.
#[derive(Debug, thiserror::Error)]
#[error("a missing or unknown {0}")]
pub struct Unreadable(&'static str);

type Read<T> = Result<T, Unreadable>;

pub trait Wire<Message>: Sized {
    fn encode(self) -> Message;
    fn decode(message: Message) -> Read<Self>;
}

impl<M, T: Wire<M>> Wire<Vec<M>> for Vec<T> {
    fn encode(self) -> Vec<M> {
        self.into_iter().map(T::encode).collect()
    }

    fn decode(messages: Vec<M>) -> Read<Self> {
        messages.into_iter().map(T::decode).collect()
    }
}

impl<M, T: Wire<M>> Wire<Option<M>> for Option<T> {
    fn encode(self) -> Option<M> {
        self.map(T::encode)
    }

    fn decode(message: Option<M>) -> Read<Self> {
        message.map(T::decode).transpose()
    }
}

impl<M, T: Wire<M>> Wire<M> for Box<T> {
    fn encode(self) -> M {
        T::encode(*self)
    }

    fn decode(message: M) -> Read<Self> {
        T::decode(message).map(Self::new)
    }
}

pub fn required<M, T: Wire<M>>(message: Option<M>, name: &'static str) -> Read<T> {
    T::decode(message.ok_or(Unreadable(name))?)
}

macro_rules! as_text {
    ($($type:ident),*) => {$(
        impl Wire<String> for $type {
            fn encode(self) -> String {
                self.to_string()
            }

            fn decode(text: String) -> Read<Self> {
                text.parse().map_err(|_| Unreadable(stringify!($type)))
            }
        }
    )*};
}

macro_rules! as_enum {
    ($($type:ident { $($variant:ident),* })*) => {$(
        impl Wire<i32> for $type {
            fn encode(self) -> i32 {
                match self {
                    $(Self::$variant => proto::$type::$variant.into(),)*
                }
            }

            fn decode(number: i32) -> Read<Self> {
                match proto::$type::try_from(number) {
                    $(Ok(proto::$type::$variant) => Ok(Self::$variant),)*
                    _ => Err(Unreadable(stringify!($type))),
                }
            }
        }
    )*};
}

/// The fields before the first semicolon have the same type on both sides. Those after a second
/// are never set by an agent, and are not sent.
macro_rules! as_message {
    ($($type:ident { $($same:ident),*; $($field:ident),* $(; $($unsent:ident),*)? })*) => {$(
        impl Wire<proto::$type> for $type {
            fn encode(self) -> proto::$type {
                proto::$type { $($same: self.$same,)* $($field: self.$field.encode(),)* }
            }

            fn decode(message: proto::$type) -> Read<Self> {
                Ok(Self {
                    $($same: message.$same,)*
                    $($field: Wire::decode(message.$field)?,)*
                    $($($unsent: Default::default(),)*)?
                })
            }
        }
    )*};
}

as_text!(Cause, Digest, IpAddr, Reference);

as_enum! {
    Verdict { Pass, Incomplete, Fail }
    Status { Pass, Fail, Skip }
    Depth { Manifest, Sample, Full }
    PullPolicy { Always, IfNotPresent, Never }
}

as_message! {
    Node { name, runtime, snapshotter, platform, leaked_tmpmounts, what_if; view }
    ImageResult {
        image, platform, present, wanted_by, downloaded_bytes, quota_remaining, hosts_needed;
        reference, digest, verdict, failure, warnings, stages, depth, hosts, identities, trail,
        rate_limit, timeline, slowest, pull_estimate, repeats, reused;
        sources, mention
    }
    TimelineSpan { activity, layer, start_ms, duration_ms, bytes; stage, host }
    Slowest { summary, kind, duration_ms, slow, fix; stage, host }
    PullEstimate { duration_ms, at_least; }
    Repeats { runs, failed, incomplete, asked, summary, stopped; causes, addresses, stages }
    CauseCount { failed; cause }
    AddressCount { address, runs, failed; host }
    StageSpread { min_ms, median_ms, p95_ms, max_ms; stage }
    Reused { layers, bytes; }
    RateLimit { retry_after_seconds; }
    RunUsage { spent; refused_logins }
    StageResult { duration_ms, reason; stage, status }
    Attempt { name; host, status, cause }
    Step { detail, duration_ms, redirect; stage, status, host, certificate_expires, addresses }
}

/// A stage that a newer agent added has only a number on the wire, so it is named after that.
impl Wire<i32> for Stage {
    fn encode(self) -> i32 {
        let name = format!("STAGE_{}", self.to_string().to_uppercase());
        proto::Stage::from_str_name(&name).unwrap_or_default().into()
    }

    fn decode(number: i32) -> Read<Self> {
        let known = proto::Stage::try_from(number).ok();
        let name = known.and_then(|stage| stage.as_str_name().strip_prefix("STAGE_"));
        Ok(Self::from_name(&name.map_or_else(|| format!("stage{number}"), str::to_lowercase)))
    }
}

impl Wire<String> for SettingsView {
    fn encode(self) -> String {
        match self {
            Self::Daemon => "daemon".into(),
            Self::Caller => "caller".into(),
            Self::Unknown => String::new(),
        }
    }

    fn decode(name: String) -> Read<Self> {
        serde_json::from_value(name.into()).map_err(|_| Unreadable("view"))
    }
}

impl Wire<proto::Finding> for Finding {
    fn encode(self) -> proto::Finding {
        proto::Finding {
            stage: self.stage.encode(),
            cause: self.cause.encode(),
            host: self.host.encode(),
            subject: self.subject,
            summary: self.summary,
            evidence: self.evidence.encode(),
            fix: self.fix,
            script: self.script,
            rehearsed: self.rehearsed,
            push_to: self.push_to,
            mistake: self.mistake.and_then(|mistake| serde_json::to_string(&mistake).ok()),
        }
    }

    fn decode(message: proto::Finding) -> Read<Self> {
        let cause = Cause::decode(message.cause)?;
        Ok(Self {
            // The cause starts with the stage's name, even if this release does not know it.
            stage: cause.stage(),
            cause,
            host: Wire::decode(message.host)?,
            subject: message.subject,
            summary: message.summary,
            evidence: Wire::decode(message.evidence)?,
            fix: message.fix,
            script: message.script,
            rehearsed: message.rehearsed,
            is_unrelated: false,
            has_steps: false,
            did_not_recur: false,
            last_edit: None,
            push_to: message.push_to,
            mistake: message.mistake.and_then(|json| serde_json::from_str(&json).ok()),
        })
    }
}

impl Wire<proto::Report> for Report {
    fn encode(self) -> proto::Report {
        let Self { schema_version, version, time, node, results, pod: _, facts: _, shared_run } =
            self;
        proto::Report {
            schema_version,
            version,
            time: time.encode(),
            node: Some(node.encode()),
            results: results.encode(),
            shared_run: shared_run.encode(),
        }
    }

    fn decode(message: proto::Report) -> Read<Self> {
        Ok(Self {
            schema_version: message.schema_version,
            version: message.version,
            time: Wire::decode(message.time)?,
            node: required(message.node, "Node")?,
            results: Wire::decode(message.results)?,
            pod: None,
            facts: None,
            shared_run: Wire::decode(message.shared_run)?,
        })
    }
}

impl Wire<proto::Host> for Host {
    fn encode(self) -> proto::Host {
        proto::Host { name: self.name().into(), port: self.port().map(u32::from) }
    }

    fn decode(message: proto::Host) -> Read<Self> {
        let port = message.port.map(u16::try_from).transpose().map_err(|_| Unreadable("port"))?;
        Ok(Self::new(&message.name, port))
    }
}

impl Wire<prost_types::Timestamp> for Timestamp {
    fn encode(self) -> prost_types::Timestamp {
        prost_types::Timestamp { seconds: self.as_second(), nanos: self.subsec_nanosecond() }
    }

    fn decode(message: prost_types::Timestamp) -> Read<Self> {
        Self::new(message.seconds, message.nanos).map_err(|_| Unreadable("Timestamp"))
    }
}

impl Wire<Vec<proto::Evidence>> for serde_json::Map<String, Value> {
    fn encode(self) -> Vec<proto::Evidence> {
        let entry = |(key, value): (_, Value)| proto::Evidence { key, value: Some(value.encode()) };
        self.into_iter().map(entry).collect()
    }

    fn decode(entries: Vec<proto::Evidence>) -> Read<Self> {
        entries.into_iter().map(|entry| Ok((entry.key, required(entry.value, "Value")?))).collect()
    }
}

impl Wire<proto::Value> for Value {
    fn encode(self) -> proto::Value {
        let kind = match self {
            Self::String(text) => Kind::Text(text),
            Self::Array(items) => Kind::List(proto::ValueList { items: items.encode() }),
            other => other.as_u64().map_or_else(|| Kind::Json(other.to_string()), Kind::Number),
        };
        proto::Value { kind: Some(kind) }
    }

    fn decode(message: proto::Value) -> Read<Self> {
        match message.kind.ok_or(Unreadable("Value"))? {
            Kind::Text(text) => Ok(text.into()),
            Kind::Number(number) => Ok(number.into()),
            Kind::List(list) => Wire::decode(list.items).map(Self::Array),
            Kind::Json(json) => serde_json::from_str(&json).map_err(|_| Unreadable("Value")),
        }
    }
}

impl Wire<proto::Backoff> for Backoff {
    fn encode(self) -> proto::Backoff {
        proto::Backoff { registry: Some(self.registry.encode()), until: Some(self.until.encode()) }
    }

    fn decode(message: proto::Backoff) -> Read<Self> {
        Ok(Self {
            registry: required(message.registry, "Host")?,
            until: required(message.until, "Timestamp")?,
        })
    }
}

impl Wire<proto::StatusResponse> for AgentStatus {
    fn encode(self) -> proto::StatusResponse {
        let AgentActivity { version, rounds, last_round, pending, config_error, backoffs } =
            self.agent;
        proto::StatusResponse {
            report: Some(self.report.encode()),
            version,
            rounds,
            last_round: last_round.encode(),
            pending,
            config_error,
            backoffs: backoffs.encode(),
        }
    }

    fn decode(message: proto::StatusResponse) -> Read<Self> {
        let agent = AgentActivity {
            version: message.version,
            rounds: message.rounds,
            last_round: Wire::decode(message.last_round)?,
            pending: message.pending,
            config_error: message.config_error,
            backoffs: Wire::decode(message.backoffs)?,
        };
        Ok(Self { report: required(message.report, "Report")?, agent })
    }
}

impl Wire<Vec<String>> for BTreeSet<String> {
    fn encode(self) -> Vec<String> {
        self.into_iter().collect()
    }

    fn decode(items: Vec<String>) -> Read<Self> {
        Ok(items.into_iter().collect())
    }
}

/// Every agent of a run is asked about the same images, so no registry has a share of its own.
impl Wire<proto::SharedRun> for SharedRun {
    fn encode(self) -> proto::SharedRun {
        let Self { key, share: Share { index, of }, registry_shares: _, spent, refused_logins } =
            self;
        proto::SharedRun { key, index, of, spent, refused_logins: refused_logins.encode() }
    }

    fn decode(message: proto::SharedRun) -> Read<Self> {
        Ok(Self {
            key: message.key,
            share: Share { index: message.index, of: message.of },
            spent: message.spent,
            refused_logins: Wire::decode(message.refused_logins)?,
            ..Self::default()
        })
    }
}

impl Wire<proto::AskRequest> for ProbeRequest {
    fn encode(self) -> proto::AskRequest {
        proto::AskRequest {
            images: self.images,
            limit_seconds: self.limit_seconds,
            depth: self.depth.encode().unwrap_or_default(),
            pull_policy: self.pull_policy.encode(),
            shared_run: self.shared_run.encode(),
        }
    }

    fn decode(message: proto::AskRequest) -> Read<Self> {
        let specified = |number| Some(number).filter(|&number| number != 0);
        Ok(Self {
            images: message.images,
            limit_seconds: message.limit_seconds,
            depth: Wire::decode(specified(message.depth))?,
            pull_policy: Option::decode(specified(message.pull_policy))?.unwrap_or_default(),
            shared_run: Wire::decode(message.shared_run)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::model::samples;

    #[test]
    fn a_report_survives_the_wire() {
        let report = samples::report();
        let bytes = report.clone().encode().encode_to_vec();
        let message: proto::Report = Message::decode(&*bytes).unwrap();
        let failure = message.results[0].failure.clone().unwrap();
        assert_eq!((failure.stage(), &*failure.cause), (proto::Stage::Tls, "tls.expired"));
        // As text, so that the evidence's order counts too.
        let json = |report: &Report| serde_json::to_string(report).unwrap();
        assert_eq!(json(&Report::decode(message).unwrap()), json(&report));
    }

    #[test]
    fn every_stage_has_a_number() {
        for &stage in Stage::ALL {
            assert_eq!(Stage::decode(stage.encode()).unwrap(), stage);
        }
    }

    #[test]
    fn a_newer_agent_may_add_causes_and_stages() {
        let mut message = samples::report().results.remove(0).encode();
        let failure = message.failure.as_mut().unwrap();
        (failure.stage, failure.cause) = (12, "verify.unsigned".into());
        message.stages[0].stage = 12;
        let json = serde_json::json!(ImageResult::decode(message).unwrap());
        assert_eq!(json["failure"]["stage"], "verify");
        assert_eq!(json["failure"]["cause"], "verify.unsigned");
        assert_eq!(json["stages"][0]["stage"], "stage12");
    }

    #[test]
    fn an_unknown_depth_is_refused_and_an_unset_one_is_the_agents() {
        let depth = |depth| {
            ProbeRequest::decode(proto::AskRequest { depth, ..Default::default() })
                .map(|request| request.depth)
        };
        assert_eq!(depth(0).unwrap(), None);
        assert_eq!(depth(9).unwrap_err().to_string(), "a missing or unknown Depth");
    }
}
