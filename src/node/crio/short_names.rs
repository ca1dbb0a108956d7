//! The full names that CRI-O tries for an image's name.

use std::path::PathBuf;

use crate::model::{
    ImageName, Reference,
    crio::{CrioFault, Registries},
};

/// In order, with the file that completed a short name. `is_enforcing` is `short_name_mode`.
pub fn full_names(
    name: &ImageName,
    registries: &Registries,
    is_enforcing: bool,
) -> Result<(Vec<Reference>, Option<PathBuf>), CrioFault> {
    let Some(short) = name.short_name() else { return Ok((vec![name.reference.clone()], None)) };
    let suffix = name.reference.suffix();
    let full = |name: String| format!("{name}{suffix}").parse::<Reference>().ok();
    if let Some((alias, file)) = registries.aliases.get(short) {
        return Ok((Vec::from_iter(full(alias.clone())), Some(file.clone())));
    }
    let search = &registries.search;
    let file = registries.search_file.as_ref().unwrap_or(&registries.main_file).clone();
    let names: Vec<_> = search.iter().filter_map(|host| full(format!("{host}/{short}"))).collect();
    if names.is_empty() || (names.len() > 1 && is_enforcing) {
        return Err(CrioFault::ShortName {
            name: name.written.clone(),
            search: search.clone(),
            file,
        });
    }
    Ok((names, Some(file)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_wins_and_a_list_of_several_needs_leave() {
        let two: &[&str] = &["quay.io", "docker.io"];
        for (name, search, is_enforcing, expected) in [
            ("nginx", &["docker.io"][..], true, Some("docker.io/library/nginx:latest")),
            ("nginx:1", two, false, Some("quay.io/nginx:1 docker.io/library/nginx:1")),
            ("team/x:1", &["a.test:5000"], true, Some("a.test:5000/team/x:1")),
            ("app:2", two, true, Some("a.test/team/app:2")),
            ("localhost/app:2", &[], true, Some("localhost/app:2")),
            ("nginx", two, true, None),
            ("library/nginx", &[], false, None),
        ] {
            let registries = Registries {
                search: search.iter().map(ToString::to_string).collect(),
                aliases: [("app".into(), ("a.test/team/app".into(), "/f".into()))].into(),
                ..Registries::default()
            };
            let found = full_names(&name.parse().unwrap(), &registries, is_enforcing).ok();
            let found =
                found.map(|(all, _)| all.iter().map(ToString::to_string).collect::<Vec<_>>());
            assert_eq!(found.map(|all| all.join(" ")).as_deref(), expected, "{name}");
        }
    }
}
