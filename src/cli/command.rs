//! The commands, and choosing one from the process's arguments.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use super::{
    args::{
        AgentArgs, AnswerArgs, AskArgs, CheckArgs, ExplainArgs, NodeArgs, OutputArgs, ShowArgs,
        StatusArgs, UrlArgs, WHAT_IF_HEADING,
    },
    cluster_args::{AuditArgs, ClusterArgs, CompareArgs, WhyArgs},
    help,
};

/// The commands that look at the machine on which they run.
const NODE_COMMANDS: [&str; 7] = ["check", "url", "settings", "pulls", "agent", "status", "ask"];

/// The arguments of `check` that mean nothing in a client build.
const NODE_FLAGS: [&str; 8] = [
    "pod",
    "kubeconfig",
    "context",
    "pull_policy",
    "runtime_pull",
    "socket",
    "host_root",
    "runtime_config",
];

const PLUGIN_AFTER_HELP: &str = "\
Examples:
  kubectl pullprobe why -n shop
  kubectl pullprobe why deploy/web -o script > fix.sh
  kubectl pullprobe audit -A
  helm template shop ./chart | kubectl pullprobe audit -n shop -f -
  kubectl describe pod web-0 | kubectl pullprobe explain";

const AFTER_HELP: &str = "\
Examples:
  pullprobe why deploy/web
  pullprobe registry.k8s.io/pause:3.10
  helm template ./chart | pullprobe -f -
  helm template shop ./chart | pullprobe audit -n shop -f -
  pullprobe --pod shop/web-0
  kubectl describe pod web-0 | pullprobe explain

Exit codes:
  0  every image passes to the depth asked for
  1  one fails
  2  bad usage, or an input that cannot be read
  3  none fails, but a stage could not be checked";

/// Finds why a Kubernetes node cannot pull an image, with evidence and a fix.
///
/// It repeats the pull with the settings of the node's container runtime (DNS, connection, TLS,
/// token, manifest, layers, unpack, unmount), and leaves the node as it found it. With images and
/// no command, it does what the command check does.
#[derive(Debug, Parser)]
#[command(name = "pullprobe", version, after_help = AFTER_HELP, max_term_width = 100)]
#[command(override_usage = "pullprobe <COMMAND>\n       pullprobe [OPTIONS] [IMAGE]...")]
#[command(
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: CheckArgs,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Find the pods that cannot pull, and say why and how to fix them
    Why(WhyArgs),
    /// Check that a new node could pull what runs, or what a file names
    Audit(AuditArgs),
    /// Show what differs between two nodes, or two saved reports
    Compare(CompareArgs),
    /// Probe images from this machine; the same as giving no command
    Check(CheckArgs),
    /// Probe the URLs of files, as Ansible's get_url would fetch them
    #[expect(clippy::doc_markdown, reason = "it is shown as help")]
    Url(UrlArgs),
    /// Name the likely cause of each pull error in pasted text
    Explain(ExplainArgs),
    /// Print a saved JSON answer of any command as text or Markdown
    Show(ShowArgs),
    /// Show this node's settings for pulls, and where each came from
    Settings {
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        node: NodeArgs,
    },
    /// List the downloads under way on this node, and whether each moves
    Pulls {
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        node: NodeArgs,
    },
    /// Watch images and this node's pods, and serve metrics and an API
    Agent(AgentArgs),
    /// Show the local agent's last results
    Status(StatusArgs),
    /// Probe images through the local agent
    Ask(AskArgs),
    /// Probe images on every node, and group the nodes by cause
    Cluster(ClusterArgs),
    /// Answer a client's request on standard input. An agent's own flags follow ours, and win
    #[command(name = crate::model::request::COMMAND, hide = true, args_override_self = true)]
    Answer(AnswerArgs),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    Manual,
    /// Print the version
    Version,
    /// What kubectl runs as kubectl_complete-pullprobe.
    #[command(skip)]
    Complete { words: Vec<String> },
}

/// Finds why pods cannot pull their images, by probing on their own nodes.
///
/// With images and no command, it does what the command cluster does.
#[derive(Parser)]
#[command(name = "kubectl pullprobe", bin_name = "kubectl pullprobe", version)]
#[command(arg_required_else_help = true, max_term_width = 100, after_help = PLUGIN_AFTER_HELP)]
#[command(override_usage = "kubectl pullprobe <COMMAND>")]
struct Plugin {
    #[command(subcommand)]
    command: Command,
}

/// The plugin has every command, so that none is taken for an image. Its help shows those that are
/// of use away from a node.
pub fn plugin_definition() -> clap::Command {
    hide_unavailable(Plugin::command(), true).mut_subcommands(|command| {
        let name = command.get_name();
        let is_hidden = NODE_COMMANDS.contains(&name) || ["completions", "manual"].contains(&name);
        if is_hidden { command.hide(true) } else { command }
    })
}

pub fn parse() -> Command {
    let words: Vec<_> = std::env::args_os().collect();
    let program = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
    let command = match program {
        Some("kubectl-pullprobe") => as_plugin(words),
        Some("kubectl_complete-pullprobe") => {
            let typed = words[1..].iter().map(|word| word.to_string_lossy().into_owned());
            Ok(Command::Complete { words: typed.collect() })
        }
        _ => as_program(words),
    };
    command.unwrap_or_else(|error| error.exit())
}

/// The command line, whose help shows only what this build can do.
pub fn definition() -> clap::Command {
    definition_of(!cfg!(feature = "node"))
}

fn definition_of(is_client: bool) -> clap::Command {
    let cli = hide_unavailable(Cli::command(), is_client);
    if !is_client {
        return cli;
    }
    let about = "Finds why pods cannot pull their images, and probes images from this machine";
    let cli = cli.about(about).long_about(None).after_help(None).mut_args(hide_if_for_node);
    cli.override_usage("pullprobe <COMMAND>\n       pullprobe --view caller [OPTIONS] [IMAGE]...")
}

fn hide_if_for_node(arg: clap::Arg) -> clap::Arg {
    if NODE_FLAGS.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

/// A client is what runs away from a node: the plugin, or a build without the feature `node`.
fn hide_unavailable(cli: clap::Command, is_client: bool) -> clap::Command {
    let hide_what_if = |arg: clap::Arg| {
        if arg.get_help_heading() == Some(WHAT_IF_HEADING) { arg.hide(true) } else { arg }
    };
    let hide_probing = |arg: clap::Arg| {
        let is_for_probe = !["text", "format", "verbose"].contains(&arg.get_id().as_str());
        if is_for_probe { arg.hide(true) } else { arg }
    };
    cli.mut_subcommands(|command| match command.get_name() {
        "check" if is_client => command.mut_args(hide_if_for_node),
        name if is_client && NODE_COMMANDS.contains(&name) => command.hide(true),
        "explain" if is_client => command.mut_args(hide_probing),
        "agent" => command.mut_args(hide_what_if),
        _ => command,
    })
}

fn as_program(words: Vec<OsString>) -> Result<Command, clap::Error> {
    let groups = if cfg!(feature = "node") { help::NODE_BUILD } else { help::LAPTOP };
    let mut program = help::grouped(definition(), groups);
    let words = with_command_first(words, &program);
    let matches = program.try_get_matches_from_mut(&words)?;
    let cli = Cli::from_arg_matches(&matches)?;
    refuse_late_command(&cli.check.images, &words, program)?;
    Ok(cli.command.unwrap_or(Command::Check(cli.check)))
}

fn as_plugin(words: Vec<OsString>) -> Result<Command, clap::Error> {
    let plugin = plugin_definition();
    let mut words = with_command_first(words, &plugin);
    let is_own = |word: &OsString| {
        is_command(word, &plugin)
            || ["-h", "--help", "-V", "--version"].iter().any(|own| word == own)
    };
    let lacks_command = words.get(1).is_some_and(|word| !is_own(word));
    if lacks_command {
        words.insert(1, "cluster".into());
    }
    let matches = help::grouped(plugin.clone(), help::LAPTOP).try_get_matches_from(&words)?;
    let command = Plugin::from_arg_matches(&matches)?.command;
    if let (Command::Cluster(args), true) = (&command, lacks_command) {
        refuse_late_command(&args.request.images, &words, plugin)?;
    }
    Ok(command)
}

fn is_command(word: &OsStr, cli: &clap::Command) -> bool {
    word == "help" || cli.find_subcommand(word).is_some()
}

/// Where no command was given, a command's name is an image only after `--`.
fn refuse_late_command(
    images: &[String],
    words: &[OsString],
    mut cli: clap::Command,
) -> Result<(), clap::Error> {
    let escaped = words.iter().skip_while(|&word| word != "--").skip(1).count();
    let unescaped = &images[..images.len().saturating_sub(escaped)];
    let Some(name) = unescaped.iter().find(|image| is_command(image.as_ref(), &cli)) else {
        return Ok(());
    };
    let message = format!(
        "{name} is a command, and must come first. For the image, write docker.io/library/{name}"
    );
    Err(cli.error(ErrorKind::InvalidValue, message))
}

/// Moves a command to the front if only options come before it. Otherwise
/// `pullprobe -o json settings` would go and probe an image called `settings`.
fn with_command_first(mut words: Vec<OsString>, command: &clap::Command) -> Vec<OsString> {
    let all = || command.get_subcommands().chain([command]).flat_map(clap::Command::get_arguments);
    let with_value =
        || all().filter(|arg| arg.get_action().takes_values() && !arg.is_require_equals_set());
    let is_switch = |short| {
        all().any(|arg| arg.get_short() == Some(short))
            && !with_value().any(|arg| arg.get_short() == Some(short))
    };
    let takes_value = |word: &str| {
        if let Some(long) = word.strip_prefix("--") {
            return with_value().any(|arg| arg.get_long() == Some(long));
        }
        let last = word[1..].trim_start_matches(is_switch).parse::<char>().ok();
        last.is_some() && with_value().any(|arg| arg.get_short() == last)
    };
    let mut at = 1;
    while let Some(word) = words
        .get(at)
        .and_then(|word| word.to_str())
        .filter(|word| word.starts_with('-') && *word != "--")
    {
        at += if takes_value(word) { 2 } else { 1 };
    }
    if words.get(at).is_some_and(|word| is_command(word, command)) {
        words[1..=at].rotate_right(1);
    }
    words
}

#[cfg(test)]
mod help_tests;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        definition().debug_assert();
        plugin_definition().debug_assert();
    }

    #[test]
    fn a_commands_name_is_never_taken_for_an_image() {
        let cli = Cli::command();
        for name in cli.get_subcommands().map(clap::Command::get_name).chain(["help"]) {
            for parse in [as_program, as_plugin] {
                let images =
                    |typed: String| match parse(typed.split(' ').map(OsString::from).collect()) {
                        Ok(Command::Check(args)) => args.images,
                        Ok(Command::Cluster(args)) => args.request.images,
                        _ => Vec::new(),
                    };
                for before in ["", "-o json ", "-v ", "nginx "] {
                    assert_eq!(images(format!("pullprobe {before}{name}")), [""; 0], "{before}");
                }
                assert_eq!(images(format!("pullprobe -- {name}")), [name]);
            }
        }
    }

    #[test]
    fn an_image_may_be_named_like_a_command() {
        let cli = Cli::parse_from(["pullprobe", "check", "--", "settings"]);
        assert!(matches!(cli.command, Some(Command::Check(check)) if check.images == ["settings"]));
    }

    #[test]
    fn the_plugin_takes_images_with_or_without_the_commands_name() {
        for typed in ["a b -n x", "cluster -n x a b", "-n x cluster a b"] {
            let words = std::iter::once("kubectl-pullprobe").chain(typed.split(' '));
            let Command::Cluster(args) = as_plugin(words.map(OsString::from).collect()).unwrap()
            else {
                panic!("{typed}");
            };
            assert_eq!(args.request.images, ["a", "b"]);
            assert_eq!(args.agent_namespace.as_deref(), Some("x"));
        }
    }

    #[test]
    fn kubectls_flags_may_come_before_why() {
        let words = "kubectl-pullprobe --context why -n x why deploy web".split(' ');
        let Command::Why(args) = as_plugin(words.map(OsString::from).collect()).unwrap() else {
            panic!()
        };
        assert_eq!(args.workload, ["deploy", "web"]);
        assert_eq!(args.reach.connect.context.as_deref(), Some("why"));
    }
}
