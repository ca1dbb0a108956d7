//! The fuzz entries as property tests: each seed as it is, then edited at random from a fixed seed.

use std::fs;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};

const TROUBLE: [&str; 24] = [
    "\n",
    "\r",
    "\0",
    "\x1b[2J",
    "\u{9b}",
    "\u{202e}",
    "é",
    "İ",
    "\"",
    "'",
    "\\",
    "/",
    "..",
    ":",
    "@",
    "[",
    "]",
    "{",
    "=",
    " ",
    "*",
    "$(x)",
    "-1",
    "99999999999999999999",
];

fn holds(target: &str, entry: fn(&[u8]), cases: u32) {
    let pattern = format!("{}/fuzz/seeds/{target}/*", env!("CARGO_MANIFEST_DIR"));
    let seeds: Vec<_> = glob::glob(&pattern).unwrap().flatten().flat_map(fs::read).collect();
    for seed in &seeds {
        entry(seed);
    }
    let insertion = prop_oneof![
        select(&TROUBLE[..]).prop_map(|text| text.as_bytes().to_vec()),
        vec(any::<u8>(), 0..3),
    ];
    let edits = vec((any::<Index>(), 0..4_usize, insertion), 1..5);
    let edited = (select(seeds), edits).prop_map(|(mut data, edits)| {
        for (at, removed, inserted) in edits {
            let at = at.index(data.len() + 1);
            data.splice(at..data.len().min(at + removed), inserted);
        }
        data
    });
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&edited, |data| {
        entry(&data);
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(why, data)) = &outcome {
        panic!("{why}\nfor b\"{}\"", data.escape_ascii());
    }
    outcome.unwrap();
}

#[test]
fn names() {
    holds("names", super::names, 3000);
}

#[test]
fn node_files() {
    holds("node_files", super::node_files, 500);
}

#[test]
fn registry() {
    holds("registry", super::registry, 500);
}

#[test]
fn certificates() {
    assert!(super::from_registry::chain(include_bytes!("../../fuzz/seeds/certificates/sound.der")));
    holds("certificates", super::certificates, 1000);
}

#[test]
fn inputs() {
    holds("inputs", super::inputs, 500);
}

#[test]
fn answers() {
    holds("answers", super::answers, 100);
}

#[test]
fn messages() {
    holds("messages", super::messages, 300);
}

#[test]
fn agent() {
    let answer = include_bytes!("../../fuzz/seeds/agent/answer.json");
    crate::kube::received::read(answer).unwrap();
    let pod = serde_json::from_slice(include_bytes!("../../fuzz/seeds/agent/pod.json")).unwrap();
    assert_eq!(crate::kube::waiting::waiting_images(&pod).len(), 2);
    holds("agent", super::agent, 3000);
}
