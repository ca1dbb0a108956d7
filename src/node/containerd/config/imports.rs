//! The main config file and those that it imports.

use std::{
    collections::VecDeque,
    io,
    path::{Path, PathBuf},
};

use toml::Table;

use super::{migration::CRI_PLUGINS, reach::InForce};
use crate::{
    model::{Quoted, containerd::ContainerdNotice, profile::Notice},
    node::{
        containerd::toml_text::{self, at, strings},
        host::Root,
    },
};

const MAX_FILES: usize = 256;

/// `containerd config default` writes an import of `conf.d`, but the daemon assumes none.
pub fn not_imported(main: &Path, files: &[(PathBuf, Table)], in_force: InForce<'_>) -> Vec<Notice> {
    let about_registries = |(file, table): (PathBuf, Table)| {
        let registry = |id: &&str| at(&table, &["plugins", id, "registry"])?.as_table();
        let tables: Vec<_> = CRI_PLUGINS.iter().filter_map(registry).collect();
        (!tables.is_empty())
            .then(|| in_force.narrow(Notice::from(ContainerdNotice::NotImported { file }), tables))
    };
    not_imported_files(in_force.root, main, files).filter_map(about_registries).collect()
}

/// Those in `conf.d` that parse.
pub fn not_imported_files(
    root: &Root,
    main: &Path,
    files: &[(PathBuf, Table)],
) -> impl Iterator<Item = (PathBuf, Table)> {
    root.glob(&main.with_file_name("conf.d/*.toml"))
        .into_iter()
        .filter(|file| !files.iter().any(|(read, _)| root.same_file(read, file)))
        .take(MAX_FILES)
        .filter_map(|file| {
            let table = toml_text::parse(&root.read_text(&file).ok()?).ok()?;
            Some((file, table))
        })
}

/// Breadth first, each file once. `candidate` is read in place of the main file.
pub fn read_with_imports(
    root: &Root,
    main: &Path,
    candidate: Option<&str>,
    notices: &mut Vec<Notice>,
) -> Vec<(PathBuf, Table)> {
    let (mut files, mut pending) =
        (Vec::<(PathBuf, Table)>::new(), VecDeque::from([main.to_owned()]));
    let mut seen = std::collections::HashSet::new();
    while let Some(file) = pending.pop_front() {
        if !seen.insert(file.clone()) {
            continue;
        }
        let mut unreadable =
            |problem| notices.push(Notice::Unreadable { path: file.clone(), problem });
        if seen.len() > MAX_FILES {
            unreadable(Quoted::of(format!("it is past the limit of {MAX_FILES} imported files")));
            break;
        }
        let candidate = candidate.filter(|_| file == main);
        let text = candidate.map_or_else(|| root.read_text(&file), |text| Ok(text.into()));
        let table = match text.map(|text| toml_text::parse(&text)) {
            Ok(Ok(table)) => table,
            Err(error) if error.kind() == io::ErrorKind::NotFound && file == main => Table::new(),
            Err(error) => {
                unreadable(Quoted::of(error));
                continue;
            }
            Ok(Err(problem)) => {
                unreadable(Quoted::of(problem));
                continue;
            }
        };
        for import in strings(table.get("imports")) {
            let path = cleaned(&file.parent().unwrap_or(main).join(import));
            pending.extend(if import.contains('*') { root.glob(&path) } else { vec![path] });
        }
        if candidate.is_some() || root.exists(&file) {
            files.push((file, table));
        }
    }
    files
}

/// Without `.` and `..`, as Go's `Clean` leaves a path.
pub fn cleaned(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}
