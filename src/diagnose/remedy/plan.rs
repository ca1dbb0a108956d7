//! A remedy for one node: the steps that make it there.

use std::path::{Path, PathBuf};

use crate::model::profile::{FileState, Proxy, Snapshot, TrustTool};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Sentences that follow the steps, in the text and in the script's comment.
    pub notes: Vec<String>,
    pub conditions: Vec<Condition>,
    /// The edit that waits for a restart is this very fix.
    pub is_pending_edit: bool,
}

/// What the probe saw, and the script checks again, because the steps do harm without it.
pub enum Condition {
    Unchanged(Snapshot),
    Absent(PathBuf),
    /// No link gives one of the `neighbours`, which are patterns, this directory or its
    /// `file`, if that is not empty. One that is called `other_name` is for the same thing.
    NotShared {
        directory: PathBuf,
        file: &'static str,
        other_name: String,
        neighbours: Vec<PathBuf>,
    },
}

impl Plan {
    pub fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    pub fn then(mut self, next: Self) -> Self {
        self.steps.extend(next.steps);
        self.notes.extend(next.notes);
        self.conditions.extend(next.conditions);
        self.is_pending_edit |= next.is_pending_edit;
        self
    }

    pub fn note(mut self, note: impl Into<Option<String>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    pub fn provided(mut self, condition: impl Into<Option<Condition>>) -> Self {
        self.conditions.extend(condition.into());
        self
    }

    /// The files and links that the steps write.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().filter_map(|step| match step {
            Step::Copy { to: file, .. }
            | Step::Create { file, .. }
            | Step::AddToJson(JsonAddition { file, .. })
            | Step::Link { link: file, .. } => Some(&**file),
            Step::Edit(edit) => Some(edit.save_as.as_deref().unwrap_or(&edit.file.path)),
            _ => None,
        })
    }

    pub fn only_restarts(&self) -> bool {
        matches!(self.steps[..], [Step::Restart])
    }

    /// Whether the daemon reads files that the plan has not written.
    pub fn loads_config(&self) -> bool {
        self.restarts() || self.steps.iter().any(|step| matches!(step, Step::Reload))
    }

    pub fn restarts(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Restart | Step::RestartWithNewUnit))
    }
}

pub enum Step {
    /// A registry's directory. Even an empty one takes the place of `_default`.
    MakeHostsDir(PathBuf),
    Copy {
        from: Input,
        to: PathBuf,
    },
    Create {
        file: PathBuf,
        lines: Vec<Line>,
    },
    Edit(Edit),
    Link {
        target: PathBuf,
        link: PathBuf,
    },
    RebuildBundle(TrustTool),
    Restart,
    RestartWithNewUnit,
    /// The daemon reads its registry settings again, and goes on running.
    Reload,
    AddToJson(JsonAddition),
    Run(Task),
    /// A person must do this, so the plan has no script.
    ByHand {
        advice: String,
        lines: Vec<String>,
    },
}

impl Step {
    pub fn by_hand(advice: impl Into<String>, lines: impl IntoIterator<Item = String>) -> Self {
        Self::ByHand { advice: advice.into(), lines: lines.into_iter().collect() }
    }

    pub fn create(file: PathBuf, lines: impl IntoIterator<Item = String>) -> Self {
        Self::Create { file, lines: lines.into_iter().map(Line::Text).collect() }
    }
}

/// Commands of the runtime's own. They have no undo, so no signal may cut them short.
pub struct Task {
    /// What it changes, for the script's comment.
    pub effect: String,
    /// The lines for a person to type.
    pub lines: Vec<String>,
    /// A test that the script makes first, and what it says if that fails.
    pub check: (String, &'static str),
    pub commands: Vec<String>,
}

/// A file to copy. All but `CaAt` are the user's to supply.
pub enum Input {
    Ca,
    CaAt(PathBuf),
    ClientCertificate,
    ClientKey,
}

/// JSON has no comments and need have no line breaks, so it is edited by offset.
pub struct JsonAddition {
    pub file: PathBuf,
    /// The file as the probe found it, and where `text` goes. None if `text` is the whole new file.
    pub at: Option<(FileState, usize)>,
    pub text: String,
    /// The same for a person, as a sentence that leads to `text`.
    pub advice: String,
}

pub struct Edit {
    pub file: FileState,
    /// Leaves `file` alone, and writes the result here.
    pub save_as: Option<PathBuf>,
    pub place: Place,
    pub lines: Vec<Line>,
}

pub enum Place {
    Top,
    Under {
        line: usize,
        header: String,
    },
    /// The old lines stay, as comments.
    InsteadOf {
        first: usize,
        last: usize,
        what: String,
    },
    End,
}

#[derive(Clone)]
pub enum Line {
    Text(String),
    /// A proxy's URL between two texts. It has a login, which only the user may supply.
    ProxyUrl {
        before: String,
        proxy: Proxy,
        after: &'static str,
        is_in_unit: bool,
    },
}

impl Line {
    pub fn shown(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::ProxyUrl { before, proxy, after, .. } => {
                format!("{before}{}{after}", with_login(proxy))
            }
        }
    }
}

/// With words in place of the login.
pub fn with_login(proxy: &Proxy) -> String {
    format!("{}://USER:PASSWORD@{}", proxy.kind, proxy.host)
}

/// The step before a change to `directory`, which a link makes one with `other`.
pub fn separate(directory: &Path, other: &Path) -> Step {
    let advice = format!(
        "First replace the link with a copy: {} and {} share their settings, so this change would \
         apply to both.",
        directory.display(),
        other.display()
    );
    Step::by_hand(advice, [])
}
