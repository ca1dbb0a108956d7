//! What can stand at the end of a chain: Go's and the kernel's errors, the runtimes' own, and a
//! registry's answers.

use super::pattern::Scope::{self, Any, Pull};
use crate::model::{Cause, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Is(Cause),
    /// The text gives the stage, but not the cause.
    At(Stage),
}
use Conclusion::{At, Is};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The client's own finding, which means the same in any step.
    Known(Conclusion),
    /// A registry's reason, which says more than its status.
    Reason(Conclusion),
    /// An HTTP status, or the registry's error code that stands for it.
    Status(u16),
    /// A status's text without its number, which is also how Go reports a refused CONNECT.
    StatusText(u16),
    /// The registry's code `DENIED`, which is sent with both 401 and 403.
    Denied,
    Symptom(Symptom),
}
use Fault::{Denied, Known, Reason, Status, StatusText};

/// A fault whose meaning depends on the step in which it was met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Refused,
    Unreachable,
    Timeout,
    HeaderTimeout,
    Deadline,
    Canceled,
    Reset,
    /// The stream ended between two messages.
    Closed,
    UnexpectedEof,
    /// Fewer bytes were stored than the descriptor promises.
    TooShort,
    WrongBytes,
    BadJson,
    /// Go will not send a request to such a URL.
    BadUrl,
    NoSpace,
    DiskError,
    Busy,
    PermissionDenied,
    NoSuchFile,
    /// Any other refusal by a file system.
    FileError,
    NotFound,
}

/// The first row that matches a link counts.
pub const KNOWN: &[(Fault, Scope, &str)] = &[
    (
        Known(Is(Cause::ShortName)),
        Pull,
        "short.?name .* (did not resolve|ambiguous) | short-name resolution enforced \
         | is a short name and no search registries | no registries configured while trying",
    ),
    (
        Known(Is(Cause::ReferenceInvalid)),
        Pull,
        "invalid reference format | apply default image tag | parse image (name|reference) \
         | repository name .* must be lowercase | with both a tag and digest",
    ),
    (
        Known(Is(Cause::ReferenceInvalid)),
        Any,
        "must be lowercase | cannot specify 64-byte | invalid checksum digest | object required \
         | parse <reference> | invalid (image|repository) name",
    ),
    // The same answer comes from a plugin that is disabled and from one that failed.
    (Known(At(Stage::Runtime)), Pull, r"unknown service runtime\.v1 | cri v1 image api is not"),
    (Known(At(Stage::Runtime)), Any, "cri v1 runtime api is not implemented"),
    (Known(Is(Cause::RuntimeUnreachable)), Any, "cannot connect to the docker daemon"),
    (Known(Is(Cause::NoHosts)), Pull, "no (resolve|pull) hosts"),
    (Known(Is(Cause::CredentialsUnusable)), Pull, "unable to parse auth field"),
    (
        Known(Is(Cause::CredentialsUnusable)),
        Any,
        "illegal base64 data | cannot unmarshal .* docker ?config",
    ),
    (
        Known(Is(Cause::Nxdomain)),
        Any,
        "no such host | name or service not known | no address associated | name does not resolve",
    ),
    (Known(Is(Cause::Servfail)), Any, "server misbehaving"),
    (Known(Is(Cause::DnsTimeout)), Any, "no answer from dns"),
    (Known(Is(Cause::ConnectTimeout)), Any, "while waiting for connection"),
    (Known(Is(Cause::ProxyAuth)), Any, "proxy authentication required | password authentication"),
    (Known(Is(Cause::ProxyDenied)), Any, "not allowed by ruleset"),
    (Known(Is(Cause::NotYetValid)), Any, "current time .* is before"),
    (Known(Is(Cause::Expired)), Any, "current time .* is after"),
    (
        Known(Is(Cause::UnknownAuthority)),
        Any,
        "signed by unknown authority | certificate is not trusted | failed to load system roots",
    ),
    (
        Known(Is(Cause::NameMismatch)),
        Any,
        "certificate is valid for | not valid for any names | any ip sans | legacy common name",
    ),
    (
        Known(Is(Cause::PlainHttp)),
        Any,
        "http response to https client | first record does not look like a tls \
         | oversized record received",
    ),
    (
        Known(Is(Cause::ClientCertRequired)),
        Any,
        "(^|tls:) (certificate required|(bad|unknown|expired) certificate)",
    ),
    (Known(Is(Cause::Handshake)), Any, "tls handshake timeout"),
    (Known(At(Stage::Tls)), Any, "malformed http response"),
    (Known(Is(Cause::TokenService)), Pull, "decode token response | did not include a token"),
    (Known(Is(Cause::TokenService)), Any, "no realm specified | challenge realm | missing realm"),
    (Known(Is(Cause::RedirectLoop)), Any, "stopped after [0-9]+ redirects"),
    (
        Known(Is(Cause::RefusedByPolicy)),
        Pull,
        "is rejected by policy | a signature was required | signature for identity .* accepted \
         | registry .* is blocked in | remote trust data does not exist | no (valid )?trust data",
    ),
    (
        Known(Is(Cause::NoPlatform)),
        Pull,
        "no match for platform | no matching manifest | cannot be used on this platform \
         | no image found in (manifest list|image index) | download image with operating system \
         | was found but (its platform .*)?does not | -based image is incompatible with \
         | no supported platform found",
    ),
    (Known(Is(Cause::NoPlatform)), Any, "does not (match|provide) the specified platform"),
    (
        Known(Is(Cause::NotAManifest)),
        Pull,
        "unexpected media type | no longer supported since containerd | missing signature key \
         | unsupported image-specific operation | error unmarshalling content \
         | stream processor for <name> | encountered remote .* when fetching \
         | unsupported (manifest|docker v2s2) (media ?type|format) | unsupported schema version \
         | manifest version 2, schema 1 | mediatype in manifest should be \
         | manifest contains multiple images | invalid rootfs in image configuration \
         | unsupported media type <name>",
    ),
    (
        Known(Is(Cause::NotAManifest)),
        Any,
        "text/html | schema ?(version |v)?1 | rejecting [0-9]+ byte manifest \
         | unsupported media ?type | in header not a valid digest | media-type: ?expected",
    ),
    (Known(At(Stage::Manifest)), Pull, "missing or empty content-(length|type) header"),
    (Known(Is(Cause::LayerStalled)), Pull, "because of no progress"),
    (Known(Is(Cause::Truncated)), Pull, "expected number of bytes | ^expected [0-9]+ bytes but"),
    (Known(Is(Cause::Truncated)), Any, "short read | unhandled content range | discard to offset"),
    (Known(Is(Cause::StoreFailed)), Pull, "blob <digest> expected at"),
    // containerd logs this as it waits for another pull, so alone it is no failure.
    (Known(Is(Cause::StoreFailed)), Any, "^ref <[a-z]+> locked"),
    (
        Known(Is(Cause::DiffIdMismatch)),
        Pull,
        "wrong diff id | layers and diffids don't match | mismatched image rootfs \
         | layers from manifest don't match | does not match config's diffid",
    ),
    (
        Known(Is(Cause::Corrupt)),
        Any,
        "invalid tar header | magic number mismatch | crc32 mismatch | corrupted -- \
         | crc check failed | duplicates of file paths",
    ),
    (
        Known(Is(Cause::SnapshotterFailed)),
        Pull,
        "snapshotter not loaded | no unpack platforms defined | layer not known \
         | failed to convert whiteout | insufficient uids or gids | cannot be mapped to a host id \
         | missing parent .* bucket | snapshot (<digest>)? does not exist | missing a lower layer \
         | target snapshot .* already exists | id-mapped copy of layer \
         | layer does not exist | size for layer .* is unknown | snapshot [0-9]+ is not ready",
    ),
    (
        Known(Is(Cause::SnapshotterFailed)),
        Any,
        "snapshotter [a-z-]+ was not found | unable to resolve snapshotter | failed to lchown",
    ),
];

/// What registries answer. A reason comes before the status that may share its link.
pub const ANSWERS: &[(Fault, Scope, &str)] = &[
    (
        Reason(Is(Cause::RefusedByPolicy)),
        Pull,
        "cannot be pulled due to | projectpolicyviolation | download blocking policy",
    ),
    (Reason(Is(Cause::RefusedByPolicy)), Any, "is not signed (in|by) | is quarantined"),
    (Reason(Is(Cause::ManifestForbidden)), Pull, "client with ip .* not allowed"),
    (Reason(Is(Cause::ClientCertRequired)), Any, "no required ssl certificate"),
    (Reason(At(Stage::Tls)), Any, "http request (was sent )?to (an )?https"),
    (
        Reason(Is(Cause::BadCredentials)),
        Pull,
        "your authorization token has expired | unable to parse json key",
    ),
    (
        Reason(Is(Cause::BadCredentials)),
        Any,
        "incorrect username or password | invalid username | bad credentials \
         | authorization token has expired | access token is (expired|invalid)",
    ),
    // The token may have expired on the way, or the registry may distrust its own token service.
    (Reason(At(Stage::Auth)), Any, "invalid_token"),
    (Reason(Is(Cause::NoCredentials)), Pull, "no basic auth credentials"),
    (Reason(Is(Cause::NoCredentials)), Any, "missing username or secret | unauthenticated request"),
    // containerd gives the reason after this sentence.
    (Reason(At(Stage::Auth)), Pull, "pull access denied, (repository [a-z]{0,30})? [.…>]* $"),
    (
        Reason(Is(Cause::InsufficientScope)),
        Pull,
        "pull access denied | may require (authorization|'docker login') | permission for manifest \
         | access to the resource is denied | unauthorized to access repository \
         | requested resource is not authorized | does not exist or no pull access \
         | permission denied for .* from request | repositories\\.downloadartifacts",
    ),
    (
        Reason(Is(Cause::InsufficientScope)),
        Any,
        "insufficient_scope | not authorized to perform | permission .* denied (on|for) resource \
         | caller does not have (the)? permission",
    ),
    (Reason(Is(Cause::LayerNotFound)), Pull, "blob _? unknown | unknown blob"),
    (
        Reason(Is(Cause::ManifestNotFound)),
        Pull,
        "manifest _? unknown | name _? unknown: | manifest for .* not found \
         | (artifact|repository) <name> not found | was deleted or has expired \
         | requested image not found | ^image <name> not found | ^tag .* not found in repo",
    ),
    (
        Reason(Is(Cause::ManifestNotFound)),
        Any,
        "name _? unknown | ^(repository|artifact|image|tag) .* not found",
    ),
    (Status(429), Pull, "pull rate limit | ^toomanyrequests:$ | too many requests to registry"),
    (Status(429), Any, "too many requests"),
    (Status(401), Any, "401 unauthorized | (^|:) unauthorized | unauthorized: | auth scheme"),
    (Status(401), Any, "authorization failed | authentication is required"),
    (Status(403), Any, "403 forbidden"),
    (Status(404), Any, "404 (page )?not found"),
    (Status(412), Any, "412 precondition"),
    (Status(500), Any, "50[0-4] (internal|not implemented|bad gateway|service|gateway)"),
    (Denied, Any, "(^|:) (denied|access forbidden)"),
    (StatusText(407), Any, "authentication required"),
    (StatusText(400), Any, "(^|>:) (bad request|method not allowed)"),
    (StatusText(403), Any, "(^|>:) (forbidden|url ?blocked|access denied|not allowed)"),
    (
        StatusText(500),
        Any,
        "(^|>:) (bad gateway|service unavailable|gateway time-?out|internal server error)",
    ),
];

/// The first row that matches a link counts.
pub const SYMPTOMS: &[(Symptom, Scope, &str)] = &[
    (Symptom::Refused, Any, "connection refused | actively refused"),
    (
        Symptom::Unreachable,
        Any,
        "no route to host | (network|host) is (unreachable|down) | unreachable (network|host) \
         | cannot assign requested address | address family not supported",
    ),
    (Symptom::HeaderTimeout, Any, "timeout awaiting response headers"),
    (Symptom::Timeout, Any, "i/o timeout | (connection|operation) timed out | properly respond"),
    (Symptom::Deadline, Any, r"deadline exceeded | client\.timeout | ^timeout"),
    (Symptom::Canceled, Any, "context cancell?ed"),
    (Symptom::Reset, Any, "connection reset | forcibly closed | stream error | sent goaway"),
    (Symptom::UnexpectedEof, Any, "unexpected eof"),
    (Symptom::Closed, Any, "(^|:) eof | broken pipe | server closed idle | closed network conn"),
    (
        Symptom::WrongBytes,
        Pull,
        "unexpected commit (digest|size) | failed size validation | verification failed for digest \
         | digest did not match | does not match (provided|expected|selected) (manifest )?digest \
         | blob (size|digest) mismatch",
    ),
    (
        Symptom::BadJson,
        Any,
        "invalid character .{1,12} (looking for|after|in string|in literal|in numeric) \
         | unexpected end of json",
    ),
    (Symptom::BadUrl, Any, "unsupported protocol scheme | no host in request url"),
    (Symptom::NoSpace, Any, "no space left | disk quota exceeded | not enough space on the disk"),
    (Symptom::DiskError, Any, "input/output error | read-only file system | needs cleaning"),
    (Symptom::Busy, Any, "resource busy"),
    (Symptom::PermissionDenied, Any, "permission denied"),
    (Symptom::NoSuchFile, Any, "no such file"),
    (
        Symptom::FileError,
        Any,
        "not permitted | not supported | invalid argument | no such device | file exists \
         | too many links | does not exist | max depth exceeded | directory not empty",
    ),
    (Symptom::NotFound, Any, "(^|:|>) not found | ^lease .* not found"),
];
