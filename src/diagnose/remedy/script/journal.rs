//! The changes of a script as one transaction, and its undo.
//!
//! A step builds its file, with any directories that are missing, under another name. It records
//! what it is about to do, and then renames. So even after `kill -9` each file is the old one or
//! the new one, no directory is there without its file, and the record is enough to go back.
//!
//! The record of step N is `N.top` (what the rename puts in place), `N.old` (the file that it
//! replaces), `N.sum` (the checksum of the new one) or `N.ran` (a reload has begun).

use std::path::{Path, PathBuf};

use super::part::{Part, SIGNALS, Written};
use crate::diagnose::remedy::quote::{path_word, tag};

/// Not beside the files, where a pattern in `imports` could match a backup.
const BACKUPS: &str = "/var/lib/pullprobe-backup";

const STATE: &str = r#"state() {
  if [ -L "$1" ]; then readlink "$1"; elif [ -e "$1" ]; then cksum <"$1"; else echo none; fi
}
is_edited() { # STEP FILE: it is neither as this script left it nor as it was before
  [ -s "$kept/$1.sum" ] && [ "$(state "$2")" != "$(cat "$kept/$1.sum")" ] &&
    [ "$(state "$2")" != "$(state "$kept/$1.old")" ]
}"#;

const BEGIN_AND_COMMIT: &str = r#"begin() { # STEP FILE: sets $new, which commit puts in its place
  made=yes step=$kept/$1 top=$2
  while [ ! -e "$(dirname "$top")" ]; do top=$(dirname "$top"); done
  new=$top.pullprobe-new${2#"$top"}
  rm -rf "$step".* "$top.pullprobe-new"
  printf '%s\n' "$top" >"$step.top"
  if [ -e "$2" ]; then cp -p "$2" "$step.old"; fi
  mkdir -p "$(dirname "$new")"
}
commit() {
  state "$new" >"$step.sum"
  mv "$top.pullprobe-new" "$top"
}"#;

/// On a full disk there is no room for a second copy, but the old file fits where the new one is.
const TAKE_BACK: &str = r#"refuse() { printf 'pullprobe: %s Nothing was undone.\n' "$1" >&2; exit 1; }
keep_edits() { # STEP FILE
  is_edited "$1" "$2" || return 0
  echo "pullprobe: $2 was edited after the fix, and an undo would lose that." >&2
  if [ -e "$kept/$1.old" ]; then refuse "Edit it by hand: its old text is in $kept/$1.old."; fi
  refuse 'If the edit can go, remove the file and run this again.'
}
take_back() { # STEP FILE
  step=$kept/$1 file=$2
  if [ -s "$step.top" ]; then
    top=$(cat "$step.top")
    rm -rf "$top.pullprobe-new"
    if [ ! -s "$step.sum" ]; then
      :
    elif [ ! -e "$step.old" ]; then
      rm -f "$file"
      while [ "${#file}" -gt "${#top}" ]; do
        file=$(dirname "$file")
        rmdir "$file" 2>/dev/null || :
      done
    elif [ "$(state "$file")" != "$(state "$step.old")" ]; then
      { cp -p "$step.old" "$file.pullprobe-new" && mv "$file.pullprobe-new" "$file"; } ||
        { rm -f "$file.pullprobe-new" && cp -p "$step.old" "$file"; }
    fi
  fi
  rm -f "$step.sum" "$step".*
}
reload() {
  "$@" >/dev/null 2>&1 && return
  echo "pullprobe: The changes to files are undone, but this failed: $*" >&2
  exit 1
}
set -- "$kept"/[0-9]*
[ -e "$1" ] || { echo 'pullprobe: There is nothing to undo.' >&2; exit 0; }"#;

const ROLL_BACK: &str = r#"  trap - EXIT
  set +e
  if [ -z "$made" ]; then
    echo 'pullprobe: That failed or was stopped. This run changed no file.' >&2
  else
    echo 'pullprobe: That failed or was stopped, so the script goes back.' >&2
    sh "$kept/undo.sh"
  fi
  set -- "$kept"/[0-9]*
  [ -e "$1" ] || { rm -rf "$kept" && rmdir "$(dirname "$kept")"; } 2>/dev/null
  exit 1
}"#;

/// Where this script keeps its record and its undo. None if it writes no file.
pub fn directory(parts: &[Part]) -> Option<PathBuf> {
    let all: Vec<_> = parts.iter().map(|part| (&part.effect, &part.commands)).collect();
    let writes = parts.iter().any(|part| part.writes.is_some());
    writes.then(|| Path::new(BACKUPS).join(tag(&format!("{all:?}"))))
}

pub fn undo_command(journal: &Path) -> String {
    format!("sh {}", path_word(&journal.join("undo.sh")))
}

fn lines_of(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(String::from)
}

/// Each file, with the number of its step.
fn written(parts: &[Part]) -> Vec<(usize, &Written)> {
    (1..).zip(parts).filter_map(|(step, part)| Some((step, part.writes.as_ref()?))).collect()
}

pub fn changes(parts: &[Part], journal: &Path) -> Vec<String> {
    let mut lines = vec![format!("kept={} made=''", path_word(journal))];
    lines.extend(lines_of(STATE).chain(lines_of(BEGIN_AND_COMMIT)));
    lines.push("# shellcheck disable=SC2317,SC2329 # The trap calls it.".into());
    lines.extend(["roll_back() {".into(), format!("  trap '' {SIGNALS}")]);
    lines.extend(lines_of(ROLL_BACK));
    lines.push(format!("can_write {BACKUPS}"));
    for (step, Written { file, .. }) in written(parts) {
        lines.push(format!("if is_edited {step} {file}; then changed {file}; fi"));
    }
    lines.extend([String::new(), format!("trap roll_back EXIT {SIGNALS}")]);
    lines.push(r#"(umask 077 && mkdir -p "$kept")"#.into());
    lines.push(r#"cat >"$kept/undo.new" <<'END_OF_UNDO'"#.into());
    lines.extend(undo(parts, journal));
    lines.extend(["END_OF_UNDO", r#"mv "$kept/undo.new" "$kept/undo.sh""#, ""].map(String::from));
    for (step, part) in (1..).zip(parts) {
        if let Some(Written { file, is_made }) = &part.writes {
            lines.extend([format!("if ! {is_made}; then"), format!("  begin {step} {file}")]);
            lines.extend(part.commands.iter().map(|line| format!("  {line}")));
            lines.extend(["  commit".into(), "fi".into()]);
        } else {
            let began = format!("echo \"${{unit:-}}\" >\"$kept/{step}.ran\"");
            lines.extend(part.loads_files.then_some(began));
            lines.extend(part.commands.clone());
        }
    }
    lines.extend([format!("trap '' {SIGNALS}"), "trap - EXIT".into()]);
    lines
}

/// It too checks all before it changes anything, and no signal stops it halfway.
fn undo(parts: &[Part], journal: &Path) -> Vec<String> {
    let mut lines = vec![
        "set -eu".into(),
        format!("trap '' {SIGNALS}"),
        format!("kept={}", path_word(journal)),
    ];
    lines.extend(lines_of(STATE).chain(lines_of(TAKE_BACK)));
    let files = written(parts);
    lines.extend(files.iter().map(|(step, new)| format!("keep_edits {step} {}", new.file)));
    lines.extend(parts.iter().flat_map(|part| part.undo_checks.clone()));
    lines.extend(files.iter().rev().map(|(step, new)| format!("take_back {step} {}", new.file)));
    for (step, part) in (1..).zip(parts).filter(|(_, part)| part.loads_files) {
        let began = format!("\"$kept/{step}.ran\"");
        lines.extend([format!("if [ -e {began} ]; then"), format!("  unit=$(cat {began})")]);
        lines.extend(part.commands.iter().map(|command| format!("  reload {command}")));
        lines.extend([format!("  rm {began}"), "fi".into()]);
    }
    lines.push("echo 'pullprobe: The fix is undone.' >&2 || :".into());
    lines
}
