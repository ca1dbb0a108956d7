//! Completion for `kubectl pullprobe`, which kubectl asks of `kubectl_complete-pullprobe`.

use std::io::{self, Write};

use strum::VariantArray;

use super::command::plugin_definition;
use crate::kube::workload::Kind;

/// Cobra's directives.
const FILES: u8 = 0;
const NO_FILES: u8 = 4;
const NO_SPACE_OR_FILES: u8 = 6;

/// The last of `words` is the one being typed.
pub fn for_kubectl(words: &[String], out: &mut dyn Write) -> io::Result<()> {
    let (typed, before) = words.split_last().map_or(("", &[][..]), |(last, rest)| (last, rest));
    let (candidates, directive) = candidates(typed, before);
    for candidate in candidates.iter().filter(|candidate| candidate.starts_with(typed)) {
        writeln!(out, "{candidate}")?;
    }
    writeln!(out, ":{directive}")
}

fn candidates(typed: &str, before: &[String]) -> (Vec<String>, u8) {
    let plugin = plugin_definition();
    let Some(command) = before.iter().find_map(|word| plugin.find_subcommand(word)) else {
        let shown = plugin.get_subcommands().filter(|command| !command.is_hide_set());
        return (shown.map(|command| command.get_name().into()).collect(), NO_FILES);
    };
    let long = |arg: &clap::Arg| Some(format!("--{}", arg.get_long()?));
    let is_last = |arg: &&clap::Arg| {
        let names = [long(arg), arg.get_short().map(|short| format!("-{short}"))];
        arg.get_action().takes_values()
            && names.iter().flatten().any(|it| Some(it) == before.last())
    };
    match command.get_arguments().find(is_last) {
        Some(flag) => {
            let values = flag.get_possible_values().into_iter().map(|it| it.get_name().into());
            let is_path = flag.get_value_hint() == clap::ValueHint::FilePath;
            (values.collect(), if is_path { FILES } else { NO_FILES })
        }
        None if typed.starts_with('-') => {
            (command.get_arguments().filter_map(long).collect(), NO_FILES)
        }
        None if command.get_name() == "why" => {
            (Kind::VARIANTS.iter().map(|kind| format!("{kind}/")).collect(), NO_SPACE_OR_FILES)
        }
        None => (Vec::new(), NO_FILES),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_flags_values_and_kinds_are_completed() {
        for (typed, expected) in [
            ("w", "why :4"),
            ("why --all", "--all-namespaces :4"),
            ("why -o j", "json :4"),
            ("why --kubeconfig ", ":0"),
            ("why -A d", "deployment/ daemonset/ :6"),
        ] {
            let (words, mut out) =
                (typed.split(' ').map(String::from).collect::<Vec<_>>(), Vec::new());
            super::for_kubectl(&words, &mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap().trim().replace('\n', " "), expected);
        }
    }
}
