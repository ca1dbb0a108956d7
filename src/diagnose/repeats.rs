//! One result for all the runs of an image.

use crate::{
    model::{AddressCount, Cause, CauseCount, Finding, ImageResult, Repeats, StageSpread, text},
    verdict::repeats::{Stop, Suspects, Tally, is_among},
};

/// The run that the tally picks, with the counts of all. None if there was no run.
pub fn result(tally: &Tally, asked: u32) -> Option<ImageResult> {
    let mut result = tally.example()?.clone();
    let verdict = tally.verdict(asked)?;
    let suspects = tally.suspects();
    let summary = summary(tally, suspects.as_ref());
    let stopped = (tally.count.runs < asked).then(|| stopped(tally, asked));
    for warning in tally.warnings() {
        if !is_among(warning, &result.warnings) && !is_among(warning, result.failure.as_slice()) {
            result.warnings.push(warning.clone());
        }
    }
    let gap = result.warnings.first_mut().filter(|_| tally.incomplete > 0);
    if let Some(reason) = result.failure.as_mut().or(gap) {
        reason.summary = format!("{summary} {}", reason.summary);
        if tally.has_pass() {
            reason.fix = format!("{}\n{}", advice(suspects.as_ref()), reason.fix);
            // It would change the node for a fault that the node does not always have.
            reason.script = None;
        }
    }
    // The run that is shown passed, so it has no reason of its own to give.
    if let Some(why) = stopped.as_ref().filter(|_| verdict != result.verdict) {
        let finding = Finding::new(Cause::Interrupted, format!("{summary} {why}"));
        result.warnings.insert(0, finding.fix(how_to_go_on(tally.stop)));
    }
    result.repeats = Some(Box::new(Repeats { asked, summary, stopped, ..counts(tally) }));
    Some(ImageResult { verdict, ..result })
}

fn counts(tally: &Tally) -> Repeats {
    let addresses = tally.addresses.iter().map(|((host, address), count)| AddressCount {
        host: Some(host.clone()),
        address: address.to_string(),
        runs: count.runs,
        failed: count.failed,
    });
    let stages = tally.stages.iter().map(|(&stage, spread)| StageSpread {
        stage,
        min_ms: spread.min,
        median_ms: spread.percentile(50),
        p95_ms: spread.percentile(95),
        max_ms: spread.max,
    });
    Repeats {
        runs: tally.count.runs,
        failed: tally.count.failed,
        incomplete: tally.incomplete,
        causes: tally.causes().map(|(cause, failed)| CauseCount { cause, failed }).collect(),
        addresses: addresses.collect(),
        stages: stages.collect(),
        ..Repeats::default()
    }
}

fn runs(count: u32) -> String {
    text::count(count as usize, "run")
}

fn summary(tally: &Tally, suspects: Option<&Suspects>) -> String {
    let (all, failed) = (tally.count.runs, tally.count.failed);
    let counted = match failed {
        _ if all == 0 => "No run came to an end".into(),
        0 => format!("{} of {} passed", all - tally.incomplete, runs(all)),
        _ => format!("{failed} of {} failed", runs(all)),
    };
    let place = suspects.map(|Suspects { host, addresses, runs_elsewhere, .. }| {
        format!(
            ", {}at {}. The {} at other addresses of {host} did not",
            if failed > 1 { "all " } else { "" },
            text::list(addresses.iter().take(8)),
            runs(*runs_elsewhere),
        )
    });
    let unsure = (tally.incomplete > 0)
        .then(|| format!(" {} could not be fully checked.", runs(tally.incomplete)));
    format!("{counted}{}.{}", place.unwrap_or_default(), unsure.unwrap_or_default())
}

/// What comes before the fix for one run, where other runs passed.
fn advice(suspects: Option<&Suspects>) -> String {
    match suspects {
        Some(Suspects { host, addresses, is_proven: true, .. }) => format!(
            "Repair the server at {}, or the way to it, or take it out of the addresses of {host}. \
             For that server:",
            text::list(addresses.iter().take(8)),
        ),
        Some(_) => "These are too few failures to blame an address, and more runs would tell. For \
             the run that is shown:"
            .into(),
        None => "Other runs passed with the same settings, so look first for what varies: one \
             server behind a load balancer, a proxy, or load. For the run that is shown:"
            .into(),
    }
}

fn stopped(tally: &Tally, asked: u32) -> String {
    let why = match tally.stop.unwrap_or(Stop::Interrupted) {
        Stop::Interrupted => "it was interrupted".into(),
        Stop::Quota { remaining } => {
            format!("more could use up the registry's pull quota, of which {remaining} is left")
        }
        Stop::RateLimited => "a host answered 429, and more would prolong its rate limit".into(),
        Stop::RefusedLogins(times) => {
            format!("a login was refused {times} times in a row, and more could lock the account")
        }
        Stop::StuckMount => "a mount is stuck, and each run would leak another".into(),
        Stop::NeedsNoPull => "the node has the image, and the pull policy asks for no pull".into(),
    };
    format!("The probe stopped after {} of {}: {why}.", tally.count.runs, runs(asked))
}

fn how_to_go_on(stop: Option<Stop>) -> &'static str {
    match stop {
        Some(Stop::Quota { .. } | Stop::RateLimited) => {
            "Repeat it later with an --interval, and with --depth manifest, which fetches nothing."
        }
        Some(Stop::RefusedLogins(_)) => "Correct or remove the refused login, and run it again.",
        Some(Stop::StuckMount) => "Repeat it with --depth manifest, which mounts nothing.",
        Some(Stop::Interrupted | Stop::NeedsNoPull) | None => "Run it again.",
    }
}
