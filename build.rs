#[path = "src/arch/layout.rs"]
mod layout;

fn main() {
    let mut build = cc::Build::new();
    for (name, value) in layout::ALL {
        build.define(name, format!("{value:#x}").as_str());
    }
    build
        .files(["asm/hook.S", "asm/guard.S", "asm/bytes.S", "asm/glue.c"])
        // The user's CFLAGS may hold -pg or a sanitizer, which the runtime must never have.
        .inherit_rustflags(false)
        .flags(["-O2", "-fno-stack-protector", "-fno-sanitize=all", "-fno-lto"])
        .warnings_into_errors(true)
        .compile("rgmon_asm");
    println!("cargo::rerun-if-changed=asm");
}
