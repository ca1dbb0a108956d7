//! Reads a guide's commands and their output.
//!
//! An `sh` block holds commands, and a `text` block after it shows what they print. In a `yaml`
//! block, the lines that start with `helm` or `pullprobe` are commands. A comment before a block
//! can change how it is run:
//!
//! - `<!-- test: exit 1 -->` gives the exit code of its last command. All others must be 0.
//! - `<!-- test: wait -->` repeats the block until it prints what is shown.
//! - `<!-- test: skip, REASON -->` leaves it out.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub commands: Vec<String>,
    pub shown: String,
    pub exit_code: i32,
    pub waits: bool,
    pub is_skipped: bool,
}

pub fn steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut next = Step::default();
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        if let Some(note) = line.strip_prefix("<!-- test: ") {
            next.follow(note.trim_end_matches(" -->"));
        }
        let Some(language) = line.trim_start().strip_prefix("```") else { continue };
        let block: Vec<_> = lines.by_ref().take_while(|line| line.trim() != "```").collect();
        next.commands = match language {
            "sh" => shell_commands(&block),
            "yaml" => recipe_commands(&block),
            "text" => {
                let step = steps.last_mut().filter(|step| step.shown.is_empty());
                step.expect("output follows its commands").shown = block.join("\n");
                continue;
            }
            other => panic!("a block of {other:?} would not be checked"),
        };
        assert!(!next.commands.is_empty(), "no command is in {block:?}");
        steps.push(std::mem::take(&mut next));
    }
    steps
}

impl Step {
    fn follow(&mut self, note: &str) {
        match note.split_once(' ') {
            Some(("exit", code)) => self.exit_code = code.parse().unwrap(),
            Some(("skip,", _)) => self.is_skipped = true,
            None if note == "wait" => self.waits = true,
            _ => panic!("the test does not know {note:?}"),
        }
    }
}

fn shell_commands(block: &[&str]) -> Vec<String> {
    let commands = block.split_inclusive(|line| !line.ends_with(['\\', '|']));
    commands.map(|lines| lines.join("\n")).filter(|command| !command.is_empty()).collect()
}

fn recipe_commands(block: &[&str]) -> Vec<String> {
    let lines = block.iter().map(|line| line.trim_start_matches([' ', '-']));
    let commands = lines.filter(|line| line.starts_with("helm ") || line.starts_with("pullprobe "));
    commands.map(String::from).collect()
}

#[test]
fn a_note_and_an_output_belong_to_one_block() {
    let page = "<!-- test: exit 1 -->\n```sh\na |\n  b\nc\n```\nIt says:\n```text\nno\n```\n\
                ```yaml\nscript:\n  - helm x\n```\n";
    let commands = vec!["a |\n  b".into(), "c".into()];
    let first = Step { commands, shown: "no".into(), exit_code: 1, ..Step::default() };
    let second = Step { commands: vec!["helm x".into()], ..Step::default() };
    assert_eq!(steps(page), [first, second]);
}
