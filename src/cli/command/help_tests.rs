//! What `--help`, the manual page and the completions list.

use std::ffi::OsString;

use super::{Command, as_plugin, as_program, definition, definition_of, plugin_definition};
use crate::cli::{documents, help};

fn words(typed: &str) -> Vec<OsString> {
    typed.split(' ').map(OsString::from).collect()
}

fn shown(cli: &clap::Command) -> Vec<&str> {
    let commands = cli.get_subcommands().filter(|command| !command.is_hide_set());
    commands.map(clap::Command::get_name).collect()
}

/// The lines of a help text that list a command.
fn rows(help: &str) -> impl Iterator<Item = (&str, &str)> {
    help.lines().filter_map(|line| {
        let (name, _) = line.strip_prefix("  ")?.split_once("  ")?;
        let is_name = !name.is_empty() && name.chars().all(|it| it.is_ascii_lowercase());
        is_name.then_some((name, line))
    })
}

fn listed(help: &str) -> String {
    rows(help).map(|(name, _)| name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_command_is_in_one_group_on_one_short_line() {
    for (cli, groups) in [
        (definition_of(false), help::NODE_BUILD),
        (definition_of(true), help::LAPTOP),
        (plugin_definition(), help::LAPTOP),
    ] {
        let help = help::grouped(cli.clone(), groups).render_help().to_string();
        let mut names: Vec<_> = rows(&help).map(|(name, _)| name).collect();
        let mut expected = shown(&cli);
        names.sort_unstable();
        expected.sort_unstable();
        assert_eq!(names, expected, "{help}");
        assert!(rows(&help).all(|(_, line)| line.len() <= 80), "{help}");
    }
}

#[test]
fn every_way_to_ask_for_help_gives_the_groups() {
    for typed in ["pullprobe", "pullprobe -h", "pullprobe --help", "pullprobe help"] {
        for parse in [as_program, as_plugin] {
            let help = parse(words(typed)).unwrap_err().to_string();
            assert!(help.contains("with a kubeconfig:\n  why "), "{help}");
            assert!(!help.contains("Commands:"), "{help}");
        }
    }
}

#[test]
fn a_laptop_is_shown_only_what_works_there() {
    let plugin = as_plugin(words("kubectl-pullprobe --help")).unwrap_err().to_string();
    assert_eq!(listed(&plugin), "why audit compare cluster explain show version");
    let explain = as_plugin(words("kubectl-pullprobe explain --help")).unwrap_err().to_string();
    assert!(explain.contains("kubectl pullprobe explain"), "{explain}");
    assert!(!explain.contains("--probe") && !explain.contains("--socket"), "{explain}");

    let client = help::grouped(definition_of(true), help::LAPTOP).render_long_help().to_string();
    let expected = "why audit compare cluster check explain show completions manual version";
    assert_eq!(listed(&client), expected);
    assert!(!client.contains("as root") && !client.contains("--socket"), "{client}");
}

#[test]
fn what_the_plugin_hides_still_works() {
    let parse = |typed| as_plugin(words(typed));
    assert!(matches!(parse("kubectl-pullprobe settings"), Ok(Command::Settings { .. })));
    assert!(matches!(parse("kubectl-pullprobe check a --socket b"), Ok(Command::Check(_))));
    assert!(matches!(parse("kubectl-pullprobe explain --probe"), Ok(Command::Explain(_))));
    let help = parse("kubectl-pullprobe help pulls").unwrap_err().to_string();
    assert!(help.contains("kubectl pullprobe pulls"), "{help}");
}

#[test]
fn the_manual_page_and_the_completions_have_every_command() {
    let mut manual = Vec::new();
    documents::manual(&mut manual).unwrap();
    let manual = String::from_utf8(manual).unwrap();
    let mut completions = Vec::new();
    documents::completions(clap_complete::Shell::Fish, &mut completions).unwrap();
    let completions = String::from_utf8(completions).unwrap();
    for name in shown(&definition()) {
        assert!(manual.contains(&format!(".SS \"pullprobe {name}\"")), "{name}");
        assert!(completions.contains(&format!("-a \"{name}\"")), "{name}");
    }
}
