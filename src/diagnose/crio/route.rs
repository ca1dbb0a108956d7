//! What a failed pull's reader must know of how CRI-O chose its sources, and of its own limits.

use super::{openshift, place::registries_place};
use crate::model::{
    Cause, Finding,
    crio::{CrioProfile, CrioRoute, FullName, Serves, Source, SourceState},
    observation::StoreFault,
    text,
};

pub fn about_route(mut finding: Finding, route: &CrioRoute, crio: &CrioProfile) -> Finding {
    let names = text::list(route.names.iter().map(|name| name.reference.name()));
    if let Some(file) =
        route.completed_by.as_ref().filter(|_| !names.is_empty() && names != route.kubelets_name)
    {
        finding =
            finding.and(format!("By {}, CRI-O takes this short name for {names}.", file.display()));
    }
    finding = route.names.iter().fold(finding, |finding, name| about_table(finding, name, crio));
    match crio.progress_timeout.filter(|_| finding.cause == Cause::LayerStalled) {
        Some(timeout) => {
            let place = if crio.daemon.has_kubespray {
                "kubespray's crio_pull_progress_timeout"
            } else {
                "/etc/crio/crio.conf.d"
            };
            finding
                .and(format!(
                    "CRI-O cancels a pull after {} without progress (pull_progress_timeout).",
                    text::duration(timeout)
                ))
                .fix(format!(
                    "If the host is only slow to start, raise pull_progress_timeout in {place}, \
                     and restart crio."
                ))
        }
        None => finding,
    }
}

fn about_table(mut finding: Finding, name: &FullName, crio: &CrioProfile) -> Finding {
    let (Some(table), Some(own)) = (&name.table, name.sources.last()) else { return finding };
    let file = table.file.display();
    if own.name.name() != name.reference.name() {
        finding = finding.and(format!("{file} sends the pull to {}.", own.name));
    }
    if own.is_blocked() && finding.cause != Cause::RefusedByPolicy {
        finding = finding.and(format!("{} itself is blocked in {file}.", own.name.registry));
    }
    if let Some(earlier) = &table.drops_mirrors_of {
        finding = finding
            .and(format!(
                "The table for {} in {file} replaces the one in {} whole, and so drops its \
                 mirrors.",
                table.prefix,
                earlier.display()
            ))
            .fix(format!(
                "If those mirrors are meant, list them again in {}.",
                registries_place(&table.file, crio)
            ));
    }
    let is_left_out = |source: &&Source| matches!(source.state, SourceState::ForOtherNames);
    let Some(Source { name, serves: Some(serves), .. }) = name.sources.iter().find(is_left_out)
    else {
        return finding;
    };
    let (form, other) =
        if *serves == Serves::DigestOnly { ("tag", "digest") } else { ("digest", "tag") };
    let change = if crio.is_openshift {
        openshift::mirror_for(*serves).into()
    } else {
        format!("set pull-from-mirror = \"all\" for it in {}", registries_place(&table.file, crio))
    };
    finding
        .and(format!("The mirror {} is {serves}, so it is not asked for a {form}.", name.registry))
        .fix(format!("To use that mirror, name the image by its {other}, or {change}."))
}

/// A layer is first written to a directory that is often on another disk.
pub fn about_disk(finding: Finding, fault: &StoreFault, crio: &CrioProfile) -> Finding {
    let StoreFault::NoSpace { usage: Some(usage), .. } = fault else { return finding };
    if usage.path != crio.temporary_dir {
        return finding;
    }
    let finding = Finding { fix: String::new(), ..finding };
    finding.and("CRI-O writes each layer there before it unpacks it.").fix(
        "Free space there, or name a directory on a larger disk as big_files_temporary_dir, under \
         [crio.image] in /etc/crio/crio.conf.d, and restart crio.",
    )
}
