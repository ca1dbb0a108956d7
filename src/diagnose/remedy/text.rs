//! A plan's steps, for a person to follow.

use super::{
    caution::cautions,
    place,
    plan::{Edit, Input, Line, Place, Plan, Step},
    quote::path_word,
    script, talos,
};
use crate::model::{Finding, profile::NodeProfile};

/// Below the length at which a paragraph is cut. Half of a list of hosts would do harm.
const MAX_LINE: usize = 1900;
const IS_PAIR: &str = "key=$(openssl pkey -pubout -in client.key) && \
                       [ \"$key\" = \"$(openssl x509 -noout -pubkey -in client.crt)\" ]";

impl Finding {
    /// Words `plan` as the fix, and makes it the script if a machine can follow it.
    pub(in crate::diagnose) fn follow(self, lead: &str, plan: &Plan, node: &NodeProfile) -> Self {
        let cautions = cautions(plan, self.cause, node);
        let script = script::write(plan, node).filter(|_| cautions.is_empty());
        let drain = place::drain_first(node).filter(|_| plan.restarts()).map(String::from);
        let mut finding =
            cautions.into_iter().chain(drain).fold(Self { script, ..self }, Self::fix).fix(lead);
        let (mut is_in_file, mut has_copied) = (false, false);
        for step in &plan.steps {
            let (mut paragraph, lines) = words(step, node);
            if has_copied && matches!(step, Step::Edit(_)) {
                paragraph = paragraph.map(|it| format!("Go on only if that worked. {it}"));
            }
            has_copied = matches!(step, Step::Copy { .. });
            let back_to_shell = (is_in_file && !lines.is_empty()).then(|| "Then run:".to_owned());
            is_in_file = paragraph.is_some();
            finding = paragraph.or(back_to_shell).into_iter().fold(finding, Self::fix).lines(lines);
        }
        plan.notes.iter().fold(finding, Self::fix)
    }

    /// Adds a line to type. In a command, its outside parts must have been quoted.
    pub(in crate::diagnose) fn line(self, line: impl AsRef<str>) -> Self {
        match line.as_ref() {
            long if long.len() > MAX_LINE => self.fix("(Here is a line too long to show.)"),
            line => Self { has_steps: true, ..self.fix(format!("  {line}")) },
        }
    }

    pub(in crate::diagnose) fn lines(
        self,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        lines.into_iter().fold(self, Self::line)
    }

    /// A change to Talos's machine config.
    pub(in crate::diagnose) fn patch(self, lead: &str, patch: Vec<String>) -> Self {
        let lead = lead.trim_end_matches(':');
        self.fix(format!("{lead} (in the machine config, with this as patch.yaml):"))
            .lines(patch)
            .fix("Apply it, and reboot if the pull still fails:")
            .lines([talos::APPLY, talos::REBOOT])
    }
}

/// Lines that follow a paragraph go into a file, and others into a shell.
fn words(step: &Step, node: &NodeProfile) -> (Option<String>, Vec<String>) {
    let shown = |lines: &[Line]| lines.iter().map(Line::shown).collect();
    let commands = match step {
        Step::Create { file, lines } => {
            return (Some(format!("Create {} with:", file.display())), shown(lines));
        }
        Step::AddToJson(addition) => {
            return (Some(addition.advice.clone()), vec![addition.text.clone()]);
        }
        Step::Reload => vec![place::reload(node)],
        Step::Edit(edit) => return (Some(edit_advice(edit)), shown(&edit.lines)),
        Step::ByHand { advice, lines } => return (Some(advice.clone()), lines.clone()),
        Step::MakeHostsDir(directory) => vec![format!("mkdir -p {}", path_word(directory))],
        Step::Copy { from, to } => {
            // containerd fails every pull from a registry for one of its files that does not load.
            let is_pem = |file: &str| format!("openssl x509 -noout -inform PEM -in {file}");
            let (source, check) = match from {
                Input::Ca => ("ca.crt".into(), is_pem("ca.crt")),
                Input::CaAt(file) => (path_word(file), is_pem(&path_word(file))),
                Input::ClientKey => ("client.key".into(), IS_PAIR.into()),
                Input::ClientCertificate => (
                    "client.crt".into(),
                    format!("[ -e {} ]", path_word(&to.with_extension("key"))),
                ),
            };
            vec![format!("{check} && \\"), format!("  cp -n {source} {}", path_word(to))]
        }
        Step::Link { target, link } => {
            vec![format!("ln -sT {} {}", path_word(target), path_word(link))]
        }
        Step::RebuildBundle(tool) => vec![tool.command().into()],
        Step::Restart => place::restart(node).into_iter().collect(),
        Step::RestartWithNewUnit => {
            ["systemctl daemon-reload".into()].into_iter().chain(place::restart(node)).collect()
        }
        Step::Run(task) => task.lines.clone(),
    };
    (None, commands)
}

fn edit_advice(Edit { file, save_as, place, .. }: &Edit) -> String {
    let file = file.path.display();
    let start = match save_as {
        Some(copy) => format!("Copy {file} to {}. In the copy,", copy.display()),
        None => format!("In {file},"),
    };
    match place {
        Place::Top => format!("{start} add at the very top:"),
        Place::Under { line, header } => format!("{start} add below {header} (line {line}):"),
        Place::InsteadOf { first, what, .. } => {
            format!("{start} replace {what} (line {first}) with:")
        }
        Place::End => format!("{start} add at the end:"),
    }
}
