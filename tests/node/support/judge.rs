//! Judges the probe by a real CRI pull, and by what it leaves in the runtime's store.

use std::{collections::BTreeSet, panic::Location, time::Duration};

use super::{Expect, Node, PullError, Run, expect::Verdict, holds_within, items};

impl Node {
    /// Probes `image`, then pulls it as kubelet would, and fails the test unless both go as expected,
    /// the probe left the store as it was, and it printed no secret.
    #[track_caller]
    pub fn check(&mut self, image: &str, expect: Expect) -> Run {
        let before = self.inventory();
        let args: Vec<_> = expect.args.iter().map(String::as_str).chain([image]).collect();
        let run = self.run(&[&["--output", "json", "-v"], args.as_slice()].concat());
        if !self.secrets.is_empty() {
            // The text has a renderer of its own, and so its own ways to leak.
            self.run(&[&["-v"], args.as_slice()].concat());
        }
        let residue = self.residue(&before);
        let patience = Duration::from_secs(if expect.hangs { 4 } else { 90 });
        let pull = self.pull_within(image, patience);

        let mut faults = Vec::from_iter(scenario_fault(&expect, pull.as_ref().err()));
        let verdict =
            expect.verdict.unwrap_or(if pull.is_ok() { Verdict::Pass } else { Verdict::Fail });
        faults.extend(expect.faults(verdict, &run));
        faults.extend(residue);
        faults.extend(self.foreign_advice(&run));
        let said = pull.map_or_else(|error| error.to_string(), |()| "pulled".into());
        let oracle = self.oracle();
        if !faults.is_empty() {
            // The test goes on, so that one run shows every check that fails.
            self.failed_checks += 1;
            let (place, faults) = (Location::caller(), faults.join("\n- "));
            eprintln!("{place}: {image}\n- {faults}\n{oracle}: {said}\npullprobe: {run}");
        }
        run
    }

    /// The pull that kubelet would make. It keeps the image.
    pub fn pull(&mut self, image: &str) -> Result<(), PullError> {
        self.pull_within(image, Duration::from_secs(90))
    }

    /// What the runtime holds, once it has collected its garbage.
    pub fn inventory(&mut self) -> BTreeSet<String> {
        self.collect_garbage();
        self.store()
    }

    /// Asserts that the runtime holds just what [`Self::inventory`] found earlier.
    #[track_caller]
    pub fn assert_store_is(&mut self, before: &BTreeSet<String>) {
        assert_eq!(self.residue(before), None);
    }

    /// Whether a summary or a fix speaks of what this node's runtime does not have.
    pub fn foreign_advice(&self, run: &Run) -> Option<String> {
        let result = run.result();
        let findings = items(&result["warnings"]).iter().chain([&result["failure"]]);
        let advice: Vec<_> =
            findings.map(|it| format!("{} {}", it["summary"], it["fix"])).collect();
        let mut terms = self.runtime.foreign_terms().iter();
        let term = terms.find(|&term| advice.iter().any(|text| text.contains(term)))?;
        Some(format!("the advice names {term}, which is another runtime's"))
    }

    /// No collection is forced here: the probe must see to its own.
    fn residue(&mut self, before: &BTreeSet<String>) -> Option<String> {
        // dockerd drops the lease of its last pull a moment after that has failed.
        let is_lasting = |item: &String| !item.starts_with("moby: lease ");
        let is_same = |now: BTreeSet<String>| {
            now.is_subset(before) && !(before - &now).iter().any(is_lasting)
        };
        if holds_within(Duration::from_secs(3), || is_same(self.store())) {
            return None;
        }
        let after = self.store();
        Some(format!("left {:?} in the store, and removed {:?}", &after - before, before - &after))
    }
}

/// Whether the real pull contradicts the scenario, whatever the probe says.
fn scenario_fault(expect: &Expect, error: Option<&PullError>) -> Option<String> {
    let text = error.map(ToString::to_string).unwrap_or_default();
    let problem = match (expect.verdict, error) {
        (_, Some(PullError::Hung(_))) if !expect.hangs => "the real pull hangs".into(),
        (Some(Verdict::Pass), Some(_)) => "the real pull fails".into(),
        (Some(Verdict::Fail), None) => "the real pull works".into(),
        _ => format!("its error lacks {:?}", expect.pull_says.filter(|part| !text.contains(part))?),
    };
    Some(format!("the scenario is wrong: {problem}"))
}
