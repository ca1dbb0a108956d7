//! Certificates that the puller would refuse.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::{connect::on_path, handshake::trust_for};
use crate::{
    diagnose::{
        context::Origin,
        remedy::{Ca, Command, EnvChange, Remedy, then_restart},
        runtime::terms::terms,
        words::{self, puller},
    },
    model::{
        Cause, Finding,
        observation::{
            BadChain, Certificate, CertificateFlaw, ChainProblem, IssuerFlaw, NetFault, Role,
            Unsupported,
        },
        profile::NodeProfile,
        text,
    },
};

const INSPECTORS: [&str; 12] = [
    "inspect",
    "intercept",
    "decrypt",
    "mitm",
    "firewall",
    "zscaler",
    "fortinet",
    "fortigate",
    "palo alto",
    "netskope",
    "umbrella",
    "sophos",
];
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

pub struct Chain<'a> {
    pub cause: Cause,
    pub node: &'a NodeProfile,
    /// None on the way to a file.
    pub origin: Option<Origin<'a>>,
    pub net: &'a NetFault,
    pub bad: &'a BadChain,
}

impl Chain<'_> {
    pub fn finding(&self) -> Finding {
        let host = &self.net.host;
        let unverified = |why: String| {
            let summary = format!("The certificate of {host} does not verify: {why}.");
            self.with_trust(self.found("unfit CA", summary))
        };
        let refused = |why: &str| {
            let who = if self.origin.is_some() { "Go" } else { "The probe" };
            let summary = format!("{who} refuses the certificate of {host}: {why}.");
            self.found("unfit certificate", summary)
        };
        let finding = match &self.bad.problem {
            ChainProblem::Expired(which) | ChainProblem::NotYetValid(which) => {
                self.out_of_date(which)
            }
            ChainProblem::WrongName => self.with_leaf(|leaf| self.wrong_name(leaf)),
            ChainProblem::UnknownAuthority => {
                self.with_trust(self.with_top(|top| self.unknown_authority(top)))
            }
            ChainProblem::BadIssuer { issuer, flaw } => {
                unverified(format!("\"{issuer}\" {}", issuer_flaw(*flaw))).fix(
                    "Install the CA that really signed it, or issue the certificate again from a \
                     sound CA.",
                )
            }
            ChainProblem::Unusable(flaw) => refused(certificate_flaw(*flaw)).fix(
                "Have it issued again without that flaw. If a proxy re-signs this traffic, the \
                 proxy is what makes it.",
            ),
            ChainProblem::NegativeSerial => self.negative_serial(refused(
                "a certificate in the chain has a negative serial number",
            )),
            ChainProblem::NegativeRootSerial(root) => {
                let why =
                    format!("\"{root}\" has a negative serial number, so Go does not load it");
                self.negative_serial(unverified(why))
            }
            ChainProblem::Unsupported(what) => {
                let what = match what {
                    Unsupported::SignatureAlgorithm => {
                        "a signature algorithm that the probe cannot check"
                    }
                    Unsupported::ChainSize => "more bytes than the probe's limit of 64 KiB",
                };
                let fix = match self.origin {
                    Some(_) => {
                        format!(
                            "To have {runtime} judge it, run pullprobe IMAGE --runtime-pull on the \
                             node.",
                            runtime = terms(self.node).name
                        )
                    }
                    None => "Fetch this file with get_url itself.".into(),
                };
                self.found("unsupported", format!("The chain of {host} uses {what}.")).fix(fix)
            }
        };
        finding.with("chain", self.bad.chain.iter().take(8).map(describe).collect::<Vec<_>>())
    }

    fn found(&self, kind: &str, summary: String) -> Finding {
        on_path(self.cause, summary, &self.net.path, self.node).with("kind", kind)
    }

    fn with_leaf(&self, word: impl FnOnce(&Certificate) -> Finding) -> Finding {
        self.bad.chain.first().map_or_else(|| self.no_certificate(), word)
    }

    fn with_top(&self, word: impl FnOnce(&Certificate) -> Finding) -> Finding {
        self.bad.chain.last().map_or_else(|| self.no_certificate(), word)
    }

    fn no_certificate(&self) -> Finding {
        self.found("unknown CA", format!("{} shows no usable certificate.", self.net.host))
    }

    /// Adds the files that the puller trusts.
    fn with_trust(&self, finding: Finding) -> Finding {
        let (mut files, own) = (words::root_sources(&self.node.roots), &self.net.path.tls.files.ca);
        files.extend(own.iter().map(|file| format!("{} (for this registry)", file.display())));
        if let Some(origin) = self.origin.filter(|_| own.is_empty()) {
            files.push(format!("no CA of its own for {}", origin.fault.place.endpoint.host()));
        }
        finding.with("trust", files)
    }

    fn negative_serial(&self, finding: Finding) -> Finding {
        let remedy = Remedy::SetEnv(EnvChange::GoSwitch("x509negativeserial=1"));
        finding
            .fix(
                "Have it issued again, with a positive one. If a proxy re-signs this traffic, the \
                 proxy is what makes it.",
            )
            .remedy("Until then, a switch makes Go take such a number:", remedy, self.node)
    }

    fn unknown_authority(&self, top: &Certificate) -> Finding {
        let (host, node, issuer) = (&self.net.host, self.node, &top.issuer);
        let (puller, is_alone) = (puller(node), self.bad.chain.len() == 1);
        let unknown = format!(
            "The certificate of {host} is issued by \"{issuer}\", which {puller} does not trust."
        );
        let system_wide = Remedy::TrustCa(Ca::to_get(host, &top.fingerprint));
        let for_host = trust_for(self.origin, Ca::to_get(host, &top.fingerprint));
        let (server, language) = (words::server(node), words::language(node));
        if node.roots.anchors.is_empty() {
            let summary =
                format!("{unknown} It trusts no CA at all: the node's bundle is missing or empty.");
            let lead = format!("Install the ca-certificates package{}.", then_restart(node));
            self.found("no roots", summary).remedy(&lead, Remedy::Restart, node)
        } else if self.net.is_at_proxy() {
            let summary = format!(
                "{unknown} The proxy itself is spoken to over TLS, since it is named with https://."
            );
            let lead = "Get that CA from whoever runs the proxy, as ca.crt, and trust it:";
            self.found("unknown CA", summary).remedy(lead, system_wide, node)
        } else if let Some(sign) = self.sign_of_interception(top) {
            let summary = format!(
                "{unknown} {sign}, so a proxy or firewall probably intercepts and re-signs its \
                 traffic."
            );
            let lead = format!(
                "Exempt {} from TLS inspection, or get that CA from whoever runs it, as \
                 ca.crt, and trust it:",
                host.name()
            );
            self.found("probable interception", summary).remedy(&lead, system_wide, node)
        } else if top.is_self_issued && is_alone {
            let summary =
                format!("{host} has a self-signed certificate, which {puller} does not trust.");
            let lead =
                format!("Get the certificate from the {server}'s owner, as ca.crt, and trust it:");
            self.found("self-signed", summary).remedy(&lead, for_host, node)
        } else if let Some(url) = top.issuer_url.as_ref().filter(|_| is_alone) {
            let summary = format!(
                "{host} sends only its own certificate, and the intermediate \"{issuer}\" is \
                 probably missing. Browsers fetch it; {language} does not."
            );
            self.found("missing intermediate", summary).with("issuer_published_at", url).fix(
                "Have the server send its full chain (fullchain.pem): its own certificate, then \
                 each intermediate.",
            )
        } else if is_alone {
            let summary = format!(
                "{unknown} The server sends no other certificate, so that is a private root or a \
                 missing intermediate."
            );
            let lead = format!(
                "If it is a root, get it from the {server}'s owner, as ca.crt, and trust it:"
            );
            self.found("unknown CA or missing intermediate", summary)
                .fix("If it is an intermediate, have the server send its full chain.")
                .remedy(&lead, for_host, node)
        } else {
            let lead = format!("Get that CA from the {server}'s owner, as ca.crt, and trust it:");
            self.found("unknown CA", unknown).remedy(&lead, for_host, node)
        }
    }

    fn sign_of_interception(&self, top: &Certificate) -> Option<String> {
        let issuer = top.issuer_in_full.as_str().to_lowercase();
        let is_public = self.net.host.is_public();
        if !is_public && !INSPECTORS.iter().any(|word| issuer.contains(word)) {
            return None;
        }
        let is_system_root = |file: &Path| self.node.roots.has_file(file);
        let beyond_endpoint = self.origin.filter(|it| it.fault.place.role != Role::Endpoint);
        let mut connections = beyond_endpoint.iter().flat_map(|it| it.pull.connections);
        Some(match connections.find(|log| log.anchor.as_deref().is_some_and(is_system_root)) {
            Some(other) => format!("{} verifies and this host does not", other.path.target),
            None if is_public => "This host normally has a public certificate".into(),
            None => "The issuer's name is that of an inspection product".into(),
        })
    }

    fn wrong_name(&self, leaf: &Certificate) -> Finding {
        let (name, is_address) = (self.net.host.name(), self.net.host.ip().is_some());
        let addresses = leaf.addresses.iter().map(ToString::to_string);
        let names: Vec<_> =
            leaf.dns_names.iter().map(ToString::to_string).chain(addresses).collect();
        let entry = format!("{}:{name}", if is_address { "IP" } else { "DNS" });
        let reissue = format!(
            "Issue the certificate again with {} in its subjectAltName.",
            text::shell_word(&entry)
        );
        let finding = if is_address && leaf.addresses.is_empty() {
            let summary = format!(
                "The {} is named by its address, {name}, and its certificate has no IP SAN.",
                words::server(self.node)
            );
            self.found("no IP SAN", summary).fix(reissue)
        } else if names.is_empty() && self.origin.is_none() {
            let summary = format!("{name} shows a certificate for \"{}\".", leaf.subject);
            self.found("wrong name", summary).fix(reissue)
        } else if names.is_empty() {
            let summary = format!(
                "The certificate of {name} has no SAN (subjectAltName), and Go ignores the common \
                 name \"{}\".",
                leaf.subject
            );
            self.found("no SAN", summary).fix(reissue)
        } else {
            let shown = text::list(names.iter().take(3));
            let summary = format!(
                "{name} shows a certificate for {shown}, so another server, or an ingress's \
                 default certificate, probably answers."
            );
            let fix = format!(
                "Check where the name points and that the server has a certificate for it. \
                 {reissue}"
            );
            self.found("wrong name", summary).fix(fix)
        };
        finding.with("names", text::list(names.iter().take(20))).with("address", self.net.path.peer)
    }

    fn out_of_date(&self, which: &Certificate) -> Finding {
        let (host, now, name) = (&self.net.host, self.bad.checked_at, &which.subject);
        let position = self.bad.chain.iter().position(|sent| sent.fingerprint == which.fingerprint);
        let subject = match position {
            Some(0) => format!("The certificate of {host}"),
            Some(_) => format!("The CA certificate \"{name}\" in the chain of {host}"),
            None => format!("The node's root \"{name}\", which the chain of {host} leads to,"),
        };
        let gap = |time: Timestamp| text::duration(now.duration_since(time).unsigned_abs());
        let (kind, state) = if which.not_after < now {
            ("expired", format!("{subject} expired {} ago", gap(which.not_after)))
        } else {
            (
                "not yet valid",
                format!("{subject} is not valid for another {}", gap(which.not_before)),
            )
        };
        let server_time = self.bad.clock_ahead.and_then(|ahead| now.checked_sub(ahead).ok());
        let is_valid_for_server =
            server_time.is_some_and(|time| (which.not_before..=which.not_after).contains(&time));
        let wrong_by =
            self.bad.clock_ahead.filter(|by| by.abs() > CLOCK_TOLERANCE && is_valid_for_server);
        let finding = if let Some(ahead) = wrong_by {
            let (by, way) = (
                text::duration(ahead.unsigned_abs()),
                if ahead.is_positive() { "ahead of" } else { "behind" },
            );
            let summary = format!(
                "{state} by this node's clock, which is {by} {way} the server's. The node's clock \
                 is probably wrong."
            );
            let lead = "Set the node's time, and keep it synchronised (NTP):";
            self.found("wrong clock", summary).remedy(
                lead,
                Remedy::Run(Command::SyncClock),
                self.node,
            )
        } else if position.is_some() {
            self.found(kind, format!("{state}.")).fix(format!(
                "Have the {}'s owner install a current certificate. If the node's time is \
                 wrong, set that instead.",
                words::server(self.node)
            ))
        } else {
            let then = then_restart(self.node);
            self.with_trust(self.found(kind, format!("{state}.")))
                .fix(format!("Replace that root on the node with its successor{then}."))
        };
        let stamp = |time: Timestamp| time.strftime("%F %T UTC").to_string();
        finding
            .with("valid", format!("{} to {}", stamp(which.not_before), stamp(which.not_after)))
            .with("node_time", stamp(now))
            .with("server_time", server_time.map(stamp))
    }
}

fn describe(certificate: &Certificate) -> String {
    let Certificate { subject, issuer, not_after, .. } = certificate;
    let issued = if certificate.is_self_issued {
        "self-signed".into()
    } else {
        format!("issued by \"{issuer}\"")
    };
    format!("\"{subject}\", {issued}, until {}", not_after.strftime("%F"))
}

fn issuer_flaw(flaw: IssuerFlaw) -> &'static str {
    match flaw {
        IssuerFlaw::OtherKey => {
            "has the issuer's name, but another key, so the CA was probably made anew"
        }
        IssuerFlaw::WeakSignature => "signed with SHA-1 or MD5, which Go refuses",
        IssuerFlaw::NotACa => "is not marked as a CA (basicConstraints CA:TRUE)",
        IssuerFlaw::MayNotSign => "may not sign certificates (keyUsage lacks keyCertSign)",
        IssuerFlaw::PathTooLong => "allows fewer intermediates than the chain has",
        IssuerFlaw::NameExcluded => {
            "has name constraints that exclude one of the certificate's names"
        }
        IssuerFlaw::NotForServers => "may not issue server certificates (extended key usage)",
    }
}

fn certificate_flaw(flaw: CertificateFlaw) -> &'static str {
    match flaw {
        CertificateFlaw::Missing => "the server sent no certificate",
        CertificateFlaw::Unparsable => "a certificate in the chain does not parse",
        CertificateFlaw::NotForServers => {
            "its extended key usage does not allow server authentication"
        }
        CertificateFlaw::DuplicateExtension => {
            "a certificate in the chain has the same extension twice"
        }
        CertificateFlaw::UnknownCriticalExtension => {
            "a certificate has a critical extension that Go does not know"
        }
        CertificateFlaw::TwoSignatureAlgorithms => {
            "a certificate in the chain names two different signature algorithms"
        }
    }
}
