//! Declaring one source as plain HTTP, in a drop-in of `registries.conf`.

use std::path::{Path, PathBuf};

use crate::{
    diagnose::remedy::{
        environment::next_drop_in,
        plan::{Plan, Step},
        quote,
    },
    model::{
        crio::{CrioProfile, CrioRoute, FullName, Serves, Source},
        profile::{Endpoint, Scheme},
    },
};

/// A later table replaces an earlier one whole, so the new one repeats all that applies today.
pub fn plain_http(route: &CrioRoute, endpoint: &Endpoint, crio: &CrioProfile) -> Option<Plan> {
    let (name, target) = route.source_of(endpoint)?;
    let registries = &crio.registries;
    let own_directory = name.table.as_ref().and_then(|table| table.file.parent());
    let own_directory =
        own_directory.filter(|it| registries.directories.iter().any(|known| known == it));
    let directory = own_directory.or(registries.directories.first().map(PathBuf::as_path))?;
    let neighbours = registries.files.iter().filter(|file| file.parent() == Some(directory));
    let neighbours: Vec<_> =
        neighbours.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned())).collect();
    let lines = table(name, target, endpoint)?;
    let plan = Plan::of([Step::create(next_drop_in(directory, &neighbours), lines), Step::Reload]);
    let replaced = name.table.as_ref().map(|table| replaces(&table.file));
    let kubespray = crio.daemon.has_kubespray.then(|| {
        "Kubespray seems to manage this node. To have that on every node, set insecure: true for \
         this host in crio_registries."
            .to_owned()
    });
    Some(plan.note(replaced).note(kubespray))
}

fn replaces(file: &Path) -> String {
    format!(
        "For these images the new table takes the place of the one in {}, so make later changes in \
         the new file.",
        file.display()
    )
}

/// None where the table in force cannot be repeated for just this registry.
fn table(name: &FullName, target: &Source, endpoint: &Endpoint) -> Option<Vec<String>> {
    let mirrors = name.table.as_ref().map_or(0, |table| table.mirrors.len());
    let (own, mirror_sources) =
        name.sources.split_last().filter(|(_, all)| all.len() == mirrors)?;
    // A wildcard, or a host without its port, would open more than this registry.
    let prefix =
        name.table.as_ref().map(|table| table.prefix.clone()).filter(|it| it.contains('/'));
    let prefix = prefix.unwrap_or_else(|| name.reference.registry.to_string());
    let full_name = name.reference.name();
    let rest = full_name.strip_prefix(&prefix)?;
    let keys = |source: &Source| {
        let is_target = source.name == target.name;
        let host = if is_target {
            endpoint.address.host_under(Scheme::Http)
        } else {
            source.name.registry.clone()
        };
        let whole = format!("{host}/{}", source.name.repository);
        let location = format!("location = {}", quote::string(whole.strip_suffix(rest)?));
        let insecure = (is_target || source.is_insecure).then(|| "insecure = true".to_owned());
        Some([location].into_iter().chain(insecure))
    };
    let mut lines = vec!["[[registry]]".into(), format!("prefix = {}", quote::string(&prefix))];
    lines.extend(keys(own)?);
    lines.extend(
        name.table.as_ref().filter(|table| table.is_blocked).map(|_| "blocked = true".into()),
    );
    for source in mirror_sources {
        lines.push("[[registry.mirror]]".into());
        lines.extend(keys(source)?);
        let serves = source.serves.filter(|serves| *serves != Serves::All);
        lines.extend(serves.map(|serves| format!("pull-from-mirror = \"{serves}\"")));
    }
    Some(lines)
}
