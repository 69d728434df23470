//! `rgmon pause`, `resume` and `reset`.

use std::process::ExitCode;

use anyhow::Result;
use rgmon_common::request::Action;

use crate::live::client;
use crate::live::family::{Family, Target};
use crate::text::tell;

pub const EXAMPLES: &str = "\
Examples:
  RGMON_PAUSED=1 LD_PRELOAD=librgmon.so ./server &
  rgmon resume 1234 --children        the trouble starts
  rgmon pause 1234 --children         it is over
  rgmon dump 1234 --children          fetch the time in between
  rgmon reset 1234 --children         forget it";

pub fn run(target: Target, action: Action, done: &str) -> Result<ExitCode> {
    let mut family = Family::open(target)?;
    let answers = family.ask(|process, timeout| client::ask(process, action, timeout))?;
    let hint = family.left_out().map(|hint| format!("; {hint}")).unwrap_or_default();
    match &answers.given[..] {
        [(process, _)] => tell(format_args!("{done} {process}{hint}")),
        several => tell(format_args!("{done} {} processes", several.len())),
    }
    for (process, refusal) in &answers.refused {
        tell(format_args!("{process} {refusal}"));
    }
    Ok(super::exit_code(answers.refused.is_empty()))
}
