//! Chain verification by Go's rules, which differ from webpki's: a trusted leaf is its own root,
//! and a root's dates and constraints count.

use std::{net::IpAddr, path::PathBuf};

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, GeneralSubtree},
    parse_x509_certificate,
    x509::X509Version,
};

use super::{
    certificate::{self, Names},
    form,
    signature::{self, Refusal},
};
use crate::model::{
    Host, Redactor,
    observation::{CertificateFlaw, ChainProblem, IssuerFlaw, Unsupported},
    profile::{Anchor, is_negative_serial},
};

/// Go's own bound on path building.
const MAX_SIGNATURE_CHECKS: usize = 100;

pub struct Verifier<'a> {
    pub anchors: &'a [&'a [Anchor]],
    pub now: Timestamp,
    /// Go has then left out the roots with negative serial numbers.
    pub refuses_negative_serials: bool,
    pub reads_common_name: bool,
    pub redactor: &'a Redactor,
}

impl<'a> Verifier<'a> {
    pub fn new(anchors: &'a [&'a [Anchor]], redactor: &'a Redactor) -> Self {
        Self {
            anchors,
            now: Timestamp::now(),
            refuses_negative_serials: false,
            reads_common_name: false,
            redactor,
        }
    }

    /// The file that holds the root of a sound chain.
    pub fn verify(
        &self,
        presented: &[CertificateDer<'_>],
        host: &Host,
    ) -> Result<PathBuf, ChainProblem> {
        let parsed: Option<Vec<_>> =
            presented.iter().map(|der| Some(parse_x509_certificate(der).ok()?.1)).collect();
        let parsed = parsed.ok_or(ChainProblem::Unusable(CertificateFlaw::Unparsable))?;
        let (leaf, intermediates) =
            parsed.split_first().ok_or(ChainProblem::Unusable(CertificateFlaw::Missing))?;
        self.check_alone(leaf)?;
        let mut names = Names::of(leaf);
        if self.reads_common_name && names.dns.is_empty() {
            names.dns.extend(leaf.subject().iter_common_name().filter_map(|it| it.as_str().ok()));
        }
        if !names.cover(host) {
            return Err(ChainProblem::WrongName);
        }
        let file = match self.roots().find(|anchor| anchor.der == presented[0]) {
            Some(itself) => itself.file.clone(),
            None => {
                Search { verifier: self, intermediates, names, checks: 0 }.issuer_of(leaf, &[])?
            }
        };
        if serves_tls(leaf) {
            Ok(file)
        } else {
            Err(ChainProblem::Unusable(CertificateFlaw::NotForServers))
        }
    }

    fn roots(&self) -> impl Iterator<Item = &'a Anchor> + use<'a> {
        self.anchors.iter().copied().flatten()
    }

    /// What Go asks of every certificate in a chain: known extensions, and dates that hold.
    fn check_alone(&self, parsed: &X509Certificate<'_>) -> Result<(), ChainProblem> {
        if form::has_unhandled_extension(parsed) {
            return Err(ChainProblem::Unusable(CertificateFlaw::UnknownCriticalExtension));
        }
        let summary = || Box::new(certificate::summary(parsed, self.redactor));
        match self.now.as_second() {
            now if now < parsed.validity().not_before.timestamp() => {
                Err(ChainProblem::NotYetValid(summary()))
            }
            now if now > parsed.validity().not_after.timestamp() => {
                Err(ChainProblem::Expired(summary()))
            }
            _ => Ok(()),
        }
    }
}

/// The search for a path from one leaf to a root.
struct Search<'a> {
    verifier: &'a Verifier<'a>,
    intermediates: &'a [X509Certificate<'a>],
    /// The leaf's.
    names: Names<'a>,
    checks: usize,
}

impl Search<'_> {
    /// `used` holds the intermediates that are on the path so far.
    fn issuer_of(
        &mut self,
        child: &X509Certificate<'_>,
        used: &[usize],
    ) -> Result<PathBuf, ChainProblem> {
        let issuer = child.issuer().as_raw();
        let mut best = ChainProblem::UnknownAuthority;
        let mut note = |problem| {
            if best == ChainProblem::UnknownAuthority
                || matches!(problem, ChainProblem::Unsupported(_))
            {
                best = problem;
            }
        };
        for anchor in self.verifier.roots().filter(|anchor| anchor.subject == issuer) {
            let Ok((_, root)) = parse_x509_certificate(&anchor.der) else { continue };
            match self.check_link(child, &root, used.len(), true) {
                Ok(()) => return Ok(anchor.file.clone()),
                Err(problem) => note(problem),
            }
        }
        for (at, parent) in self.intermediates.iter().enumerate() {
            if used.contains(&at)
                || parent.subject().as_raw() != issuer
                || self.checks >= MAX_SIGNATURE_CHECKS
            {
                continue;
            }
            match self
                .check_link(child, parent, used.len(), false)
                .and_then(|()| self.issuer_of(parent, &[used, &[at]].concat()))
            {
                Ok(file) => return Ok(file),
                Err(problem) => note(problem),
            }
        }
        Err(best)
    }

    fn check_link(
        &mut self,
        child: &X509Certificate<'_>,
        parent: &X509Certificate<'_>,
        below: usize,
        is_root: bool,
    ) -> Result<(), ChainProblem> {
        self.checks += 1;
        let issuer = || certificate::short_name(parent.subject(), self.verifier.redactor);
        let bad = |flaw| Err(ChainProblem::BadIssuer { issuer: issuer(), flaw });
        match signature::check_issued(child, parent) {
            Ok(()) => {}
            Err(Refusal::Wrong) => {
                return bad(IssuerFlaw::OtherKey);
            }
            Err(Refusal::Insecure) => return bad(IssuerFlaw::WeakSignature),
            Err(Refusal::Unsupported) => {
                return Err(ChainProblem::Unsupported(Unsupported::SignatureAlgorithm));
            }
        }
        if self.verifier.refuses_negative_serials && is_negative_serial(parent.raw_serial()) {
            return Err(ChainProblem::NegativeRootSerial(issuer()));
        }
        let constraints =
            parent.basic_constraints().ok().flatten().map(|extension| extension.value);
        let is_old_root = is_root && constraints.is_none() && parent.version() != X509Version::V3;
        if !is_old_root && !constraints.is_some_and(|constraints| constraints.ca) {
            return bad(IssuerFlaw::NotACa);
        }
        if parent
            .key_usage()
            .ok()
            .flatten()
            .is_some_and(|usage| usage.value.flags != 0 && !usage.value.key_cert_sign())
        {
            return bad(IssuerFlaw::MayNotSign);
        }
        self.verifier.check_alone(parent)?;
        if constraints
            .and_then(|constraints| constraints.path_len_constraint)
            .is_some_and(|most| below > most as usize)
        {
            return bad(IssuerFlaw::PathTooLong);
        }
        if !permits(parent, &self.names) {
            return bad(IssuerFlaw::NameExcluded);
        }
        if serves_tls(parent) { Ok(()) } else { bad(IssuerFlaw::NotForServers) }
    }
}

fn serves_tls(certificate: &X509Certificate<'_>) -> bool {
    certificate
        .extended_key_usage()
        .ok()
        .flatten()
        .is_none_or(|usage| usage.value.any || usage.value.server_auth)
}

/// Name constraints apply to all of the leaf's names, not only the one in use.
fn permits(ca: &X509Certificate<'_>, leaf: &Names<'_>) -> bool {
    let Ok(Some(constraints)) = ca.name_constraints() else { return true };
    // `covers` is None for a constraint on another kind of name.
    let allowed = |covers: &dyn Fn(&GeneralName<'_>) -> Option<bool>| {
        let results = |trees: &Option<Vec<GeneralSubtree<'_>>>| {
            trees.iter().flatten().filter_map(|tree| covers(&tree.base)).collect::<Vec<_>>()
        };
        let permitted = results(&constraints.value.permitted_subtrees);
        (permitted.is_empty() || permitted.contains(&true))
            && !results(&constraints.value.excluded_subtrees).contains(&true)
    };
    let in_domain = |name: &str, base: &GeneralName<'_>| {
        let GeneralName::DNSName(domain) = base else { return None };
        let (name, domain) = (name.to_lowercase(), domain.to_lowercase());
        Some(
            domain.is_empty()
                || name == domain
                || name.ends_with(&format!(".{}", domain.trim_start_matches('.'))),
        )
    };
    let in_range = |ip: &IpAddr, base: &GeneralName<'_>| {
        let GeneralName::IPAddress(range) = base else { return None };
        let (network, mask) = range.split_at(range.len() / 2);
        let range =
            ipnet::IpNet::with_netmask(certificate::address(network)?, certificate::address(mask)?);
        Some(range.is_ok_and(|range| range.contains(ip)))
    };
    leaf.dns.iter().all(|name| allowed(&|base| in_domain(name, base)))
        && leaf.addresses.iter().all(|ip| allowed(&|base| in_range(ip, base)))
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, NameConstraints,
    };

    use super::*;
    use crate::net::tls::pem::parse_anchors;

    struct Issued(rcgen::Certificate, Issuer<'static, KeyPair>);

    fn issue(name: &str, by: Option<&Issued>, edit: impl FnOnce(&mut CertificateParams)) -> Issued {
        let (key, mut params) =
            (KeyPair::generate().unwrap(), CertificateParams::new([name.to_owned()]).unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        if !name.contains('.') {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        edit(&mut params);
        let certificate = by
            .map_or_else(|| params.self_signed(&key), |by| params.signed_by(&key, &by.1))
            .unwrap();
        Issued(certificate, Issuer::new(params, key))
    }

    fn judge(chain: &[&Issued], trusted: &Issued, host: &str) -> Result<PathBuf, ChainProblem> {
        let chain: Vec<_> = chain.iter().map(|link| link.0.der().clone()).collect();
        let anchors = parse_anchors(trusted.0.pem().as_bytes(), "/roots".as_ref());
        Verifier::new(&[&anchors], &Redactor::default()).verify(&chain, &host.parse().unwrap())
    }

    #[test]
    fn the_server_must_send_its_intermediate() {
        let root = issue("root", None, |_| ());
        let middle = issue("middle", Some(&root), |_| ());
        let leaf = issue("*.a.test", Some(&middle), |_| ());
        assert_eq!(judge(&[&leaf, &root, &middle], &root, "x.a.test"), Ok("/roots".into()));
        assert_eq!(judge(&[&leaf], &root, "x.a.test"), Err(ChainProblem::UnknownAuthority));
        assert_eq!(judge(&[&leaf, &middle], &root, "y.x.a.test"), Err(ChainProblem::WrongName));
    }

    #[test]
    fn a_trusted_leaf_is_its_own_root() {
        let leaf = issue("10.0.0.1", None, |params| {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        });
        assert_eq!(judge(&[&leaf], &leaf, "10.0.0.1:5000"), Ok("/roots".into()));
    }

    #[test]
    fn a_roots_dates_and_constraints_count() {
        let under = |edit: fn(&mut CertificateParams)| {
            let root = issue("root", None, edit);
            judge(&[&issue("a.test", Some(&root), |_| ())], &root, "a.test").unwrap_err()
        };
        let expired = under(|root| root.not_after = rcgen::date_time_ymd(2020, 1, 1));
        assert!(
            matches!(expired, ChainProblem::Expired(which) if which.subject.as_str() == "root")
        );
        let no_ca = under(|root| root.is_ca = IsCa::NoCa);
        assert!(matches!(no_ca, ChainProblem::BadIssuer { flaw: IssuerFlaw::NotACa, .. }));
        let fenced = under(|root| {
            let permitted_subtrees = vec![rcgen::GeneralSubtree::DnsName("b.test".into())];
            root.name_constraints =
                Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        });
        assert!(matches!(fenced, ChainProblem::BadIssuer { flaw: IssuerFlaw::NameExcluded, .. }));
    }

    #[test]
    fn a_namesake_of_the_root_vouches_for_nothing() {
        let (root, namesake) = (issue("root", None, |_| ()), issue("root", None, |_| ()));
        let leaf = issue("a.test", Some(&namesake), |_| ());
        let problem = judge(&[&leaf, &namesake], &root, "a.test");
        assert!(matches!(problem, Err(ChainProblem::BadIssuer { flaw: IssuerFlaw::OtherKey, .. })));
    }
}
