//! Downloading layers.

use super::*;

fn answers(title: &'static str, cause: Cause, status: u16, body: &str) -> Scene {
    scene(title).meets(http_error(layer(), cause, status, body))
}

fn breaks(title: &'static str, cause: Cause, resumes: usize, end: TransferEnd) -> Scene {
    let transfer = Transfer { got: 10 * MIB, first_break: 10 * MIB, resumes, end };
    scene(title).meets(after(320, fault(layer(), cause, Detail::Transfer(transfer))))
}

fn waits(title: &'static str, obstacle: Obstacle) -> Scene {
    let held_up = HeldUp { obstacle, ingest: fixtures::ingest("layer"), is_sure: true };
    scene(title).stops(Fault::HeldUp(Box::new(held_up)))
}

pub fn scenes() -> Vec<Scene> {
    let limit = Duration::from_mins(5);
    let timeout = Timeout { limit, is_failure: true, runtime_waits: Some(limit) };
    let silence = TransferEnd::Silent(Silence { timeout, trickles: false });
    let altered = Detail::Altered {
        digest: Some(digest("other")),
        size: None,
        content_type: Quoted::of("application/octet-stream"),
        encoding: Quoted::default(),
    };
    vec![
        answers("a layer is missing", Cause::LayerNotFound, 404, "BLOB_UNKNOWN"),
        answers("the same, and the node has the image", Cause::LayerNotFound, 404, "BLOB_UNKNOWN")
            .attempt(|attempt| attempt.holdings.image = true)
            .pull(|pull| pull.presence = Presence::Present),
        answers("a layer is forbidden", Cause::LayerForbidden, 403, "AccessDenied"),
        answers("downloads are rate limited", Cause::LayerRateLimited, 429, "SlowDown"),
        answers("the storage is down", Cause::LayerServerError, 502, "Bad Gateway"),
        breaks(
            "a download is cut",
            Cause::Truncated,
            3,
            TransferEnd::Stuck { range_ignored: true },
        ),
        breaks("a download stalls", Cause::LayerStalled, 0, silence),
        scene("a layer is altered").meets(fault(layer(), Cause::LayerDigestMismatch, altered)),
        waits("an earlier download of the layer hangs", Obstacle::Part(layer())),
        waits("another pull hangs in kubelet's queue", Obstacle::KubeletsQueue),
        scene("the image is over the budget")
            .stops(Fault::Image(ImageFault::OverBudget { bytes: 5 * GIB, budget: 2 * GIB })),
    ]
}
