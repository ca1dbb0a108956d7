//! What a chain means: its innermost fault, read in the light of the steps around it.
//!
//! A chain that does not show the stage gives `None`. No answer is better than a wrong one.

use super::{
    chain::{Chain, Link},
    faults::{
        Conclusion::{self, At, Is},
        Fault, Symptom,
    },
    steps::Step,
};
use crate::model::{Cause, Stage};

/// What a request was for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Object {
    Token,
    Manifest,
    Blob,
}

/// The steps that lead to a fault, outermost first.
struct Path(Vec<Step>);

impl Path {
    fn through(links: &[Link]) -> Self {
        Self(links.iter().flat_map(|link| &link.steps).copied().collect())
    }

    fn has(&self, step: Step) -> bool {
        self.0.contains(&step)
    }

    fn innermost(&self) -> Option<Step> {
        self.0.iter().copied().rfind(|step| *step != Step::Wrapper)
    }

    /// Manifests are fetched by the code that fetches layers, so the innermost sign decides.
    fn object(&self) -> Option<Object> {
        self.0.iter().rev().find_map(|step| match step {
            Step::Token | Step::AnonymousToken | Step::LoginToken => Some(Object::Token),
            Step::Manifest | Step::Resolve | Step::Ping => Some(Object::Manifest),
            // containerd also looks for a manifest among the blobs, when it is named by digest.
            Step::Blob if self.has(Step::Resolve) => Some(Object::Manifest),
            Step::Blob | Step::Download => Some(Object::Blob),
            _ => None,
        })
    }
}

pub fn conclude(chain: &Chain) -> Option<Conclusion> {
    if chain.owner.is_some() {
        return chain.owner;
    }
    let links = &chain.links[..];
    let whole = Path::through(links);
    if chain.is_creating_container() {
        return in_creating(links, &whole);
    }
    // A signature that could not be fetched is no refusal. One that has a bad certificate is.
    if whole.has(Step::Signature) && !whole.has(Step::Request) && !whole.has(Step::Answer) {
        return Some(Is(Cause::RefusedByPolicy));
    }
    if let Some(at) = chain.answer() {
        return from_answer(links, at).or_else(|| without_status(links, at));
    }
    // A status from before the last request is that of some API which passed the error on.
    let request = links.iter().rposition(|link| link.steps.contains(&Step::Request));
    known(links)
        .or_else(|| from_answer(links, request.unwrap_or(0)))
        .or_else(|| from_symptom(links))
}

fn known(links: &[Link]) -> Option<Conclusion> {
    links.iter().rev().find_map(|link| match link.fault {
        Some(Fault::Known(conclusion)) => Some(conclusion),
        _ => None,
    })
}

/// Of all that can fail in making a container, only what lies in the runtime's store counts.
fn in_creating(links: &[Link], path: &Path) -> Option<Conclusion> {
    let in_store = [Step::Unpack, Step::Extract, Step::Mount, Step::Unmount, Step::ContentStore];
    let is_full = links.iter().any(|link| link.fault == Some(Fault::Symptom(Symptom::NoSpace)));
    let has_store_step = in_store.into_iter().any(|step| path.has(step));
    known(links).or_else(|| match from_symptom(links) {
        _ if is_full => Some(Is(Cause::UnpackNoSpace)),
        found => found.filter(|_| has_store_step),
    })
}

/// Reads a server's answer, whose status is in link `from` or later.
fn from_answer(links: &[Link], from: usize) -> Option<Conclusion> {
    let reason = links.iter().rev().find_map(|link| match link.fault {
        Some(Fault::Reason(conclusion)) => Some(conclusion),
        _ => None,
    });
    let is_request = |link: &Link| link.steps.last() == Some(&Step::Request);
    let status = links.iter().enumerate().skip(from).find_map(|(at, link)| {
        let path = || Path::through(&links[..=at]);
        let is_from_proxy = at <= from + 1 && is_request(&links[from]);
        Some(match link.fault? {
            Fault::StatusText(407) if is_from_proxy => Is(Cause::ProxyAuth),
            Fault::StatusText(_) if is_from_proxy => Is(Cause::ProxyDenied),
            // Registries use the same words for 401.
            Fault::StatusText(407) => from_status(401, &path()),
            Fault::Status(status) | Fault::StatusText(status) => from_status(status, &path()),
            Fault::Denied if path().object() == Some(Object::Blob) => Is(Cause::LayerForbidden),
            Fault::Denied => At(Stage::Auth),
            _ => return None,
        })
    });
    reason.or(status)
}

/// An answer without a status, such as `unknown: Not Found`.
fn without_status(links: &[Link], answer: usize) -> Option<Conclusion> {
    let path = Path::through(&links[..=answer]);
    match links.get(answer + 1)?.fault {
        Some(Fault::Symptom(Symptom::NotFound)) => Some(from_status(404, &path)),
        // Whatever a blob store says, the login and the manifest were good.
        _ => (path.object() == Some(Object::Blob)).then_some(At(Stage::Layers)),
    }
}

fn from_status(status: u16, path: &Path) -> Conclusion {
    match (path.object().unwrap_or(Object::Manifest), status) {
        (_, 407) => Is(Cause::ProxyAuth),
        (Object::Token, 401 | 403) if path.has(Step::AnonymousToken) => Is(Cause::NoCredentials),
        (Object::Token, 401 | 403) if path.has(Step::LoginToken) => Is(Cause::BadCredentials),
        // A bare 401 does not say whether a login was sent.
        (_, 401) | (Object::Token, 403) => At(Stage::Auth),
        (Object::Token, _) => Is(Cause::TokenService),
        // Harbor's project policies.
        (_, 412) => Is(Cause::RefusedByPolicy),
        (Object::Manifest, 403) => Is(Cause::ManifestForbidden),
        (Object::Manifest, 404) if !path.has(Step::Ping) => Is(Cause::ManifestNotFound),
        (Object::Manifest, 429) => Is(Cause::ManifestRateLimited),
        (Object::Manifest, 500..) => Is(Cause::ManifestServerError),
        (Object::Manifest, _) => At(Stage::Manifest),
        (Object::Blob, 403) => Is(Cause::LayerForbidden),
        (Object::Blob, 404) => Is(Cause::LayerNotFound),
        (Object::Blob, 429) => Is(Cause::LayerRateLimited),
        (Object::Blob, 500..) => Is(Cause::LayerServerError),
        (Object::Blob, _) => At(Stage::Layers),
    }
}

fn from_symptom(links: &[Link]) -> Option<Conclusion> {
    let symptoms = links.iter().enumerate().filter_map(|(at, link)| match link.fault {
        Some(Fault::Symptom(symptom)) => Some((at, symptom)),
        _ => None,
    });
    // containerd ends many errors with the name of their class, which says the least.
    let innermost = symptoms.max_by_key(|(_, symptom)| *symptom != Symptom::NotFound);
    // What follows the fault is other fields of a log line.
    let path = Path::through(innermost.map_or(links, |(at, _)| &links[..=at]));
    let symptom = innermost.map(|(_, symptom)| symptom);
    (on_the_node(&path, symptom))
        .or_else(|| on_the_way(&path, symptom))
        .or_else(|| in_the_transfer(&path, symptom))
}

/// The runtime's socket, its snapshotter and its mounts.
fn on_the_node(path: &Path, symptom: Option<Symptom>) -> Option<Conclusion> {
    use Symptom::{Busy, DiskError, FileError, NoSpace, NoSuchFile, PermissionDenied};
    let is_extracting = path.has(Step::Extract);
    Some(match (path.innermost(), symptom) {
        (_, Some(NoSpace)) if is_extracting => Is(Cause::UnpackNoSpace),
        (_, Some(NoSpace)) => Is(Cause::LayerNoSpace),
        // A remote snapshotter is a gRPC server too.
        (Some(Step::Grpc), _) if is_extracting => Is(Cause::SnapshotterFailed),
        (Some(Step::RuntimeSocket), Some(PermissionDenied)) => Is(Cause::RuntimeDenied),
        (Some(Step::RuntimeSocket), Some(_)) | (Some(Step::Grpc), _) => {
            Is(Cause::RuntimeUnreachable)
        }
        (Some(Step::Mount), _) => Is(Cause::SnapshotterFailed),
        (Some(Step::Unmount), Some(Busy)) => Is(Cause::Busy),
        // The end of such an error, pasted alone.
        (None, Some(Busy)) if path.0.is_empty() => Is(Cause::Busy),
        (Some(Step::Unmount), _) => At(Stage::Unmount),
        (Some(Step::HardLink), Some(NoSuchFile)) if is_extracting => Is(Cause::Corrupt),
        (Some(Step::Decompress), _) if symptom != Some(DiskError) => Is(Cause::Corrupt),
        // A snapshotter that fetches layers itself fails as any client does.
        _ if !is_extracting || path.has(Step::Request) => return None,
        (_, Some(Symptom::UnexpectedEof)) => Is(Cause::Corrupt),
        (_, Some(DiskError | PermissionDenied | NoSuchFile | FileError)) => {
            Is(Cause::SnapshotterFailed)
        }
        _ => At(Stage::Unpack),
    })
}

/// Everything between the start of a request and its answer.
fn on_the_way(path: &Path, symptom: Option<Symptom>) -> Option<Conclusion> {
    use Symptom::{Closed, Deadline, Refused, Reset, Timeout, UnexpectedEof, Unreachable};
    let is_request = path.has(Step::Request);
    Some(match (path.innermost(), symptom) {
        (Some(Step::Lookup), Some(Timeout | Refused | Unreachable))
        | (Some(Step::DialUnresolved), Some(Timeout)) => Is(Cause::DnsTimeout),
        (Some(Step::Lookup), _) => At(Stage::Dns),
        (Some(Step::Certificate), _) => At(Stage::Tls),
        // A record that fails its check in mid-download was damaged on the way.
        (Some(Step::Tls), _) if !is_request && path.object() == Some(Object::Blob) => {
            Is(Cause::Truncated)
        }
        (Some(Step::Tls), _) => Is(Cause::Handshake),
        (_, Some(Symptom::BadUrl)) if path.object() == Some(Object::Token) => {
            Is(Cause::TokenService)
        }
        (_, Some(Symptom::BadUrl)) => At(Stage::Config),
        (_, Some(Refused)) => Is(Cause::Refused),
        (_, Some(Unreachable)) => Is(Cause::Unreachable),
        (_, Some(Symptom::HeaderTimeout)) => Is(match path.object() {
            Some(Object::Token) => Cause::TokenService,
            Some(Object::Blob) => Cause::LayerStalled,
            Some(Object::Manifest) | None => Cause::ManifestStalled,
        }),
        (_, Some(Timeout | Deadline)) if is_request => Is(Cause::ConnectTimeout),
        (_, Some(Reset | Closed | UnexpectedEof)) if is_request => Is(Cause::Reset),
        (Some(Step::Dial), _) => At(Stage::Connect),
        _ if path.has(Step::Proxy) => At(Stage::Connect),
        _ => return None,
    })
}

/// The body of an answer, and the store that takes it.
fn in_the_transfer(path: &Path, symptom: Option<Symptom>) -> Option<Conclusion> {
    use Object::{Blob, Manifest, Token};
    use Symptom::{
        BadJson, Canceled, Deadline, NoSuchFile, NotFound, PermissionDenied, Timeout, TooShort,
        WrongBytes,
    };
    let step = path.innermost();
    let is_storing = matches!(step, Some(Step::ContentStore | Step::Download));
    Some(match (path.object(), symptom) {
        // The node's own store lacks the image; no registry was asked.
        _ if step == Some(Step::LocalImage) => return None,
        (_, Some(Symptom::DiskError)) => Is(Cause::StoreFailed),
        (_, Some(NotFound | NoSuchFile | PermissionDenied)) if is_storing => Is(Cause::StoreFailed),
        (Some(Manifest), Some(WrongBytes | TooShort)) => Is(Cause::ManifestDigestMismatch),
        (_, Some(WrongBytes)) => Is(Cause::LayerDigestMismatch),
        (Some(Token), Some(BadJson)) => Is(Cause::TokenService),
        (_, Some(BadJson)) => Is(Cause::NotAManifest),
        (Some(Blob), Some(NotFound)) => Is(Cause::LayerNotFound),
        (Some(Manifest) | None, Some(NotFound)) => Is(Cause::ManifestNotFound),
        (Some(Blob) | None, Some(TooShort | Symptom::UnexpectedEof | Symptom::Reset))
        | (Some(Blob), Some(Symptom::Closed)) => Is(Cause::Truncated),
        (Some(Blob), Some(Timeout | Deadline)) => Is(Cause::LayerStalled),
        _ if step == Some(Step::Unpack) => At(Stage::Unpack),
        (Some(Manifest), _) if path.has(Step::Download) => At(Stage::Manifest),
        (Some(Blob), Some(Canceled)) => At(Stage::Layers),
        (None, Some(Canceled | Deadline | Timeout)) if step == Some(Step::PullAndUnpack) => {
            At(Stage::Layers)
        }
        _ if step == Some(Step::Download) => At(Stage::Layers),
        _ => return None,
    })
}
