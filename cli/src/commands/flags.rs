//! `rgmon flags`: how to build against this installation.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;

use crate::runtime::{self, Count, ROOM_FLAGS};

const EXAMPLES: &str = "\
Examples:
  cc -O2 -g prog.c $(rgmon flags)                       link the shared library
  cc -O2 -g prog.c $(rgmon flags --static)              link the archive; -static may be added
  musl-gcc -O2 -g prog.c $(rgmon flags --musl)          link the library for musl
  cc -O2 -g prog.c $(rgmon flags --count functions)     for counts in place on any thread
  make CFLAGS=\"-O2 $(rgmon flags --cflags)\" LDFLAGS=\"$(rgmon flags --libs)\"";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Link the archive, so that the program needs no library at run time
    #[arg(long = "static")]
    archive: bool,
    /// Build against musl, not glibc
    #[arg(long)]
    musl: bool,
    /// How it will count; `functions` adds the flags that leave room for a count in each function
    #[arg(long, value_name = "WHAT")]
    count: Option<Count>,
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
        let folder = if self.musl { runtime::MUSL_FOLDER } else { runtime::GLIBC_FOLDER };
        let [include, lib] = ["include", folder].map(|it| prefix.join(it).display().to_string());
        let mut flags = vec!["-pg".into()];
        // With link-time optimisation, the code is made while linking.
        if self.count == Some(Count::Functions) {
            flags.extend(ROOM_FLAGS.map(String::from));
        }
        if self.cflags || !self.libs {
            flags.push(format!("-I{include}"));
            flags.extend(self.musl.then(|| format!("-I{lib}/include")));
        }
        if self.libs || !self.cflags {
            flags.extend(self.linker_flags(&lib));
        }
        let flags: Vec<_> = flags.iter().map(|flag| quoted(flag)).collect();
        Ok(writeln!(io::stdout(), "{}", flags.join(" "))?)
    }

    fn linker_flags(&self, lib: &str) -> Vec<String> {
        let mut flags = match self.archive {
            true => vec![format!("{lib}/librgmon.a")],
            false => vec![format!("-L{lib}"), format!("-Wl,-rpath,{lib}"), "-lrgmon".into()],
        };
        if self.archive || self.musl {
            // These links leave the index out, and the runtime would have to make one at each start.
            flags.push("-Wl,--eh-frame-hdr".into());
        }
        if self.musl {
            // For gcrt1.o, which a compiler that is native to musl looks for.
            flags.push(format!("-B{lib}"));
        }
        if self.musl && self.archive {
            // For plug-ins. With glibc the linker exports the hooks unasked, as libc has them too.
            flags.push(
                "-Wl,--export-dynamic-symbol=mcount,--export-dynamic-symbol=__fentry__".into(),
            );
        }
        flags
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
