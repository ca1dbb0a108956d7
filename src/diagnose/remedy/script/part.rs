//! What one step adds to each part of a script.

use crate::diagnose::remedy::quote::word;

/// Those that end a shell, and that a terminal, a supervisor or a limit sends.
pub const SIGNALS: &str = "HUP INT QUIT PIPE ALRM TERM USR1 USR2 XCPU XFSZ";

#[derive(Default)]
pub struct Part {
    /// For the comment: a variable that the user must set.
    pub needs: Option<String>,
    /// For the comment: what it changes.
    pub effect: String,
    /// Shell functions that its checks call.
    pub helpers: Vec<&'static str>,
    /// Checks that the user's variables are set. They come before all others.
    pub inputs: Vec<String>,
    pub checks: Vec<String>,
    /// For a step that writes a file, they write it to `$new`.
    pub commands: Vec<String>,
    /// None for a step that runs every time.
    pub writes: Option<Written>,
    /// Its commands load what other steps wrote, so they must run again after an undo.
    pub loads_files: bool,
    /// Lines that keep the undo from breaking something that was added later.
    pub undo_checks: Vec<String>,
}

pub struct Written {
    /// As a word for the shell.
    pub file: String,
    /// A test of whether the change is there already.
    pub is_made: String,
}

/// The lines that stop the script with `message`, unless `test` holds.
pub fn require(test: &str, message: &str) -> [String; 2] {
    [format!("{test} ||"), format!("  stop {}", word(message))]
}

pub fn require_program(name: &str) -> [String; 2] {
    require(&format!("command -v {name} >/dev/null"), &format!("{name} is not on PATH."))
}
