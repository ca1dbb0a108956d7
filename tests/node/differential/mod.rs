//! Generated combinations of mirrors, trust, proxy, credentials, held layers and faults, on each of
//! which the probe's verdict must be the real pull's. docs/testing.md says how to run more, or
//! replay one.

pub mod base;
mod build;
mod crio;
mod docker;
mod generate;
mod served;
mod turns;

use std::{env, time::Duration};

use serde::{Deserialize, Serialize};

use crate::support::{Node, sealed};
use generate::{Combination, Daemon, Held};

/// Combinations have hosts of their own, so this many share one daemon and its settings.
const PER_DAEMON: u64 = 10;

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    pulled: u64,
    refused: u64,
    disagreements: Vec<String>,
}

fn setting(name: &str) -> Option<u64> {
    env::var(name)
        .ok()
        .map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn the_verdict_is_the_real_pulls() {
    compare_all("containerd", compare);
}

/// Gives each batch of combinations a node of its own.
fn compare_all(oracle: &str, compare: impl Fn(&mut Node, u64, &[u64]) -> Tally) {
    let seed = setting("PULLPROBE_TEST_SEED").unwrap_or(1);
    let count = setting("PULLPROBE_TEST_COMBINATIONS").unwrap_or(60);
    let numbers = setting("PULLPROBE_TEST_ONLY").map_or(0..count, |only| only..only + 1);
    let numbers: Vec<_> = numbers.collect();

    let mut total = Tally::default();
    for batch in numbers.chunk_by(|a, b| a / PER_DAEMON == b / PER_DAEMON) {
        let tally = sealed(|node| compare(node, seed, batch));
        total.pulled += tally.pulled;
        total.refused += tally.refused;
        total.disagreements.extend(tally.disagreements);
    }
    let Tally { pulled, refused, disagreements } = total;
    println!(
        "seed {seed}: {oracle} pulled {pulled} and refused {refused}; {} disagreements",
        disagreements.len()
    );
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    // A generator that drifted to one side would agree with a probe that always says the same.
    let all = pulled + refused;
    assert!(all < 50 || pulled.min(refused) * 4 >= all, "the combinations are lopsided");
}

fn compare(node: &mut Node, seed: u64, numbers: &[u64]) -> Tally {
    let daemon = Daemon::generate(seed, numbers[0] / PER_DAEMON);
    let proxy = build::daemon(node, daemon);
    let mut bases = Vec::new();
    let cases: Vec<_> = numbers
        .iter()
        .map(|&number| {
            let combination = Combination::generate(seed, number, daemon);
            let is_held = combination.held != Held::Nothing;
            let base = if is_held { base::layers(node.runtime) } else { Vec::new() };
            let (image, logins) = build::combination(node, &proxy, daemon, &combination, &base);
            bases.extend(is_held.then_some((number, combination.held, base)));
            (combination, image, logins)
        })
        .collect();
    // Only now, since the first pull starts the daemon with the settings so far.
    let registry = node.registry(base::REGISTRY);
    node.logins.clear();
    for (number, held, layers) in bases {
        base::hold(node, &registry, number, held, layers);
    }

    let before = node.inventory();
    let runs: Vec<_> =
        cases.iter().map(|(_, image, _)| node.run(&["-v", "-o", "json", image])).collect();
    node.assert_store_is(&before);

    let mut tally = Tally::default();
    for ((combination, image, logins), run) in cases.iter().zip(runs) {
        let pull = node.containerd.start().pull(image, logins, Duration::from_mins(1));
        *if pull.is_ok() { &mut tally.pulled } else { &mut tally.refused } += 1;
        let is_false_alarm = run.stdout.contains("unpack.damaged");
        let has_not_reused = combination.held != Held::Nothing
            && pull.is_ok()
            && run.result()["reused"]["layers"] != 2;
        if run.code != Some(i32::from(pull.is_err())) || is_false_alarm || has_not_reused {
            tally.disagreements.push(format!(
                "PULLPROBE_TEST_SEED={seed} PULLPROBE_TEST_ONLY={}\n{daemon:?}\n{combination}containerd {}: {}\npullprobe: {run}",
                combination.number,
                node.containerd.version,
                pull.map_or_else(|error| error.to_string(), |()| "pulled".into()),
            ));
        }
    }
    tally
}
