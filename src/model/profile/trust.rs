//! The certificates that a pull trusts and shows.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{pki_types::CertificateDer, sign::CertifiedKey};

use crate::model::{Cause, Quoted};

/// Where Go looks for roots: the first of these files, and all of the directories.
pub const ROOT_BUNDLES: [&str; 6] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
pub const ROOT_DIRECTORIES: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/// What a Go program's ClientHello offers before X25519. Either hybrid adds about 1,200 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyShare {
    #[default]
    Classic,
    /// X25519Kyber768Draft00, in Go 1.23.
    Kyber,
    /// X25519MLKEM768, from Go 1.24.
    MlKem,
}

/// A trusted root.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    pub der: CertificateDer<'static>,
    /// The encoded subject, to find an issuer without parsing every root.
    pub subject: Vec<u8>,
    pub file: PathBuf,
    pub has_negative_serial: bool,
}

/// `serial` is a certificate's serial number, as DER has it.
pub fn is_negative_serial(serial: &[u8]) -> bool {
    serial.first().is_some_and(|&first| first >= 0x80)
}

#[derive(Clone, Debug, Default)]
pub struct SystemRoots {
    pub anchors: Vec<Anchor>,
    /// Each file or directory consulted, with the number of roots that it added.
    pub sources: Vec<(PathBuf, usize)>,
}

impl SystemRoots {
    /// Whether a CA that is added to the system's store would be among them.
    pub fn has_system_store(&self) -> bool {
        let is_source = |known: &str| self.sources.iter().any(|(path, _)| path == Path::new(known));
        ROOT_BUNDLES.into_iter().chain(ROOT_DIRECTORIES).any(is_source)
    }

    pub fn add(&mut self, file: &Path, anchors: Vec<Anchor>) {
        self.sources.push((file.to_owned(), anchors.len()));
        self.anchors.extend(anchors);
    }

    pub fn has_file(&self, file: &Path) -> bool {
        self.anchors.iter().any(|anchor| anchor.file == file)
    }
}

/// One host's own TLS settings, as written. Equal settings may share connections.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    pub ca: Vec<PathBuf>,
    /// Certificate and key.
    pub clients: Vec<(PathBuf, PathBuf)>,
    /// To containerd, even `false` makes a host one with TLS settings.
    pub sets_skip_verify: bool,
    pub skip_verify: bool,
}

impl TlsFiles {
    pub fn set_skip_verify(&mut self, value: bool) {
        (self.sets_skip_verify, self.skip_verify) = (true, value);
    }
}

/// The same, with the files loaded.
#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    pub files: TlsFiles,
    pub anchors: Vec<Anchor>,
    pub clients: Vec<Arc<CertifiedKey>>,
    /// Takes even a certificate that Go could not parse, which `skip_verify` does not.
    pub takes_anything: bool,
}

impl TlsSettings {
    /// For follow-ups: nothing is verified, and no client certificate is shown.
    pub fn unverified() -> Self {
        let mut settings = Self { takes_anything: true, ..Self::default() };
        settings.files.set_skip_verify(true);
        settings
    }
}

/// A host's directory in a `certs.d`, whose files count by their extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertsDir {
    pub path: PathBuf,
    pub exists: bool,
}

/// A file that fails every pull from the registry, whichever of its hosts names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadFile {
    pub path: PathBuf,
    pub kind: FileKind,
    pub problem: FileProblem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Ca,
    Client,
    /// `hosts.toml`, or a directory above it.
    Hosts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileProblem {
    Unreadable(Quoted),
    /// The probe lacks the rights, or the file is over its size limit.
    UnreadableForProbe(Quoted),
    NotADirectory,
    IsADirectory,
    NoCertificate,
    NegativeSerial,
    NoKey,
    UnsupportedKey,
    KeyMismatch,
    /// A `.cert` or a `.key`, with no file of the other kind beside it.
    HalfOfAPair,
}

impl BadFile {
    pub fn cause(&self) -> Cause {
        match self.kind {
            _ if self.is_probe_limit() => Cause::ConfigUnreadable,
            FileKind::Hosts => Cause::HostsInvalid,
            FileKind::Ca | FileKind::Client => Cause::CaUnreadable,
        }
    }

    /// The limit is the probe's, so containerd may well read the file.
    pub fn is_probe_limit(&self) -> bool {
        matches!(self.problem, FileProblem::UnreadableForProbe(_) | FileProblem::UnsupportedKey)
    }
}
