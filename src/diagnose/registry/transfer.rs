//! Downloads that stall, break off, or bring the wrong bytes.

use crate::{
    diagnose::{
        brief, catalog,
        runtime::terms::terms,
        words::{self, capitalised, wanted},
    },
    model::{
        Digest, Finding, Quoted, Stage,
        observation::{ProbeLimit, RegistryFault, Role, Silence, Timeout, Transfer, TransferEnd},
        profile::NodeProfile,
        text,
    },
};

const NO_ENCODING: &str = "Take that header off: out of the stored object's metadata, or out of \
                           the web server or CDN that adds it.";

/// A finding that names the content which was being fetched.
pub fn with_digest(fault: &RegistryFault, summary: String) -> Finding {
    Finding::new(fault.cause, summary).with("digest", fault.place.want.blob().map(|it| &it.digest))
}

/// `Layer 2 of 3 from HOST`.
pub fn subject(fault: &RegistryFault) -> String {
    format!("{} from {}", capitalised(&wanted(&fault.place.want)), fault.place.host)
}

fn expected_size(fault: &RegistryFault) -> Option<u64> {
    fault.place.want.blob()?.size
}

pub fn silent(
    fault: &RegistryFault,
    Silence { timeout, .. }: Silence,
    node: &NodeProfile,
) -> Finding {
    let what = match fault.place.role {
        Role::TokenService { .. } => "a token".into(),
        Role::Endpoint | Role::Redirect { .. } | Role::Foreign => wanted(&fault.place.want),
    };
    let (host, limit) = (&fault.place.host, text::duration(timeout.limit));
    let summary = format!("{host} took the request for {what}, and did not answer in {limit}.");
    waited(with_digest(fault, summary), fault, timeout, node)
}

fn waited(
    finding: Finding,
    fault: &RegistryFault,
    timeout: Timeout,
    node: &NodeProfile,
) -> Finding {
    let waits = timeout.runtime_waits.map_or("without limit".into(), text::duration);
    let fix = if fault.cause.stage() == Stage::Layers {
        "Look for a proxy or scanner that holds the whole download back, a cache that is still \
         fetching it, or a dead storage backend."
    } else {
        "Look at that host's log and load, and at any load balancer or proxy in front of it. A \
         mirror may be waiting for its own upstream."
    };
    let finding = finding.with(terms(node).waits_key, &waits).fix(fix);
    if timeout.is_failure {
        return finding;
    }
    finding
        .and(format!(
            "The probe gave up; {runtime} would wait {waits}.",
            runtime = terms(node).name
        ))
        .fix("To wait longer, run pullprobe IMAGE --timeout DURATION on the node.")
}

pub fn slow(fault: &RegistryFault) -> Finding {
    let (host, what, took) =
        (&fault.place.host, wanted(&fault.place.want), text::duration(fault.took));
    let fix = "A pull-through cache that is cold does this once. If it lasts, look at the link \
               and at any proxy that scans downloads.";
    with_digest(fault, format!("{host} was silent for {took} over {what}, and then sent it."))
        .fix(fix)
}

pub fn broken(fault: &RegistryFault, transfer: &Transfer, node: &NodeProfile) -> Finding {
    let (subject, progress) = (subject(fault), words::progress(transfer, &fault.place.want));
    let stops = format!("{subject} stops at {progress}");
    let summary = match &transfer.end {
        TransferEnd::Completed => {
            format!(
                "{subject} broke off at {}; resuming finished it.",
                text::bytes(transfer.first_break)
            )
        }
        TransferEnd::Stuck { .. } | TransferEnd::NotReopened(_) => {
            format!("{stops} (\"unexpected EOF\").")
        }
        TransferEnd::Misplaced { content_range } => {
            let header = match content_range.as_str() {
                "" => "a 206 with no Content-Range".into(),
                range => format!("Content-Range: {range}, which is not what was asked for"),
            };
            format!(
                "{subject} broke off at {}, and cannot be put together: the host answers the \
                 request for the rest with {header}.",
                text::bytes(transfer.first_break)
            )
        }
        TransferEnd::Reset => format!("{stops}: the connection is reset."),
        TransferEnd::Short => format!("{stops}: that is all the host has of it."),
        TransferEnd::Silent(Silence { trickles: true, .. }) => {
            format!("{subject} trickles at under 1 KiB/s, with {progress} so far.")
        }
        TransferEnd::Silent(Silence { timeout, .. }) => {
            format!("{stops}, and nothing more came in {}.", text::duration(timeout.limit))
        }
    };
    let rate = u128::from(transfer.got) * 1_000_000 / fault.took.as_micros().max(1);
    let rate = text::bytes(rate.try_into().unwrap_or(u64::MAX));
    let finding = with_digest(fault, summary)
        .with("bytes_got", transfer.got)
        .with("bytes_expected", expected_size(fault))
        .with("rate", format!("{rate}/s over {}", text::duration(fault.took)))
        .with("resuming", resuming(transfer, node));
    match transfer.end {
        TransferEnd::Silent(silence) => waited(finding, fault, silence.timeout, node),
        TransferEnd::Misplaced { .. } => finding.fix(
            "Have the host, or the proxy or cache before it, answer Range with just those bytes \
             and their Content-Range. Then look for what cuts the download.",
        ),
        TransferEnd::Short => finding.fix(
            "The stored copy is cut short. Clear it from any cache or mirror, or delete the blob \
             and push again.",
        ),
        _ if transfer.resumes > 0 && transfer.got == transfer.first_break => finding.fix(
            "It ends at the same byte each time, so look for a size or time limit on a proxy or \
             firewall, a full proxy cache, or a damaged copy in the registry.",
        ),
        _ => finding.fix(
            "Look for a timeout on a proxy, firewall or load balancer, or for packet loss. On a \
             slow link, download fewer layers at once, or use a nearer mirror.",
        ),
    }
}

fn resuming(transfer: &Transfer, node: &NodeProfile) -> Option<String> {
    let Transfer { got, first_break, resumes, end } = transfer;
    Some(match end {
        TransferEnd::Completed => format!("worked, after {}", text::count(*resumes, "break")),
        TransferEnd::Stuck { range_ignored } => {
            let further = if got > first_break {
                format!("got from byte {first_break} to {got}")
            } else {
                "got no further".into()
            };
            let range = if *range_ignored { "; the host ignores Range" } else { "" };
            format!("tried {}, and {further}{range}", text::count(*resumes, "time"))
        }
        TransferEnd::Reset => {
            "not tried: a pull resumes after a close, and not after a reset".into()
        }
        TransferEnd::Short => "not tried: the response was complete".into(),
        TransferEnd::NotReopened(again) => format!("failed: {}", brief::registry(again, node)),
        TransferEnd::Silent(_) | TransferEnd::Misplaced { .. } => return None,
    })
}

pub fn altered(
    fault: &RegistryFault,
    digest: Option<&Digest>,
    size: Option<u64>,
    content_type: &Quoted,
    encoding: &Quoted,
) -> Finding {
    let subject = subject(fault);
    if !["", "identity"].contains(&encoding.as_str()) {
        let summary = format!(
            "{subject} comes with Content-Encoding: {encoding}, and what is read from it is not \
             the content that its digest names."
        );
        return with_digest(fault, summary).fix(NO_ENCODING);
    }
    let (culprit, fix) = if content_type.as_str().contains("html") {
        (
            "It is a web page, so a proxy or web filter probably answered in its place.",
            format!("Have {} allowed in that filter.", fault.place.host.name()),
        )
    } else {
        (
            "The stored copy is damaged, or something on the way alters it.",
            "Clear it from any cache or mirror; if the registry's own copy is bad, delete the \
             blob and push again."
                .into(),
        )
    };
    with_digest(fault, format!("{subject} is not the content that its digest names. {culprit}"))
        .with("digest_got", digest)
        .with("bytes_expected", expected_size(fault))
        .with("bytes_sent", size)
        .with("content_type", content_type)
        .fix(fix)
}

/// `is_known`: containerd can undo it.
pub fn encoding(
    fault: &RegistryFault,
    name: &Quoted,
    is_known: bool,
    node: &NodeProfile,
) -> Finding {
    let (state, fix) = if is_known {
        (
            "can undo and the probe cannot",
            format!(
                "To have {runtime} try it, run pullprobe IMAGE --runtime-pull on the node.",
                runtime = terms(node).name
            ),
        )
    } else {
        ("refuses (\"unsupported Content-Encoding algorithm\")", NO_ENCODING.into())
    };
    let summary = format!(
        "{} comes with Content-Encoding: {name}, which {decoder} {state}.",
        subject(fault),
        decoder = terms(node).decoder
    );
    Finding::new(fault.cause, summary).fix(fix)
}

pub fn over_limit(fault: &RegistryFault, limit: ProbeLimit, node: &NodeProfile) -> Finding {
    let why = match limit {
        ProbeLimit::Quota { left } => return quota_spared(fault, left),
        ProbeLimit::Bytes(most) => format!("it is larger than the limit of {}", text::bytes(most)),
        ProbeLimit::Resumes(most) => format!("it broke more often than the limit of {most} times"),
        ProbeLimit::IndexNesting(most) => {
            format!("indexes are nested deeper than the limit of {most}")
        }
        ProbeLimit::Layers { found, most } => {
            format!("it has {found} layers, over the limit of {most}")
        }
    };
    let (host, what) = (&fault.place.host, wanted(&fault.place.want));
    let fix = format!(
        "No real image comes near this limit, so distrust the source. On the node, pullprobe IMAGE \
         --runtime-pull has {runtime} try it.",
        runtime = terms(node).name
    );
    with_digest(fault, format!("The probe will not go on with {what} from {host}: {why}.")).fix(fix)
}

fn quota_spared(fault: &RegistryFault, left: u64) -> Finding {
    let summary = format!(
        "{} counts pulls, and has {left} left. The probe keeps half of a quota for kubelet, so it \
         did not check this image's platforms and layers.",
        fault.place.host
    );
    let fix = catalog::entry(fault.cause).fix;
    Finding::new(fault.cause, summary).with("quota_remaining", left).fix(fix)
}
