//! Every command, the agent's Events and the Ansible role print the same findings. So their wording
//! names a flag only within a whole command that takes it, such as `pullprobe IMAGE --depth full`.

use std::{collections::BTreeSet, fs, process::Command};

use super::{
    CRATE, assert_none,
    source::{is_within, regex},
};

const WORDING: [&str; 4] = ["diagnose", "explain", "fleet", "render"];
/// Only this command prints what the module says, so its flags may stand alone.
const OF_ONE_COMMAND: [(&str, &str); 5] = [
    ("diagnose::containerd::settings", "settings"),
    ("diagnose::repeats", "check"),
    ("diagnose::report::settings", "settings"),
    ("diagnose::report::trail", "url"),
    ("render::script", "check"),
];
const FLAG: &str = r"(?:^|[\s`(])(--[a-z][a-z-]+|-o\b)";

fn help(command: &str) -> String {
    let mut program = Command::new(env!("CARGO_BIN_EXE_pullprobe"));
    let output = program.args(command.split_whitespace()).arg("--help").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// The flags that `command` takes. The empty name stands for no command.
fn flags_of(command: &str) -> BTreeSet<String> {
    let help = help(command);
    let option = regex(r"(?m)^ {2,6}(?:(-\w), )?(--[a-z-]+)");
    let names = option.captures_iter(&help).flat_map(|found| [found.get(1), found.get(2)]);
    names.flatten().map(|name| name.as_str().to_owned()).collect()
}

/// The string literals before a file's tests, each on one line.
fn literals(code: &str) -> Vec<String> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let token = regex(r##"(?s)//[^\n]*|'(?:\\.|[^'\\])'|\br#".*?"#|"((?:\\.|[^"\\])*)""##);
    let continuation = regex(r"\\\n\s*");
    let found = token.captures_iter(code).filter_map(|found| found.get(1));
    found.map(|text| continuation.replace_all(text.as_str(), "").into_owned()).collect()
}

/// The flags of pullprobe's that `text` names outside a command that takes them.
fn stray_flags(text: &str, own_command: Option<&str>, ours: &BTreeSet<String>) -> Vec<String> {
    let in_ours = regex(r"pullprobe( [a-z]+)?(?: [A-Z{][^ ]*[A-Z}]| -[a-z-]+(?: [\w{}]+)?)* ?$");
    let in_another = regex(
        r"(?:\b(?:ctr|crictl|kubectl -n|k3d|skopeo|systemctl|apiclient|helm|curl|grep|sort|ps|FROM)\b|\{ctr\})[^.,;]*$|^dockerd's flags .*$",
    );
    let flag = regex(FLAG);
    let named = flag.captures_iter(text).filter_map(|found| found.get(1));
    let stray = named.filter(|flag| ours.contains(flag.as_str())).filter(|flag| {
        let before = &text[..flag.start()];
        let command =
            in_ours.captures(before).map(|found| found.get(1).map_or("", |name| name.as_str()));
        match command.or(own_command) {
            Some(command) => !flags_of(command).contains(flag.as_str()),
            None => !in_another.is_match(before),
        }
    });
    stray.map(|flag| flag.as_str().to_owned()).collect()
}

fn all_flags() -> BTreeSet<String> {
    let help = help("");
    let commands = regex(r"(?m)^  ([a-z]+)  ");
    commands.captures_iter(&help).flat_map(|found| flags_of(&found[1])).collect()
}

#[test]
fn wording_names_a_flag_only_in_a_command_that_takes_it() {
    let ours = all_flags();
    let mut faults = Vec::new();
    for file in CRATE.files.values() {
        // A script's lines are for the shell, whose `-o` is not ours.
        let is_shell = is_within(&file.module, "diagnose::remedy::script");
        if is_shell || !WORDING.iter().any(|folder| is_within(&file.module, folder)) {
            continue;
        }
        let own = OF_ONE_COMMAND.iter().find(|(module, _)| *module == file.module);
        let texts = literals(&fs::read_to_string(&file.path).unwrap());
        // One that starts with a space and a flag is a piece of a command line.
        let sentences = texts
            .iter()
            .filter(|text| !(text.starts_with(' ') && text.trim_start().starts_with("--")));
        for text in sentences.filter(|text| text.contains("--") || text.contains("-o ")) {
            let stray = stray_flags(text, own.map(|&(_, command)| command), &ours);
            faults.extend(stray.iter().map(|flag| format!("{}: {flag} in: {text}", file.path)));
        }
    }
    assert_none("name the whole command, as in `pullprobe IMAGE --runtime-pull`", faults);
}

#[test]
fn a_flag_alone_or_in_the_wrong_command_is_found() {
    let ours = all_flags();
    for (text, expected) in [
        ("Add --runtime-pull to find out.", &["--runtime-pull"][..]),
        ("With -o script, pullprobe prints it.", &["-o"]),
        ("Run pullprobe why --timeout 1m.", &["--timeout"]),
        ("Run pullprobe IMAGE again, with --timeout.", &["--timeout"]),
        ("Run pullprobe IMAGE --view caller --hosts-dir DIR.", &[]),
        ("Run pullprobe url URL --send-login, or crictl rmi --prune.", &[]),
    ] {
        assert_eq!(stray_flags(text, None, &ours), expected, "{text}");
    }
}
