//! Tells the system's code from the user's, for `--my-code`.

use super::{Function, Profile};
use crate::binary::names;

const SYSTEM_MODULES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
const SYSTEM_SOURCES: [&str; 4] = ["/usr/include/", "/usr/lib/", "/rustc/", "/rust/deps/"];
/// The source of Rust's standard library, in a toolchain that has it installed.
const RUST_SOURCES: &str = "/lib/rustlib/src/";

impl Profile {
    pub fn is_system_code(&self, function: &Function) -> bool {
        let module = &self.modules[function.module];
        let file = function.source.map_or("", |source| &self.files[source.file]);
        function.module != 0 && SYSTEM_MODULES.iter().any(|root| module.path.starts_with(root))
            || module.name.starts_with("librgmon.so")
            || SYSTEM_SOURCES.iter().any(|root| file.starts_with(root))
            || file.contains(RUST_SOURCES)
            || function.name.starts_with('[') && function.module != 0 && !module.path.has_root()
            || names::is_stub(&function.name)
            || function.name == "_start"
            || function.standard_library
    }
}
