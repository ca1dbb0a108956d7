//! The rules for a layer that the probe has read itself, where the runtime cannot be given one.

use crate::model::{
    Digest, Quoted,
    docker::DockerFault,
    observation::{AttemptFailure, Detail, Fault, ImageFault, NetError, NetFault, StoreFault},
    profile::NodeProfile,
    runtime::RuntimeProfile,
};

pub fn is_encrypted(media_type: &str) -> bool {
    media_type.ends_with("+encrypted")
}

/// `expected` is None for a manifest of schema 1, and `diff_id` for a layer that was not read
/// whole.
pub fn fault(
    expected: Option<&Digest>,
    diff_id: Option<Digest>,
    flaw: Option<Quoted>,
) -> Option<StoreFault> {
    if let Some(flaw) = flaw {
        return Some(StoreFault::Corrupt(flaw));
    }
    let (expected, got) = expected.zip(diff_id).filter(|(expected, got)| *expected != got)?;
    Some(StoreFault::WrongDiffId { expected: expected.clone(), got: Quoted::of(got) })
}

/// CRI-O times a pull's progress only from the first layer's response on. An image of one layer may
/// so wait for that response without limit.
pub fn excuse_first_wait(failure: &mut AttemptFailure, layers: usize, node: &NodeProfile) {
    let (AttemptFailure::Hosts(failures), 1, RuntimeProfile::Crio(crio)) =
        (failure, layers, &node.runtime)
    else {
        return;
    };
    for fault in &mut failures.faults {
        if let Detail::Net(NetFault { error: NetError::Silent(silence), .. }) = &mut fault.detail
            && Some(silence.timeout.limit) == crio.progress_timeout
        {
            (silence.timeout.is_failure, silence.timeout.runtime_waits) = (false, None);
        }
    }
}

/// Why layers of these media types may not unpack, though the probe finds nothing wrong.
pub fn unchecked<'a>(
    mut media_types: impl Iterator<Item = &'a str>,
    node: &NodeProfile,
) -> Option<Fault> {
    let may_lack_zstd =
        matches!(&node.runtime, RuntimeProfile::Docker(docker) if docker.version.0 < 23);
    media_types.find_map(|media_type| match media_type {
        _ if is_encrypted(media_type) => Some(Fault::Image(ImageFault::Encrypted)),
        _ if may_lack_zstd && media_type.ends_with("zstd") => {
            Some(Fault::Runtime(DockerFault::Zstd.into()))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cause;

    #[test]
    fn only_what_was_read_can_fail() {
        let (one, other) = (Digest::sha256(b"1"), Digest::sha256(b"2"));
        for (expected, diff_id, flaw, cause) in [
            (Some(&one), Some(one.clone()), None, None),
            (Some(&one), Some(other.clone()), None, Some(Cause::DiffIdMismatch)),
            (Some(&one), None, Some(Quoted::of("cut")), Some(Cause::Corrupt)),
            (Some(&one), None, None, None),
            (None, Some(other), None, None),
        ] {
            assert_eq!(fault(expected, diff_id, flaw).map(|fault| fault.cause()), cause);
        }
    }
}
