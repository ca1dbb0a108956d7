//! Holds `src` to the import table in ARCHITECTURE.md, and to the rules that go with it.

mod flags;
mod imports;
mod manual;
mod runtimes;
mod source;
mod table;
mod verdicts;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
    sync::LazyLock,
};

use imports::Import;
use source::{Crate, is_within, regex};
use table::Table;

const PURE: [&str; 7] = ["model", "classify", "verdict", "diagnose", "explain", "fleet", "render"];
const IMPURE: [&str; 5] = [
    r"^std::(fs|env|process)\b",
    r"^std::net::(TcpStream|TcpListener|UdpSocket|ToSocketAddrs)\b",
    r"^std::os::unix::net\b",
    r"^(tokio|rustix|procfs)::",
    r"\b(Instant|SystemTime|Timestamp|Zoned)::now$",
];

static CRATE: LazyLock<Crate> = LazyLock::new(|| Crate::read(|path| fs::read_to_string(path).ok()));
static IMPORTS: LazyLock<Vec<Import>> = LazyLock::new(|| CRATE.imports());

fn table() -> Table {
    Table::parse(&fs::read_to_string("ARCHITECTURE.md").unwrap())
}

#[track_caller]
fn assert_none(what: &str, faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(BTreeSet::from_iter(faults));
    assert!(faults.is_empty(), "{what}:\n{}\n", faults.join("\n"));
}

fn paths(pattern: &str) -> impl Iterator<Item = String> + use<> {
    glob::glob(pattern).unwrap().map(|path| path.unwrap().display().to_string())
}

#[test]
fn every_folder_has_a_row_and_every_row_a_folder() {
    let table = table();
    let folders = paths("src/*").chain(paths("src/node/*"));
    let unlisted = folders
        .filter(|folder| paths(&format!("{folder}/**/*.rs")).next().is_some())
        .filter(|folder| !table.rows.iter().any(|row| row.path == format!("{folder}/")))
        .map(|folder| format!("{folder}/ has no row"));
    let absent = table.rows.iter().filter(|row| !Path::new(&row.path).exists());
    let absent = absent.map(|row| format!("{} has a row, but does not exist", row.path));
    assert_none("the table and src differ", unlisted.chain(absent));
}

#[test]
fn each_folder_imports_only_what_its_row_allows() {
    let table = table();
    let below_root = IMPORTS.iter().filter(|import| !import.from.module.is_empty());
    let faults = below_root.filter_map(|import| match table.row_of(&import.from.module) {
        None => Some(format!("{} has no row", import.from.path)),
        Some(row) if row.allows(&import.to.module) => None,
        Some(row) => Some(format!("{import}, which the row of {} does not allow", row.path)),
    });
    assert_none("imports against the table", faults);
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    let table = table();
    let folder = |file: &source::File| table.row_of(&file.module).map(|row| row.path.clone());
    assert_none("circles of folders", circles(&IMPORTS, folder));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_none("circles of files", circles(&IMPORTS, |file| Some(file.path.clone())));
}

/// The shortest circle through each group of files, as the imports that close it.
fn circles(
    imports: &[Import],
    group: impl Fn(&source::File) -> Option<String>,
) -> BTreeSet<String> {
    let mut edges = BTreeMap::<String, BTreeMap<String, &Import>>::new();
    for import in imports.iter().filter(|import| !import.is_reexport) {
        if let (Some(from), Some(to)) = (group(import.from), group(import.to))
            && from != to
        {
            edges.entry(from).or_default().entry(to).or_insert(import);
        }
    }
    let shortest = |start: &String| {
        let (mut queue, mut seen) = (VecDeque::from([(start, Vec::new())]), BTreeSet::new());
        while let Some((at, trail)) = queue.pop_front() {
            for (next, import) in edges.get(at).into_iter().flatten() {
                let mut trail = [trail.as_slice(), &[format!("  {import}\n")]].concat();
                if next == start {
                    // The same circle then reads the same from each of its members.
                    let first = (0..trail.len()).min_by_key(|&step| &trail[step])?;
                    trail.rotate_left(first);
                    return Some(trail.concat());
                }
                if seen.insert(next) {
                    queue.push_back((next, trail));
                }
            }
        }
        None
    };
    edges.keys().filter_map(shortest).collect()
}

#[test]
fn the_pure_folders_do_no_io_and_read_no_clock() {
    let (impure, mut faults) = (regex(&IMPURE.join("|")), Vec::new());
    for folder in PURE {
        if !CRATE.files.contains_key(folder) {
            faults.push(format!("src/{folder}/ does not exist"));
        }
        for file in CRATE.files.values().filter(|file| is_within(&file.module, folder)) {
            let used = file.full_paths().filter(|path| impure.is_match(path));
            // Those are fixed when the crate is compiled.
            let used = used.filter(|path| !path.starts_with("std::env::consts"));
            faults.extend(used.map(|path| format!("{} uses {path}", file.path)));
        }
    }
    assert_none("I/O in pure code", faults);
}

#[test]
fn an_observation_holds_text_only_as_quoted() {
    let files = CRATE.files.values().filter(|file| is_within(&file.module, "model::observation"));
    let types = files.flat_map(|file| file.types().into_iter().map(move |found| (file, found)));
    let (types, text) = (types.collect::<Vec<_>>(), regex(r"\b(String|str)\b"));
    assert!(!types.is_empty(), "src/model/observation/ defines no struct or enum");
    let faults = types.iter().flat_map(|(file, (name, fields))| {
        let lines = fields.lines().filter(|line| text.is_match(line));
        lines.map(move |line| format!("{}: {name} has `{}`", file.path, line.trim()))
    });
    assert_none("text that has not passed the redactor", faults);
}

#[test]
fn fewer_than_40_lines_pass_100_columns() {
    let mut long = Vec::new();
    for path in paths("src/**/*.rs") {
        let text = fs::read_to_string(&path).unwrap();
        let lines = (1..).zip(text.lines()).filter(|(_, line)| line.chars().count() > 100);
        long.extend(lines.map(|(number, _)| format!("{path}:{number}")));
    }
    assert!(long.len() < 40, "{} lines pass 100 columns:\n{}", long.len(), long.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_reexport_but_a_reexport_makes_none() {
    let circles_with = |b: &str| {
        let krate = Crate::of(&[
            ("src/lib.rs", "mod a; mod b; pub use a::A; pub use b::*; struct Shared;"),
            ("src/a.rs", "use crate::{B, Shared}; pub struct A;"),
            ("src/b.rs", b),
        ]);
        Vec::from_iter(circles(&krate.imports(), |file| Some(file.path.clone())))
    };
    assert_eq!(circles_with("pub struct B;"), [""; 0]);
    assert_eq!(
        circles_with("pub struct B(super::A);"),
        ["  src/a.rs imports crate::B (src/b.rs)\n  src/b.rs imports super::A (src/a.rs)\n"]
    );
}
