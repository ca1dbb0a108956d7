//! The list of commands in `--help`, grouped by where they run. clap has only one heading for them.

use std::fmt::Write as _;

/// Each heading, with its commands in the order in which they are shown.
pub type Groups = [(&'static str, &'static [&'static str])];

const WITH_A_KUBECONFIG: (&str, &[&str]) =
    ("From anywhere, with a kubeconfig", &["why", "audit", "compare", "cluster"]);

pub const NODE_BUILD: &Groups = &[
    WITH_A_KUBECONFIG,
    ("On a node, as root", &["check", "settings", "pulls", "url"]),
    ("The agent, on a node", &["agent", "status", "ask"]),
    ("With no cluster", &["explain", "show", "completions", "manual", "version"]),
];

/// For the plugin and the client build.
pub const LAPTOP: &Groups = &[
    WITH_A_KUBECONFIG,
    ("With no cluster", &["check", "explain", "show", "completions", "manual", "version"]),
];

/// Lists the commands that are not hidden under the headings of `groups`.
///
/// This hides them from clap's own list, so the result is only for parsing: completions and the
/// manual page need `cli` as it was.
pub fn grouped(cli: clap::Command, groups: &Groups) -> clap::Command {
    let styles = cli.get_styles();
    let header = styles.get_header();
    let literal = styles.get_literal();
    let mut list = String::new();
    for (heading, names) in groups {
        let _ = writeln!(list, "{header}{heading}:{header:#}");
        let commands = names.iter().filter_map(|name| cli.find_subcommand(name));
        for command in commands.filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            let about = command.get_about().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:11}{literal:#}  {about}");
        }
        list.push('\n');
    }
    let top = "{about-with-newline}\n{usage-heading} {usage}";
    cli.help_template(format!("{top}\n\n{list}{{all-args}}{{after-help}}"))
        .mut_subcommands(|command| command.hide(true))
}
