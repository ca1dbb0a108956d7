//! The checks that the node is still as the probe found it, as far as a plan relies on that.

use std::path::Path;

use super::part::Part;
use crate::{
    diagnose::remedy::{
        plan::{Condition, Plan},
        quote::{path_word, word},
    },
    model::profile::{FileState, NodeProfile, Snapshot},
};

pub const CHANGED: &str =
    r#"changed() { stop "$1 has changed since the probe. Run pullprobe again."; }"#;

/// Some versions of `stat` print zeros for the nanoseconds.
pub const UNCHANGED: &str = r#"unchanged() { # FILE SIZE SECONDS NANOSECONDS
  case $(stat -Lc '%s %Y %y' "$1" 2>/dev/null) in
    "$2 $3 "*".$4"* | "$2 $3 "*.000000000*) ;;
    *) changed "$1" ;;
  esac
}"#;

/// A link to something that is not there yet counts too, since the script may create it.
const NOT_SHARED: &str = r#"identity() {
  stat -Lc %d:%i "$1" 2>/dev/null || readlink -m "$1" 2>/dev/null || echo "$1"
}
not_shared() { # DIRECTORY ITS_OTHER_NAME FILE NEIGHBOUR...
  own=$1 same=$2 name=$3 directory=$(identity "$1") file=$(identity "$1/$3")
  shift 3
  for other in "$@"; do
    case ${other##*/} in "${own##*/}" | "$same") continue ;; esac
    if [ "$(identity "$other")" = "$directory" ] || [ "$(identity "$other/$name")" = "$file" ]
    then stop "$own is shared with $other, which would change too."; fi
  done
}"#;

pub fn checks(plan: &Plan, node: &NodeProfile) -> Part {
    let mut part = Part::default();
    if let Some(daemon) = node.daemon().filter(|_| plan.loads_config()) {
        expect(&daemon.loaded_at_start, plan, &mut part);
    }
    for condition in &plan.conditions {
        match condition {
            Condition::Unchanged(snapshot) => expect(snapshot, plan, &mut part),
            Condition::Absent(path) => {
                part.helpers.push(CHANGED);
                part.checks.push(format!("[ ! -e {0} ] || changed {0}", path_word(path)));
            }
            Condition::NotShared { directory, file, other_name, neighbours } => {
                let neighbours: Vec<_> = neighbours.iter().map(|glob| pattern(glob)).collect();
                part.helpers.push(NOT_SHARED);
                part.checks.push(format!(
                    "not_shared {} {} {} {}",
                    path_word(directory),
                    word(other_name),
                    word(file),
                    neighbours.join(" ")
                ));
            }
        }
    }
    part
}

pub fn unchanged(FileState { path, size, modified, nanoseconds, .. }: &FileState) -> String {
    format!("unchanged {} {size} {modified} {nanoseconds:09}", path_word(path))
}

/// The plan's own files have checks of their own, which allow for a second run.
fn expect(Snapshot { patterns, files }: &Snapshot, plan: &Plan, part: &mut Part) {
    if patterns.is_empty() {
        return;
    }
    let others = || files.iter().filter(|file| plan.files().all(|own| own != file.path));
    part.helpers.push(CHANGED);
    part.helpers.extend(others().next().map(|_| UNCHANGED));
    part.checks.extend(others().map(unchanged));
    part.checks.push("for file in \\".into());
    part.checks.extend(patterns.iter().map(|glob| format!("  {} \\", pattern(glob))));
    part.checks.extend(["; do".into(), "  case $file in".into()]);
    let known = others().map(|file| &*file.path).chain(plan.files());
    part.checks.extend(known.map(|file| format!("    {}) ;;", path_word(file))));
    part.checks.extend(
        [
            "    *.pullprobe-new | *.pullprobe-new/*) ;;",
            r#"    *) [ ! -e "$file" ] || changed "$file" ;;"#,
            "  esac",
            "done",
        ]
        .map(String::from),
    );
}

/// Only `*` is left to the shell.
fn pattern(glob: &Path) -> String {
    let quoted = |piece: &str| if piece.is_empty() { String::new() } else { word(piece) };
    glob.to_string_lossy().split('*').map(quoted).collect::<Vec<_>>().join("*")
}
