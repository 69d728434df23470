//! Assembles `asm/`, and says how cargo's own shared library is linked.

#[macro_use]
#[path = "src/arch/x86_64/layout.rs"]
mod layout;
#[path = "src/arch/x86_64/hook_layout.rs"]
mod hook_layout;

const SHARED_LIBRARY_FLAGS: [&str; 7] = [
    // The start files would call the program's `__gmon_start__`, and with it us, too early.
    "-nostartfiles",
    // The library's handlers and destructors must outlive any `dlclose`.
    "-Wl,-soname,librgmon.so.0,--build-id,-z,now,-z,nodelete",
    // The program may have replaced libc's byte functions; `asm/bytes.S` has ours.
    "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp,--wrap=bcmp,--wrap=strlen",
    "-Wl,--undefined=__wrap_memcpy",
    // Export the assembly hooks themselves, in place of the Rust functions that jump to them.
    "-Wl,--defsym=mcount=rgmon_shared_mcount,--defsym=_mcount=rgmon_shared_mcount",
    "-Wl,--defsym=__fentry__=rgmon_shared_fentry",
    // All of this library's code is the profiler's own.
    "-Wl,--defsym=rgmon_code_start=__ehdr_start,--defsym=rgmon_code_end=_etext",
];

fn main() {
    let mut build = cc::Build::new();
    for (name, value) in layout::ALL.iter().chain(hook_layout::ALL) {
        build.define(name, format!("{value:#x}").as_str());
    }
    let sources = std::fs::read_dir("asm").expect("the asm folder").flatten();
    let mut sources: Vec<_> = sources.map(|entry| entry.path()).collect();
    sources.retain(|path| path.extension().is_some_and(|ending| ending == "S" || ending == "c"));
    sources.sort();
    sources.push("src/os/libc/references.c".into());
    build
        .files(sources)
        // The user's CFLAGS may hold -pg or a sanitizer, which the runtime must never have.
        .inherit_rustflags(false)
        .flags(["-O2", "-fno-stack-protector", "-fno-sanitize=all", "-fno-lto"])
        .flag("-fcf-protection")
        .warnings_into_errors(true)
        .compile("rgmon_asm");
    println!("cargo::rerun-if-changed=asm");
    println!("cargo::rerun-if-changed=src/os/libc/references.c");
    for flag in SHARED_LIBRARY_FLAGS {
        println!("cargo::rustc-cdylib-link-arg={flag}");
    }
    for row in include_str!("asm/exports.txt").lines() {
        if let [name, "absent", definition] = row.split_whitespace().collect::<Vec<_>>()[..] {
            println!("cargo::rustc-cdylib-link-arg=-Wl,--defsym={name}=\"{definition}\"");
        }
    }
}
