//! The script that applies every cure of an answer.

use std::io::{self, Write};

use super::words::Names;
use crate::{
    diagnose::cure::{self, Kubectl, Unfixed},
    fleet::{group_by, why::WhyReport},
    render::layout,
};

pub fn render(report: &WhyReport, kubectl: &Kubectl, out: &mut dyn Write) -> io::Result<()> {
    let workloads =
        group_by(&report.cures, |&cure| (&cure.target.namespace, &cure.target.workload));
    let blocks = report.blocks();
    let without_cure = blocks.iter().filter(|block| block[0].cure.is_none());
    let unfixed: Vec<_> = without_cure
        .map(|block| Unfixed {
            workloads: layout::some_of(Names::of(report).workloads(block), false),
            finding: block[0].finding,
            node: block[0].pod.seen_from_node.then_some(block[0].pod.node.as_str()),
        })
        .collect();
    out.write_all(cure::script(&workloads, &unfixed, kubectl).as_bytes())
}
