//! The manual page: every command and option on one page, made from the command line's definition.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

const ENVIRONMENT: [(&str, &str); 15] = [
    ("GMON_OUT_PREFIX", "With the value P, write P.PID and rgmon.PID.pb beside it."),
    ("RGMON_DIR", "The folder to write to, instead of the current one."),
    ("RGMON_FORMATS", "Which files to write: gmon, pprof, or both (the default)."),
    (
        "RGMON_MERGE",
        "1 adds each process's profile to one gmon.out and one rgmon.pb; 0 gives each its own files.",
    ),
    ("RGMON_SIGNAL", "The signal that writes the profile: USR1 (the default), another, or none."),
    ("RGMON_INTERVAL", "Also write the profile every so many seconds."),
    ("RGMON_HZ", "Samples per CPU second and thread, 1 to 10000. The default is 100."),
    ("RGMON_START_HZ", "The same for the first 64 ms of CPU time, with the fine clock."),
    (
        "RGMON_CLOCK",
        "auto (the default) adds the fine clock; itimer and thread use the tick alone.",
    ),
    ("RGMON_PAUSED", "1 starts with profiling paused."),
    ("RGMON_PATCH", "1 rewrites the hook's call sites in memory, for speed."),
    ("RGMON_COUNT", "What to count: callers (the default), functions or none."),
    ("RGMON_LIB_CALLS", "1 counts calls into libraries; a list such as malloc,str* counts those."),
    ("RGMON_ALWAYS", "1 samples even a program with no -pg code."),
    ("NO_COLOR", "Any value switches the command's colour off."),
];

const FILES: [(&str, &str); 7] = [
    ("rgmon.pb", "The whole process's calls and stacks, in pprof's format."),
    ("gmon.out", "The executable's calls and time, for gprof."),
    ("rgmon.PID.pb, gmon.out.PID", "The same for each process of a family."),
    ("rgmon.rest.pb, gmon.out.rest", "The sum of a large family's short-lived children."),
    ("rgmon.pb.old", "The profile that rgmon run last replaced."),
    ("/tmp/perf-PID.map", "Names of generated code, if the program writes it."),
    ("~/.cache/rgmon", "The runtime, where none is installed beside the command."),
];

pub fn write(mut command: Command, out: &mut dyn Write) -> io::Result<()> {
    command = command.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    examples(&command).to_writer(out)?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        write_subcommand(subcommand, out)?;
    }
    definitions("ENVIRONMENT", &ENVIRONMENT).to_writer(out)?;
    definitions("FILES", &FILES).to_writer(out)
}

fn write_subcommand(command: &Command, out: &mut dyn Write) -> io::Result<()> {
    let title = format!("RGMON {}", command.get_name().to_uppercase());
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("SH", [&*title]).text([roman(about)]).to_writer(out)?;
    let page = Man::new(command.clone());
    let mut sections = Vec::new();
    page.render_synopsis_section(&mut sections)?;
    page.render_options_section(&mut sections)?;
    // What would be sections of its own page are subsections here.
    out.write_all(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").as_bytes())?;
    examples(command).to_writer(out)
}

fn examples(command: &Command) -> Roff {
    let mut roff = Roff::new();
    if let Some(text) = command.get_after_help() {
        roff.control("PP", []).control("nf", []);
        for line in text.to_string().lines() {
            roff.text([roman(line)]);
        }
        roff.control("fi", []);
    }
    roff
}

fn definitions(title: &str, entries: &[(&str, &str)]) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", [title]);
    for &(name, meaning) in entries {
        roff.control("TP", []).text([bold(name)]).text([roman(meaning)]);
    }
    roff
}
