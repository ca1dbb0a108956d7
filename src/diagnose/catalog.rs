//! Fixed wording for every cause. It holds nothing about a node, so a tenant may read it.
//!
//! `docs/causes.md` is generated from it: `UPDATE_DOCS=1 cargo test catalog` rewrites the page.

use crate::model::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What the cause usually means.
    pub meaning: &'static str,
    /// The usual remedy.
    pub fix: &'static str,
}

#[expect(clippy::too_many_lines, reason = "one exhaustive match, so that no cause lacks wording")]
pub fn entry(cause: Cause) -> Entry {
    let [meaning, fix] = match cause {
        Cause::ReferenceInvalid => [
            "The image name is not valid, so no pull starts. Common mistakes are a URL scheme, an \
             unexpanded variable, upper case and a stray space.",
            "Write the name as REGISTRY/REPOSITORY:TAG, with a lower case repository and no \
             scheme.",
        ],
        Cause::ShortName => [
            "The image name has no registry, and the runtime will not guess one. CRI-O and podman \
             do not assume docker.io, as containerd and Docker do.",
            "Write the name in full, such as docker.io/library/nginx:1.27, or give it an alias in \
             the node's registries.conf.",
        ],
        Cause::RuntimeUnreachable => [
            "The container runtime does not answer on its socket: it is stopped, restarting or \
             hung.",
            "Check the runtime's service and its log, then start or restart it.",
        ],
        Cause::CriDisabled => [
            "containerd runs with its CRI plugin disabled, so kubelet cannot pull anything. \
             Docker's packages of containerd ship that way.",
            "Remove \"cri\" from disabled_plugins in containerd's config and restart \
             containerd.",
        ],
        Cause::CriFailed => [
            "containerd's CRI plugin failed to load, usually over an invalid setting, so kubelet \
             cannot pull anything.",
            "Correct the setting that containerd's reason names, then restart containerd. Legacy \
             mirrors cannot be combined with config_path.",
        ],
        Cause::RuntimeAbsent => [
            "No runtime that the probe follows was found, so the settings are unknown \
             and no layer can be unpacked.",
            "Run on the node itself. If its socket is elsewhere, run pullprobe IMAGE --socket \
             PATH. For the network stages alone, run pullprobe IMAGE --view caller.",
        ],
        Cause::RuntimeDenied => {
            ["The runtime's socket exists, but this user may not open it.", "Run as root."]
        }
        Cause::RuntimeDisagrees => [
            "The runtime's own answer differs from what its files predict. It probably still \
             holds settings that it read at start.",
            "Trust the runtime's answer. Restart the runtime if its files hold what you intend.",
        ],
        Cause::RuntimePullFailed => [
            "The runtime's own pull failed in a way that has no more exact name.",
            "Read the runtime's log from the time of the pull.",
        ],
        Cause::RuntimeLeftover => [
            "The probe could not remove scratch data that it made in containerd.",
            "Run the probe again once containerd works: each run removes what earlier runs \
             left.",
        ],
        Cause::Interrupted => ["The probe was stopped before it had an answer.", "Run it again."],
        Cause::ProbeLimit => [
            "The probe ran out of file descriptors or memory of its own. That is no fault of the \
             node's network.",
            "Raise the probe's limit, or probe fewer images at a time.",
        ],
        Cause::CaUnreadable => [
            "A CA or client certificate file in the registry settings is missing, unreadable or \
             not PEM. One such file fails the whole pull, whichever host it is for.",
            "Put the PEM file at that path on the node, or correct the setting that names it.",
        ],
        Cause::CaIgnored => [
            "A CA that would verify the host lies where the runtime does not look, such as the \
             shell's SSL_CERT_FILE or Docker's directory.",
            "Put the CA in the runtime's certs.d for that registry, or add it to the system trust \
             store and restart the runtime.",
        ],
        Cause::HostsInvalid => [
            "A hosts.toml, registries.conf or daemon.json does not parse. CRI-O and Docker Engine \
             would not start again. containerd logs that, and pulls as if the file were \
             absent. One that cannot be read at all fails the pull.",
            "Correct the file. containerd reads it again at each pull; reload the other two.",
        ],
        Cause::HostsIgnored => [
            "A hosts.toml exists but is never read: config_path is unset, is a colon list under \
             the transfer service, or the directory's name does not match the registry.",
            "Set config_path to one directory and restart containerd. Name each subdirectory \
             exactly as the image's registry, port included.",
        ],
        Cause::PolicyInvalid => [
            "CRI-O's signature policy is missing or does not parse, which fails every pull.",
            "Correct the policy.json that CRI-O's error names, or put back the packaged one.",
        ],
        Cause::NoHosts => [
            "The registry settings leave no host that may serve this pull.",
            "Give a host in hosts.toml the pull and resolve capabilities.",
        ],
        Cause::ProxyMissing => [
            "The shell has a proxy and the runtime has none, so curl works while pulls go \
             direct.",
            "Set HTTPS_PROXY, HTTP_PROXY and NO_PROXY in the runtime's service environment, then \
             restart it.",
        ],
        Cause::NoProxyRange => [
            "A NO_PROXY range covers the host's address, but ranges never match names, so the \
             request still goes to the proxy.",
            "Add the host's name to the runtime's NO_PROXY, then restart it.",
        ],
        Cause::ConfigStale => [
            "A file changed after the runtime started. The runtime reads it only once, so the \
             change is not in effect.",
            "Reload or restart the runtime, or the k3s or RKE2 service that runs it.",
        ],
        Cause::UnknownSetting => [
            "A setting is ignored by this runtime, or is one that the probe cannot follow.",
            "Check its spelling and its table against the config version. For the runtime's own \
             verdict, run pullprobe IMAGE --runtime-pull on the node.",
        ],
        Cause::ConfigUnreadable => [
            "The probe could not read a setting that the runtime can, so its answer may differ \
             from the real pull's.",
            "Run as root. In a container, share the host's PID namespace, or run \
             pullprobe IMAGE --host-root DIR.",
        ],
        Cause::OtherNetwork => [
            "The probe is not in the runtime's network namespace, so routes, firewall rules and \
             name servers may differ.",
            "Run on the host, or in a pod with hostNetwork.",
        ],
        Cause::CredentialsUnusable => [
            "A pull secret, Docker config or credential provider gave no usable credentials.",
            "Recreate the secret or file, or run the provider by hand to see its error. An auth \
             field is USER:PASSWORD in base64.",
        ],
        Cause::NeverPull => [
            "The pod's imagePullPolicy is Never, and the node lacks the image, or kubelet keeps it \
             for pods with the credentials that pulled it.",
            "Load the image on the node under that name, or use imagePullPolicy IfNotPresent, \
             with a pull secret if the image is private.",
        ],
        Cause::PullThrottled => [
            "Kubelet began more pulls than its own rate allows, and asked no registry for this \
             one.",
            "Wait for kubelet's next try. If it keeps happening, raise registryPullQPS and \
             registryBurst.",
        ],
        Cause::OtherNode => [
            "The probe ran on another machine than the pod's node, so its verdict may not apply.",
            "Run the probe on the pod's node.",
        ],
        Cause::NotSeenFromNode => [
            "No probe could be run on the pod's node, so the answer rests on kubelet's error and \
             the pod's secrets.",
            "Get the permission that the finding names, or have the agent installed.",
        ],
        Cause::Nxdomain => [
            "The node's name server says that the host does not exist. The name is mistyped or \
             private, or the server does not resolve outside names.",
            "Check the name, then the node's resolv.conf: pulls use the node's DNS, not the \
             cluster's. Without direct internet access, give the runtime a mirror or a proxy.",
        ],
        Cause::Servfail => [
            "The node's name server answered with a failure or a refusal, usually because it \
             cannot reach its own upstream.",
            "Repair that name server's forwarding, or put a working one in the node's \
             resolv.conf.",
        ],
        Cause::DnsTimeout => [
            "No name server answered the node. The server is down or wrong, or port 53 is \
             blocked.",
            "Check the name servers in the node's resolv.conf, and allow UDP and TCP port 53 to \
             them.",
        ],
        Cause::Refused => [
            "The host refused the connection: nothing listens on that port, or a firewall \
             rejects it.",
            "Check that the service is up, and that the address and port are right.",
        ],
        Cause::ConnectTimeout => [
            "The host never answered. Usually a firewall drops the traffic, or the node needs a \
             proxy that the runtime does not have.",
            "Allow the node to reach this host, or give the runtime a proxy or a mirror. A pull \
             also needs the registry's token and blob hosts.",
        ],
        Cause::Reset => [
            "The connection was cut before an answer came, often by a firewall, proxy or load \
             balancer that filters by name.",
            "Allow this host on the devices in between, or check the registry's load balancer.",
        ],
        Cause::Unreachable => [
            "The node has no route to the host's address, or a firewall rejects it. An IPv6 \
             address on a node without IPv6 routing does this too.",
            "Check the node's routes and firewall, or give the runtime a proxy or a mirror.",
        ],
        Cause::Mtu => [
            "Small packets get through and large ones vanish, so the path's MTU is lower than \
             the node assumes. VPNs and tunnels cause this.",
            "Lower the interface's MTU or clamp the TCP MSS, and let ICMP \"fragmentation \
             needed\" through.",
        ],
        Cause::ProxyDenied => [
            "The runtime's proxy would not or could not open a tunnel to the host.",
            "Allow this host on the proxy. If the host is internal, add it to the runtime's \
             NO_PROXY.",
        ],
        Cause::ProxyAuth => [
            "The runtime's proxy wants credentials, and got none or wrong ones.",
            "Put them, percent-encoded, in the runtime's HTTPS_PROXY, then restart \
             the runtime.",
        ],
        Cause::UnknownAuthority => [
            "The host's certificate does not lead to a CA that the runtime trusts: a private CA, \
             a missing intermediate, or a device that inspects TLS.",
            "Add the CA to the node's trust store and restart the runtime, or put it in the \
             runtime's certs.d for that registry. If an intermediate is missing, have the server \
             send its full chain.",
        ],
        Cause::Expired => [
            "A certificate in the host's chain has expired, or the node's clock is ahead.",
            "Renew the certificate. If its dates are right, correct the node's clock.",
        ],
        Cause::ExpiresSoon => [
            "The host's certificate expires within 14 days, and then every pull from it fails.",
            "Renew the certificate, or check that its automatic renewal works.",
        ],
        Cause::NotYetValid => [
            "A certificate in the host's chain is not valid yet, which usually means that the \
             node's clock is behind.",
            "Correct the node's clock and check its time synchronisation.",
        ],
        Cause::NameMismatch => [
            "The certificate has no SAN for the name or address in use. It was issued without \
             one, or the name leads to the wrong server.",
            "Check DNS and the hosts file. If the server is right, reissue its certificate with \
             this name or address as a SAN; a Common Name does not count.",
        ],
        Cause::PlainHttp => [
            "The host speaks plain HTTP where the runtime expects HTTPS.",
            "Serve TLS there, or give the host an http:// URL in the registry's hosts.toml (for \
             a proxy, in HTTPS_PROXY).",
        ],
        Cause::ClientCertRequired => [
            "The host wants a client certificate, and got none or one that it rejects.",
            "Put a valid certificate and key in the runtime's certs.d for that registry.",
        ],
        Cause::TrustStale => [
            "The CA is in the node's trust store, but the runtime loaded its roots before it was \
             added.",
            "Restart the runtime.",
        ],
        Cause::Handshake => [
            "The TLS handshake failed or timed out. A timeout suggests a firewall, a congested \
             link or a low MTU; an alert, no version or cipher in common.",
            "Check the firewalls, proxies and MTU on the way, and that the server offers TLS 1.2 \
             or later.",
        ],
        Cause::LargeClientHello => [
            "Something on the way drops the runtime's TLS ClientHello, which takes two packets \
             because of its post-quantum key share. A small one gets through.",
            "Update the firewall, or exempt the host from its name filter. Until then, switch the \
             key share off with GODEBUG in the runtime's environment.",
        ],
        Cause::NoCredentials => [
            "The registry wants credentials and none were sent. The image is private, or it does \
             not exist and the registry will not say so.",
            "Check the image's name. Give the pod an imagePullSecret for this registry, in the \
             pod's own namespace. Only a static pod needs credentials on the node.",
        ],
        Cause::BadCredentials => [
            "The registry rejected the credentials that were sent: they are wrong, expired or not \
             allowed here. Bad credentials fail even a public image.",
            "Renew them in the pull secret or on the node, or remove them if the image is \
             public.",
        ],
        Cause::InsufficientScope => [
            "The registry does not let this identity pull this repository. A missing repository \
             and missing rights look alike from the node.",
            "Check the repository's full name, and whether a mirror answers for its registry. If \
             it is private, use credentials that may pull it.",
        ],
        Cause::TokenService => [
            "The registry's token service failed, or its reply held no token.",
            "Check the token service's health and the realm URL that the registry advertises.",
        ],
        Cause::ManifestNotFound => [
            "The registry or its mirror has no such tag or digest.",
            "Check the name and tag, or push the image. If a mirror answered, push it there.",
        ],
        Cause::TagMoved => [
            "The tag now names another image than the one that runs, so a fresh node would run \
             different code.",
            "Pin the workload to the digest that you mean, or roll it out again so that every pod \
             has the new image.",
        ],
        Cause::OnlyOnMirror => [
            "A mirror still serves the image, and the registry behind it does not. It is lost when \
             the mirror drops its copy.",
            "Copy the image to a registry that you control, or move to a tag that still exists.",
        ],
        Cause::NameMoved => [
            "The name still resolves, but its publisher has moved its images to another. The old \
             name may stop working.",
            "Use the publisher's new name, or copy the image to a registry that you control.",
        ],
        Cause::QuotaSpared => [
            "The name resolves, and the probe went no further, to keep half of the registry's pull \
             quota for kubelet. The image's platforms and layers were not checked.",
            "Use credentials or a mirror for that registry, probe fewer images or nodes at a time, \
             or wait until the quota has filled again.",
        ],
        Cause::NoPlatform => [
            "The image exists, but has no build for the node's operating system and \
             architecture.",
            "Use or build an image for this platform, or schedule the pod on a node that \
             matches.",
        ],
        Cause::NotAManifest => [
            "The reply is not a manifest that the runtime can use: a web page from a proxy or a \
             wrong mirror path, an artifact, or the retired schema 1.",
            "Check the mirror's URL and override_path, and any login page on the way. Push a \
             schema 1 image again with a current tool.",
        ],
        Cause::ManifestRateLimited => [
            "The registry is limiting pulls from this address or account. Nodes behind one NAT \
             share an anonymous quota.",
            "Pull with credentials, use a caching mirror, or wait for the quota to return.",
        ],
        Cause::ManifestForbidden => [
            "The request for the manifest was refused by a policy: missing rights, an address or \
             region rule, or a filtering proxy.",
            "Check the account's rights and the registry's access rules, and whether a proxy sent \
             the refusal.",
        ],
        Cause::RefusedByPolicy => [
            "A policy refuses this image: the registry's, such as one on scan results or \
             signatures, or an image verifier on the node.",
            "Use an image that meets the policy, or have its owner make an exception.",
        ],
        Cause::ManifestServerError => [
            "The registry, or a gateway before it, failed while serving the manifest.",
            "Check the registry's health and log. For a caching mirror, check its own way \
             upstream.",
        ],
        Cause::RedirectLoop => [
            "The request was redirected again and again without an answer.",
            "Correct the registry's external URL, or the scheme that its reverse proxy \
             forwards.",
        ],
        Cause::ManifestStalled => [
            "The host took the request for the manifest and sent no complete answer in time.",
            "Check the registry's load. A caching mirror may be waiting for its upstream.",
        ],
        Cause::ManifestDigestMismatch => [
            "The manifest's bytes do not match its digest, so a cache or proxy changed it or \
             serves a stale copy.",
            "Clear the image from that cache or mirror, or push it again.",
        ],
        Cause::LayerNotFound => [
            "The manifest names a blob that the registry does not have, often after a partial \
             copy or a garbage collection.",
            "Push or mirror the image again, with all its layers.",
        ],
        Cause::LayerForbidden => [
            "The manifest was served but a blob was refused. Blobs often come from another host, \
             with its own access rules.",
            "Allow the blob host on proxies and firewalls, and check the storage's access \
             policy.",
        ],
        Cause::Truncated => [
            "A download ended early. A proxy, a load balancer or a poor link cuts long \
             transfers.",
            "Raise the time and size limits of the devices on the way, or pull from a nearer \
             mirror.",
        ],
        Cause::LayerStalled => [
            "A download stopped making progress.",
            "Check the link, its MTU and any proxy that scans whole files. For a slow mirror, \
             raise image_pull_progress_timeout. An earlier pull that hangs on the same layer \
             must end first.",
        ],
        Cause::Queued => [
            "The pull waits behind another pull on the same node, which has stalled. Nothing is \
             known to be wrong with this image.",
            "Use another node, or have an operator end the stalled pull. pullprobe pulls lists it \
             on the node, and restarting containerd ends it.",
        ],
        Cause::LayerDigestMismatch => [
            "A blob's bytes do not match its digest. It is damaged in the registry or a cache, \
             or was replaced on the way.",
            "Delete the blob from that registry or cache and push again. Exempt the host from \
             content filtering.",
        ],
        Cause::LayerNoSpace => [
            "The file system that holds the runtime's images ran out of bytes or inodes during \
             the download.",
            "Free space there (crictl rmi --prune removes unused images), or enlarge it.",
        ],
        Cause::LayerRateLimited => [
            "The host is limiting blob downloads from this address or account.",
            "Pull with credentials, use a caching mirror, or pull fewer images at once.",
        ],
        Cause::LayerServerError => [
            "The registry or its storage failed while serving a blob.",
            "Check the health and logs of the registry and its storage.",
        ],
        Cause::StoreFailed => [
            "containerd's content store could not keep or find a blob, for a reason other than \
             space, or the node's own copy of one is damaged.",
            "Check the kernel's log for disk errors and that containerd's root is writable. Then \
             remove the image and pull again.",
        ],
        Cause::LayerDiskPressure => [
            "The probe stopped, because downloading would bring the disk to kubelet's eviction \
             threshold or to where it deletes unused images, or else nearly fill it.",
            "Free space on the node, or run pullprobe IMAGE --depth sample.",
        ],
        Cause::OverBudget => [
            "The probe stopped, because the image is larger than it may download.",
            "Raise full_depth_budget in the agent's config, or probe at sample depth.",
        ],
        Cause::UnpackNoSpace => [
            "The file system that holds the runtime's snapshots ran out of bytes or inodes while \
             a layer was unpacked.",
            "Free space there (crictl rmi --prune removes unused images), or enlarge it. Layers \
             take several times their download size.",
        ],
        Cause::Corrupt => [
            "A layer is not a valid archive, or its stream broke off while it was unpacked.",
            "If every node fails, build and push the image again. If one does, check its disk \
             and memory.",
        ],
        Cause::LabelTooLong => [
            "A layer has a containerd.io/snapshot/ annotation of more than 4096 bytes, which \
             containerd cannot store as a label.",
            "Build or convert the image again without that annotation.",
        ],
        Cause::DiffIdMismatch => [
            "An unpacked layer does not match the digest in the image's config.",
            "If every node fails, build and push the image again. If one does, check its disk \
             and memory.",
        ],
        Cause::SnapshotterFailed => [
            "The snapshotter or its file system refused a layer: an unsupported file system, \
             overlay on overlay, a denied operation, damaged state or a broken unpigz.",
            "Check the kernel's log, and that the snapshotter suits the file system under \
             the runtime's root.",
        ],
        Cause::LayerDamaged => [
            "The node's own copy of a layer is damaged or gone, and the runtime reuses it without \
             a check. A power loss, deleted files or a change of snapshotter leaves this.",
            "Run pullprobe IMAGE on the node, which names the damage and all that must be \
             removed. Removing one image does not cure a layer that others share.",
        ],
        Cause::NotRunnable => [
            "The image pulls, but has nothing that a container can start: its program is empty or \
             a script with no #! line, it names no command, or its user does not exist.",
            "Correct the image's entry point or USER and build it again, or set the pod's command.",
        ],
        Cause::UnpackStalled => [
            "containerd did not finish unpacking a layer in time.",
            "Check the disk's latency, and any scanner that holds up file writes.",
        ],
        Cause::UnpackDiskPressure => [
            "The probe stopped, because unpacking would bring the disk to kubelet's eviction \
             threshold or to where it deletes unused images, or else nearly fill it.",
            "Free space on the node, or run pullprobe IMAGE --depth sample.",
        ],
        Cause::Busy => [
            "The layer was unpacked, but another process held its temporary mount open, so \
             containerd could not unmount it. That is usually an antivirus or security agent.",
            "Exclude all of containerd's root, not only tmpmounts, from on-access scanning.",
        ],
        Cause::Leaked => [
            "Earlier pulls left mounts under tmpmounts, which shows that unmounting has failed \
             before.",
            "Exclude containerd's root directory from on-access scanning. Restarting containerd \
             releases the mounts.",
        ],
        Cause::Scanner => [
            "An on-access scanner watches containerd's root. It can hold a layer's temporary \
             mount, and so fail some pulls.",
            "Exclude all of containerd's root directory from on-access scanning.",
        ],
        Cause::FileNotFound => [
            "The server does not have the file that the URL names.",
            "Check the version and the path, or put the file on that server.",
        ],
        Cause::FileForbidden => [
            "The server, or a web filter on the way, refuses the file.",
            "Have the host allowed in the filter, or give credentials that may read the file.",
        ],
        Cause::FileRateLimited => [
            "The server answers 429: too many requests came from this address.",
            "Wait, or fetch the file once and serve it to all hosts.",
        ],
        Cause::FileServerError => [
            "The server answers with an error, or with something other than the file.",
            "Look in the log of the server, and of any proxy in front of it.",
        ],
        Cause::FileRedirectLoop => [
            "The redirects on the way to the file never end.",
            "Correct the server's external URL, or the rule in the proxy in front of it.",
        ],
        Cause::FileStalled => [
            "The server takes the request, and sends nothing in time. A cache or a scanning proxy \
             may hold a file back until it has all of it.",
            "Fetch the file once to fill the cache, or raise the timeout.",
        ],
        Cause::FileWebPage => [
            "A web page comes in the file's place, so its checksum will not match.",
            "Look for a login page, a web filter or a catch-all route, and for the missing file.",
        ],
        Cause::FileUnchecked => [
            "Ansible would go on in a way that the probe does not follow, such as FTP, a Digest \
             login or .netrc.",
            "Fetch the file by hand, or with get_url itself.",
        ],
        Cause::Unknown(_) => [
            "A newer release of pullprobe found a cause that this one does not know.",
            "Upgrade pullprobe, or look the cause up in the newer release's manual.",
        ],
    };
    Entry { meaning, fix }
}

#[cfg(test)]
mod tests;
