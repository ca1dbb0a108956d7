//! Finding the lines on which a TOML file's tables and keys stand.

use std::{collections::BTreeMap, path::Path};

use toml::{Value, de::DeTable};

use crate::{
    model::profile::{FileState, Header, Key, Outline},
    node::host::Root,
};

/// Larger files are left to people.
const MAX_BYTES: usize = 256 << 10;

/// None for a file that a fix should not edit.
pub fn read_outline(root: &Root, path: &Path) -> Option<Outline> {
    let (file, text) = root.read_with_state(path)?;
    outline(file, &text)
}

fn outline(file: FileState, text: &str) -> Option<Outline> {
    if text.len() > MAX_BYTES || text.starts_with('\u{feff}') {
        return None;
    }
    let last_lines = last_lines(text)?;
    let mut outline = Outline { file, ..Outline::default() };
    let (mut table, mut lines) = (Vec::new(), text.lines().zip(1..));
    while let Some((line, number)) = lines.next() {
        match line.trim_start().chars().next() {
            None | Some('#') => {}
            Some('[') => {
                table = only_path(line)?;
                outline.headers.push(Header { table: table.clone(), line: number });
            }
            Some(_) => {
                // A quoted key may hold an equals sign of its own.
                let mut starts = line.match_indices('=').take(8).map(|(at, _)| &line[..at]);
                let name = starts.find_map(|key| only_path(&format!("{key}= 0")))?;
                let last_line = last_lines.get(&number).copied().unwrap_or(number);
                lines.by_ref().take(last_line - number).for_each(drop);
                let table = table.clone();
                outline.keys.push(Key { table, name, first_line: number, last_line });
            }
        }
    }
    Some(outline)
}

/// For each line on which a value starts, the line on which it ends.
fn last_lines(text: &str) -> Option<BTreeMap<usize, usize>> {
    let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset| breaks.partition_point(|&at| at < offset) + 1;
    let top = DeTable::parse(text).ok()?;
    let mut pending: Vec<_> = top.get_ref().values().collect();
    let mut last_lines = BTreeMap::new();
    while let Some(value) = pending.pop() {
        let last = last_lines.entry(line_of(value.span().start)).or_default();
        *last = line_of(value.span().end).max(*last);
        pending.extend(value.get_ref().as_table().into_iter().flat_map(DeTable::values));
        pending.extend(value.get_ref().as_array().into_iter().flatten());
    }
    Some(last_lines)
}

/// The keys down to the one thing that `line` defines.
fn only_path(line: &str) -> Option<Vec<String>> {
    let (mut value, mut path) = (Value::Table(line.parse().ok()?), Vec::new());
    while let Value::Table(table) = value
        && let Some((name, inner)) = table.into_iter().next()
    {
        path.push(name);
        value = inner;
    }
    (!path.is_empty()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_tables_and_keys_however_they_are_written() {
        let text = "# a = 1\nlist = [\n  'x', # ]\n]\ntext = '''\n[not.a.table]\n'''\n\
                    \t[ a . 'b.c' ] # note\r\n\"k=v\".d = {e = 1}\n[[many]]\nCA = [\n'x']";
        let found = outline(FileState::default(), text).unwrap();
        let lines = |table, key| found.key(table, key).map(|it| (it.first_line, it.last_line));
        assert_eq!(lines(&[], "list"), Some((2, 4)));
        assert_eq!(lines(&[], "text"), Some((5, 7)));
        assert_eq!(lines(&["a", "b.c"], "k=v"), Some((9, 9)));
        assert_eq!(lines(&["many"], "ca"), Some((11, 12)));
        assert_eq!(found.headers.iter().map(|it| it.line).collect::<Vec<_>>(), [8, 10]);
        assert!(found.is_inline(&["a", "b.c", "k=v", "other"]) && !found.is_inline(&["a", "b.c"]));
    }

    #[test]
    fn a_broken_file_has_no_outline() {
        for text in ["a = ", "[a]\n[a]", "\u{feff}a = 1"] {
            assert_eq!(outline(FileState::default(), text), None, "{text}");
        }
    }
}
