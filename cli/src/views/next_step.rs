//! Words advice so that it works where it is read.

use std::path::Path;

use crate::input::DEFAULT_FILE;
use crate::model::{Measure, Profile};

/// How the reader gets another view of the same profile.
#[derive(Clone)]
pub enum NextStep {
    /// By adding to the `rgmon report` that is running.
    AddOptions,
    /// By a new command, which needs these arguments. Each has a space before it.
    NewCommand(String),
}

impl NextStep {
    /// For the summary of a profile that has just been written to `file`.
    pub fn after_writing(profile: &Profile, file: &Path) -> Self {
        let mut arguments = String::new();
        if profile.measure == Measure::Wall {
            arguments += " --wall";
        }
        if file != Path::new(DEFAULT_FILE) {
            arguments += &format!(" {}", for_shell(&file.to_string_lossy()));
        }
        Self::NewCommand(arguments)
    }

    /// What to type for a report with these options, in backquotes.
    pub fn report(&self, options: &str) -> String {
        match self {
            Self::AddOptions => format!("`{options}`"),
            Self::NewCommand(_) => self.command(format!("report {options}").trim_end()),
        }
    }

    pub fn command(&self, words: &str) -> String {
        match self {
            Self::AddOptions => format!("`rgmon {words}`"),
            Self::NewCommand(arguments) => format!("`rgmon {words}{arguments}`"),
        }
    }
}

fn for_shell(path: &str) -> String {
    let folder = if path.starts_with('-') { "./" } else { "" };
    shell_word(&format!("{folder}{path}"))
}

/// `text` in quotes, if a shell would need them.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|letter| letter.is_alphanumeric() || "/._-+,:@%=".contains(letter)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
