//! The steps of a pull, as containerd, kubelet, containers/image and Docker name them.
//!
//! Each wraps an error in the name of what it was doing. `normalize` explains the markers.

use super::{
    faults::Conclusion::{self, At, Is},
    pattern::Scope::{self, Any, Pull},
};
use crate::model::{Cause, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A wrapper around the whole pull, which says nothing of the stage.
    Wrapper,
    /// Making a container or a sandbox, which can fail for much else than its image.
    Create,
    /// containerd's fetch and unpack, which run side by side.
    PullAndUnpack,
    /// Finding the manifest for a name. No layer is fetched before it ends.
    Resolve,
    /// The request for `/v2/`, which names no image.
    Ping,
    Signature,
    Blob,
    /// Reading a blob's body or writing it down, so its request has been answered.
    Download,
    Manifest,
    Token,
    AnonymousToken,
    LoginToken,
    /// Looking among the node's own images.
    LocalImage,
    ContentStore,
    /// All of an image's layers, which may also fail for want of a blob.
    Unpack,
    Extract,
    HardLink,
    Decompress,
    Mount,
    Unmount,
    /// An HTTP request. Go names one only when no answer came.
    Request,
    Proxy,
    Dial,
    /// Go leaves the address out of a dial that ended before it had one.
    DialUnresolved,
    Lookup,
    Tls,
    Certificate,
    Grpc,
    RuntimeSocket,
    /// A server answered, and the rest of the chain is in its words.
    Answer,
}

/// Every row that matches a link counts, and a later row is the inner step.
pub const STEPS: &[(Step, Scope, &str)] = &[
    (
        Step::Create,
        Any,
        "creat(e|ing) (a|the)? (pod)? (sandbox|container) | create containerd task | \
         createcontainer",
    ),
    (Step::Create, Pull, "create containerd container:"),
    (
        Step::Wrapper,
        Pull,
        "errimagepull: | pulling image( failed)?: | failed to inspect image | error from registry: \
         | resolve source metadata | copying system image | get image from endpoint \
         | unable to copy from source | occurred while pulling | with pull after error \
         | next endpoint for pull \
         | (failed|error|unable|cannot|can't|could not) (to|while)? pull(ing)? (the|docker)? \
           (image|container|<name>)",
    ),
    (Step::PullAndUnpack, Pull, "pull and unpack image"),
    (Step::Resolve, Pull, "failed to resolve (ref|image) | initializing (image from )?source"),
    (Step::Ping, Pull, "pinging (container|docker) registry"),
    (
        Step::Signature,
        Pull,
        "source image rejected | signaturevalidationfailed | signature validation failed \
         | cryptographic signature verification | signatures were accepted \
         | invalid (gpg signature|signature when validating)",
    ),
    (Step::Blob, Any, "<blob> | failed to copy | download failed"),
    (
        Step::Blob,
        Pull,
        "httpread(er)?seeker | (reading|fetching) (config |partial |external )?blob \
         | (pulling|parsing) image configuration | copying (config|layer): | download failed after \
         | content descriptor | partial pull of blob",
    ),
    (Step::Download, Any, "failed to (open writer|send write) | verification failed for digest"),
    (
        Step::Download,
        Pull,
        "writing blob | storing blob to file | happened during read | commit on ref | <content>: \
         | while fetching image layer",
    ),
    (Step::Manifest, Any, "<manifest> | reading manifest | ref (manifest|index|unknown)-<digest>"),
    (
        Step::Manifest,
        Pull,
        r"reading manifest .* in <name> | manifest verification | pulling from host
          | manifest does not match
          | content descriptor [^(]* \(<manifest-type> | determining manifest mime type
          | (fetching|loading) (target platform|manifest for target platform)",
    ),
    (Step::Token, Any, "(auth|bearer) token | <token>"),
    (
        Step::Token,
        Pull,
        "failed to authorize: | (requesting|decoding) bearer token | retrieve auth token",
    ),
    (Step::AnonymousToken, Pull, "fetch anonymous token"),
    (Step::LoginToken, Pull, "fetch oauth token"),
    (Step::LocalImage, Any, "(^|:) image <name>: | (update|containerd) image store"),
    (Step::ContentStore, Any, "content digest <digest> | ^lease | <content>"),
    (Step::Unpack, Pull, "failed to unpack image | error unpacking image | initialize unpacker"),
    (
        Step::Extract,
        Any,
        "apply diff | untar | <tmpmount> | <snapshot> | unpacking failed | mount callback \
         | (prepare|commit|create|stat) snapshot | create (temp|snapshot) dir \
         | get reader from content store | get stream processor",
    ),
    (
        Step::Extract,
        Pull,
        "(extract|register) layer | extraction (snapshot|layer) | <tmpmount>: \
         | adding layer with blob | committing the finished image | partially-pulled layer \
         | stat (parent:|lower layer) | mount rootfs component | creating read-write layer \
         | creating (overlay|aufs|zfs) mount | readlink <snapshot> \
         | processing tar file | create image rootfs | (while applying|apply) layer \
         | hcsshim::[a-z]*layer",
    ),
    (Step::HardLink, Any, "(^|:) link (<[a-z]+>)+:"),
    (Step::Decompress, Any, "(^|:) (gzip|flate|zstd): | archive/tar:"),
    (Step::Mount, Any, "failed to mount | creating (overlay|aufs|zfs) mount"),
    (Step::Mount, Pull, "failed to mount container .* in pod sandbox"),
    (Step::Unmount, Any, "failed to unmount | remove <tmpmount>:"),
    (Step::Request, Any, "do request | (head|get|post) <(url|token|manifest|blob)> | dial tcp"),
    (Step::Proxy, Any, "proxyconnect | socks connect"),
    (Step::Dial, Any, r"dial tcp [0-9\[] .* :$"),
    (Step::DialUnresolved, Any, "dial tcp [46]? : ($|[a-z])"),
    (Step::Lookup, Any, "(^|:) lookup | (read|dial|write) udp .* :53: | name resolution"),
    (Step::Tls, Any, "(^|:) tls:"),
    (
        Step::Certificate,
        Any,
        "x509: | has expired or is not yet valid | failed to (verify|parse) certificate",
    ),
    (Step::Grpc, Any, "^(connection error:|error reading from server|transport is closing)"),
    (Step::RuntimeSocket, Any, "<socket>"),
    (
        Step::Answer,
        Any,
        "unexpected (http|head)? status | with status code | ^statuscode: | server message: \
         | ^(unknown|denied|unauthorized):$",
    ),
    (
        Step::Answer,
        Pull,
        "unexpected status from (head|get) request | received unexpected http status \
         | status code from registry | when fetching blob | parsing http [0-9]+ response \
         | status [0-9]+ trying to pull",
    ),
];

/// Steps that own whatever fails within them: the rest of the chain is about a local file, or is
/// another program's account of its own requests. These match the whole message.
pub const OWNERS: &[(Conclusion, Scope, &str)] = &[
    (
        Is(Cause::CriFailed),
        Pull,
        r"failed to load plugin .* (grpc\.v1\.cri|containerd\.cri\.v1|plugin cri)
          | (grpc\.v1\.cri|containerd\.cri\.v1) .* failed to load plugin
          | failed to create cri service | invalid (plugin|cri image) config
          | cannot be set when `?config_path`? is provided",
    ),
    (Is(Cause::CaUnreadable), Pull, "unable to (read|load) ca cert <name>"),
    (
        Is(Cause::CaUnreadable),
        Any,
        "(unable|failed) to (read|load|open) (ca cert|ca file|cert file|x509 key pair) \
         | unable to initialize cert pool",
    ),
    (Is(Cause::CaUnreadable), Pull, "missing (key|client certificate) .* for (client cert|key)"),
    (Is(Cause::HostsInvalid), Any, "failed to (decode|parse) hosts.toml | invalid `host` tree"),
    (
        Is(Cause::CredentialsUnusable),
        Pull,
        "failed getting credential from external | failed to provide credentials for image \
         | (execing|running|decoding) credential provider plugin | credential plugin response \
         | failed to register cri auth plugins | error getting credentials (-|:) \
         | getting username and password | invalid decoded auth | error looking up credentials \
         | docker-credential-[a-z0-9.-]+ (: executable|not installed|resolves to|exited)",
    ),
    (Is(Cause::CredentialsUnusable), Any, "error getting credentials | get credentials for"),
    (
        At(Stage::Config),
        Pull,
        "get registry endpoints | parse registry endpoint | get tlsconfig for registry \
         | loading (drop-in )?registries( configuration <name>)?:",
    ),
    (
        Is(Cause::PolicyInvalid),
        Pull,
        "invalid policy in <policy> | open <policy>: | no policy.json file found \
         | obtaining (default )?signature policy",
    ),
    (At(Stage::Config), Any, "invalid proxy address"),
    (Is(Cause::RefusedByPolicy), Pull, "image verifier .* (blocked pull|returned error)"),
    // Not Go's `fork/exec PATH`, with which the runtime reports a plugin or a program of its own.
    (
        Is(Cause::NoPlatform),
        Pull,
        "exec (<name>|[a-z0-9._-]+) (failed)? : exec format error | ^exec format error$ | (exec \
         user|exec container|start container|starting container) process .* exec format err",
    ),
    (
        Is(Cause::NotRunnable),
        Pull,
        "(spec|daemon|desc=|error): ? no command specified | <tmpmount>: no users found \
         | containerd container: .* no users found | unable to find user .* in passwd file",
    ),
    // The runtime's own record of the image is gone or broken.
    (
        Is(Cause::StoreFailed),
        Pull,
        "failed to get image from containerd .* not found | sandbox image <name>: image <name>: \
         not | (pod sandbox with name|creating container storage) .* image not known | locating \
         item named .* for image with id | id or size of image .* is not set",
    ),
];
