//! A library whose file is gone keeps the names that it exports.

use rgmon_tests::Scratch;

#[test]
fn exported_names_outlive_the_file() {
    let scratch = Scratch::new();
    let program = scratch.build("vanishing.c").compile();
    for style in ["gnu", "sysv"] {
        let flags = ["-DLIBRARY".into(), format!("-Wl,--hash-style={style}")];
        let library = scratch.build("vanishing.c").flags(flags).shared_library("libsource.so");
        for mode in ["memfd", "deleted", "unloaded", "replaced", "kept"] {
            scratch.clear();
            program.command().arg(mode).arg(&library).run().assert_clean();
            let profile = scratch.profile("rgmon.pb");
            assert_eq!(profile.calls_from("exported_entry", "exported_leaf"), 20, "{mode} {style}");
            let stores_names =
                profile.raw.location.iter().any(|it| it.mapping_id != 0 && !it.line.is_empty());
            assert_eq!(stores_names, mode != "kept", "{mode} {style}");
        }
    }
}
