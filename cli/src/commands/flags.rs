//! `rgmon flags`: how to build against this installation.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;

use crate::runtime;

const EXAMPLES: &str = "\
Examples:
  cc -O2 -g prog.c $(rgmon flags)                       link the shared library
  cc -O2 -g prog.c $(rgmon flags --static)              link the archive; -static may be added
  make CFLAGS=\"-O2 $(rgmon flags --cflags)\" LDFLAGS=\"$(rgmon flags --libs)\"";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Link the archive, so that the program needs no library at run time
    #[arg(long = "static")]
    archive: bool,
    /// Print only the compiler's flags
    #[arg(long)]
    cflags: bool,
    /// Print only the linker's flags
    #[arg(long)]
    libs: bool,
}

impl Arguments {
    pub fn execute(&self) -> Result<()> {
        let prefix = runtime::prefix()?;
        let path = |name: &str| prefix.join(name).display().to_string();
        let mut flags = vec!["-pg".into()];
        if self.cflags || !self.libs {
            flags.push(format!("-I{}", path("include")));
        }
        if self.libs || !self.cflags {
            let lib = path("lib");
            flags.extend(match self.archive {
                // Without the table that this asks for, a static program's stacks have gaps.
                true => vec![path(runtime::ARCHIVE_PATH), "-Wl,--eh-frame-hdr".into()],
                false => vec![format!("-L{lib}"), format!("-Wl,-rpath,{lib}"), "-lrgmon".into()],
            });
        }
        let flags: Vec<_> = flags.iter().map(|flag| quoted(flag)).collect();
        Ok(writeln!(io::stdout(), "{}", flags.join(" "))?)
    }
}

/// For make's recipes and `eval`, as pkg-config does it.
fn quoted(flag: &str) -> Cow<'_, str> {
    let is_plain = |c: char| !c.is_ascii() || c.is_alphanumeric() || "/._-+,=:@%~".contains(c);
    if flag.chars().all(is_plain) {
        flag.into()
    } else {
        format!("'{}'", flag.replace('\'', r"'\''")).into()
    }
}
