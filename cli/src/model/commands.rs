//! Short names for processes, from the words of their commands that tell them apart.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::Profile;
use crate::raw::program_of;
use crate::text::units::shortened;

/// A longer command is cut down to a few words, and a longer word to its end.
const LONGEST: usize = 40;
const MOST_WORDS: usize = 3;
const SOURCE_ENDINGS: [&str; 16] = [
    "c", "cc", "cpp", "cxx", "C", "m", "cu", "f", "f90", "F90", "adb", "rs", "go", "ml", "py", "sh",
];

impl Profile {
    /// A name for each of `processes`, such as `cc1 … lapi.c`.
    pub fn short_commands(&self) -> Vec<String> {
        let mut by_program = HashMap::<&str, HashSet<&str>>::default();
        for process in &self.processes {
            by_program.entry(process.program()).or_default().insert(&process.command);
        }
        let names: HashMap<&str, String> = by_program.values().flat_map(name_each).collect();
        self.processes.iter().map(|process| names[&*process.command].clone()).collect()
    }
}

/// Whether two commands differ in nothing but numbers, as those of `worker --id=3` do.
pub(super) fn are_alike(first: &str, second: &str) -> bool {
    fn without_number(word: &str) -> &str {
        let rest = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if rest.is_empty() || rest.ends_with(['=', ':']) { rest } else { word }
    }
    arguments(first).map(without_number).eq(arguments(second).map(without_number))
}

fn arguments(command: &str) -> impl Iterator<Item = &str> {
    command.split_ascii_whitespace().skip(1)
}

fn is_source(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&ending))
}

/// Such as `/tmp/ccB4xq7Z.s`, which differs in every command and says nothing.
fn is_temporary(word: &str) -> bool {
    let name = word.rsplit_once('/').map_or("", |(_, name)| name);
    let stem = name.split('.').next().unwrap_or_default();
    stem.starts_with("cc") && stem.len() == 8 || stem.starts_with("tmp")
}

/// Names the different commands of one program.
fn name_each<'a>(commands: &HashSet<&'a str>) -> Vec<(&'a str, String)> {
    let mut holders = HashMap::<&str, usize>::default();
    for word in commands.iter().flat_map(|command| arguments(command).collect::<HashSet<_>>()) {
        *holders.entry(word).or_default() += 1;
    }
    // Each command's words, the most telling first.
    let telling = |command: &'a str| {
        let is_telling =
            |word: &&str| is_source(word) || holders[word] < commands.len() && !is_temporary(word);
        let mut seen = HashSet::default();
        let mut words: Vec<&str> =
            arguments(command).filter(is_telling).filter(|word| seen.insert(*word)).collect();
        words.sort_by_key(|&word| (Reverse(is_source(word)), holders[word], word.starts_with('-')));
        words.truncate(MOST_WORDS);
        (command, words)
    };
    let choices: Vec<(&str, Vec<&str>)> = commands.iter().copied().map(telling).collect();
    let mut sharers = HashMap::<&[&str], usize>::default();
    for (_, words) in &choices {
        (1..=words.len()).for_each(|count| *sharers.entry(&words[..count]).or_default() += 1);
    }
    let name = |(command, words): &(&'a str, Vec<&str>)| {
        let needed = (1..words.len()).find(|&count| sharers[&words[..count]] == 1);
        (*command, short_command(command, &words[..needed.unwrap_or(words.len())]))
    };
    choices.iter().map(name).collect()
}

fn short_command(command: &str, words: &[&str]) -> String {
    let program = program_of(command);
    if command.chars().count() <= LONGEST {
        return command.into();
    }
    if words.is_empty() {
        let whole: Vec<&str> = [program].into_iter().chain(arguments(command)).collect();
        return shortened(&whole.join(" "), LONGEST);
    }
    let end_of = |word: &&str| match word.char_indices().rev().nth(LONGEST) {
        Some((start, _)) => format!("…{}", &word[start..]),
        None => (*word).into(),
    };
    format!("{program} … {}", words.iter().map(end_of).collect::<Vec<_>>().join(" "))
}
