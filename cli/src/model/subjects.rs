//! Finds the functions that a view is about, as in `--callers malloc`.
//!
//! A filter must not change which function a name means. Otherwise `--my-code` would hide `malloc`,
//! and the name, now taken for a regular expression, would find `xmalloc`.

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{FunctionId, Profile};

impl Profile {
    /// The functions with exactly this name, or else those that match it as a regular expression.
    pub fn find_subject(&self, pattern: &str) -> Result<Vec<FunctionId>> {
        let named = self.functions_named(pattern);
        if !named.is_empty() {
            return Ok(named.into_iter().map(|id| self.users_main(id)).collect());
        }
        ensure!(
            !self.named_subjects.iter().any(|name| name == pattern),
            "`{pattern}` has no time or calls here: a filter leaves it out, or it only waited"
        );
        let expression = Regex::new(pattern).ok().with_context(|| {
            format!("`{pattern}` is neither a function's name nor a regular expression")
        })?;
        let found = self.functions_matching(&expression);
        ensure!(!found.is_empty(), "no function matches `{pattern}`");
        Ok(found)
    }

    /// Must run before any filter.
    pub(super) fn note_named_subjects(&mut self, patterns: &[String]) {
        let named = patterns.iter().filter(|pattern| !self.functions_named(pattern).is_empty());
        self.named_subjects = named.cloned().collect();
    }

    /// The functions that must be shown for the sake of `pattern`, whether or not they are `hidden`.
    ///
    /// A loose expression such as `parse` should not bring libc's parsers into `--my-code`. So it
    /// spares a hidden function only if it matches the whole name, or matches nothing else.
    pub(super) fn spared_by(&self, pattern: &str, hidden: &[bool]) -> Vec<FunctionId> {
        let matching = |expression: &str| match Regex::new(expression) {
            Ok(expression) => self.functions_matching(&expression),
            Err(_) => Vec::new(),
        };
        let named = self.functions_named(pattern);
        if !named.is_empty() {
            return named;
        }
        match matching(pattern) {
            all if all.iter().all(|&id| hidden[id]) => all,
            _ => matching(&format!("^(?:{pattern})$")),
        }
    }

    fn functions_named(&self, wanted: &str) -> Vec<FunctionId> {
        let is_named = |&id: &FunctionId| self.functions[id].names().any(|name| name == wanted);
        (0..self.functions.len()).filter(is_named).collect()
    }

    fn functions_matching(&self, expression: &Regex) -> Vec<FunctionId> {
        (0..self.functions.len()).filter(|&id| self.functions[id].matches(expression)).collect()
    }
}
