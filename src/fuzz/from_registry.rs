//! What a registry, its token service or anything on the way can send.

use std::sync::LazyLock;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use x509_parser::{asn1_rs::Any, parse_x509_certificate, prelude::FromDer};

use super::inert::assert_inert;
use crate::{
    classify,
    model::{
        Digest, Host, Platform, Redactor,
        observation::{Format, ProxyTrouble, interpreter},
        profile::Anchor,
    },
    net::{
        proxy_report,
        tls::{Verifier, pem::parse_anchors, summary},
    },
    node::{
        containerd::store::layer_files::Comparison,
        host::{binfmt::Handler, image_archives},
        layer::{Space, examine},
    },
    registry::{
        self, Challenge,
        manifest::{self, Config, ManifestKind},
        token::Token,
    },
};

pub fn challenge(text: &str) {
    if let Some(challenge) = Challenge::best(text.lines()) {
        let scopes = challenge.scopes("team/app");
        assert!(scopes.iter().any(|scope| scope == "repository:team/app:pull"));
    }
    // Any one line of text survives as a quoted value, and cannot add a parameter.
    let value = text.replace('\n', "");
    let quoted = value.replace('\\', r"\\").replace('"', "\\\"");
    let line = format!(r#"Bearer realm="r",service="{quoted}""#);
    let challenge = Challenge::best([&*line].into_iter()).expect("a challenge");
    assert_eq!((challenge.realm.as_deref(), challenge.service), (Some("r"), value));
}

pub fn layer(data: &[u8]) {
    let space = Space { free_bytes: 1 << 20, block_size: 4096 };
    let contents = examine(data, &Digest::zero(), space);
    assert!(contents.footprint.bytes <= space.free_bytes + space.block_size);
    assert!(contents.flaw.is_none() || contents.diff_id.is_none());
    // In a directory that does not exist, every file of the layer is missing.
    let comparison = Comparison::new("/proc/absent".into(), true);
    let compared = comparison.with_layer(data, &Digest::sha256(data));
    if let Some(files) = compared.and_then(|compared| compared.damaged_files("/".into())) {
        assert!(files.examples.iter().all(|file| file.path.as_str().starts_with('/')));
    }
}

pub fn program(data: &[u8]) {
    assert_eq!(Format::of(data) == Format::Script, interpreter(data).is_some());
    let text = String::from_utf8_lossy(data);
    let named = classify::exec_error(&text).and_then(|error| error.program);
    assert!(named.is_none_or(|program| text.contains(&program)));
    // Whatever the handler, it must not read past the file.
    Handler::parse(&text).inspect(|handler| _ = handler.takes("/app".as_ref(), data));
    let images = tar::Archive::new(data).entries().and_then(image_archives::names);
    assert!(images.unwrap_or_default().len() <= data.len());
}

pub fn token(data: &[u8]) {
    let [from_get, from_post] = [false, true].map(|post| Token::parse(data, post).ok());
    if let Some(token) = &from_get {
        assert!(!token.value.is_empty());
        assert!(token.granted().is_none() || token.value.expose().contains('.'));
    }
    if let Some(token) = from_post {
        assert_eq!(from_get.map(|token| token.value), Some(token.value));
    }
}

pub fn manifests(data: &[u8]) {
    let [index, image] = [ManifestKind::Index, ManifestKind::Manifest]
        .map(|format| manifest::parse_document(data, format).ok());
    if let Some(index) = index {
        // No document can pass as both, with content for each.
        assert!(index.layers.is_empty() && (index.manifests.is_empty() || image.is_none()));
        let platforms = "linux/arm64".parse::<Platform>().expect("valid").with_fallbacks();
        let chosen = manifest::choose(&index.manifests, &platforms);
        let platform = chosen.and_then(|entry| entry.platform.as_ref());
        assert!(platform.is_none_or(|platform| platforms.contains(&platform.normalised())));
    }
    assert!(manifest::parse_schema1(data).iter().flatten().all(manifest::Descriptor::is_layer));
    if let Some(platform) = manifest::parse::<Config>(data).ok().and_then(|c| c.platform()) {
        assert!(!platform.os.is_empty() && !platform.architecture.is_empty());
    }
}

pub fn gist(data: &[u8]) {
    let quoted = Redactor::default().quote(&registry::refusal::gist(data));
    assert_inert(quoted.as_str());
    assert!(!quoted.as_str().contains('\n') && quoted.as_str().len() < 8192);
}

/// The first line is the header's value, and the rest the page.
pub fn proxy_error(text: &str) {
    let (value, page) = text.split_once('\n').unwrap_or((text, ""));
    for (name, mark) in [("x-squid-error", "ERR_"), ("proxy-status", "error=")] {
        let read = |status| proxy_report::read(status, [(name, value)], page);
        assert!(read(200).is_none() && (read(503).is_none() || value.contains(mark)));
    }
    // A quoted detail cannot stand in for the error.
    let detail = value.replace(['"', '\\'], "");
    let value = format!("proxy; details=\"{detail}\"; error=connection_refused");
    let trouble = proxy_report::read(502, [("proxy-status", &*value)], page);
    assert_eq!(trouble.map(|(trouble, _)| trouble), Some(ProxyTrouble::Refused));
}

pub fn redaction(text: &str) {
    // Its first line is part of a secret, which the rest may overlap, hold or surround.
    let (part, around) = text.split_once('\n').unwrap_or(("", text));
    let secret = format!("s3cret-{part}-t3rces");
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let redactor = Redactor::default();
    redactor.hide(&secret);
    // An escape can spell a letter, as a tab's does.
    let shown = crate::model::text::printable(text, usize::MAX);
    for form in [&secret, &in_form, &serde_json::Value::from(&*secret).to_string()] {
        let quoted = redactor.quote(&format!("{around}{form}{around}"));
        let leaks = |end| quoted.as_str().contains(end) && !shown.contains(end);
        assert!(!leaks("s3cret") && !leaks("t3rces"), "{quoted}");
    }
}

/// A leaf and its intermediate. Their keys, and the root's, were thrown away.
const SOUND_CHAIN: &[u8] = include_bytes!("../../fuzz/seeds/certificates/sound.der");

static ROOTS: LazyLock<Vec<Anchor>> =
    LazyLock::new(|| parse_anchors(include_bytes!("../../fuzz/root.pem"), "root.pem".as_ref()));

/// `data` is certificates in DER, one after another. Says whether the chain was accepted.
pub fn chain(mut data: &[u8]) -> bool {
    let (mut presented, redactor) = (Vec::new(), Redactor::default());
    while !data.is_empty() {
        let length = Any::from_der(data).map_or(data.len(), |(rest, _)| data.len() - rest.len());
        let (der, rest) = data.split_at(length);
        presented.push(CertificateDer::from(der));
        data = rest;
    }
    for (_, parsed) in presented.iter().flat_map(|der| parse_x509_certificate(der)) {
        let shown = summary(&parsed, &redactor);
        assert_inert(&format!("{} {}", shown.subject, shown.issuer));
    }
    let now: Timestamp = "2040-01-01T00:00:00Z".parse().expect("a time");
    let check = |name, anchors: &[&[Anchor]]| {
        let verifier = Verifier { now, ..Verifier::new(anchors, &redactor) };
        verifier.verify(&presented, &Host::new(name, None)).is_ok()
    };
    assert!(!check("registry.example.test", &[]) && !check("other.example.test", &[&ROOTS]));
    let is_accepted = check("registry.example.test", &[&ROOTS]);
    if is_accepted {
        let signed_part =
            |der| parse_x509_certificate(der).expect("DER").1.tbs_certificate.as_ref().to_vec();
        assert_eq!(signed_part(&presented[0]), signed_part(SOUND_CHAIN), "a forgery was accepted");
    }
    is_accepted
}
