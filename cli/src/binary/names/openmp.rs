//! The names of OpenMP's runtime, and of the functions that compilers make of its regions.
//!
//! A compiler moves the code of a parallel region or task into a function of its own, the *body*,
//! and hands that to the runtime. The function whose source has the region is its *holder*.

/// What follows the holder's name in a body's: from gcc, from clang, and from LLVM's IR builder.
const BODY_MARKS: [&str; 4] = ["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par"];
const RUNTIME_LIBRARIES: [&str; 4] = ["libgomp", "libomp", "libiomp5", "libnvomp"];
const RUNTIME_ENTRIES: [&str; 2] = ["GOMP_", "__kmpc_"];
const RUNTIME_INTERNALS: [&str; 3] = ["gomp_", "__kmp_", "kmp_flag"];

/// For a body's symbol or name, the part that names its holder. That is empty for clang's tasks,
/// and for all bodies before clang 17. `None` for any other function.
pub fn holder_in(name: &str) -> Option<&str> {
    if !super::has_dot(name) || name.contains(".omp.reduction") {
        return None;
    }
    let holder = &name[..BODY_MARKS.iter().filter_map(|mark| name.find(mark)).min()?];
    Some(holder.split(" [clone ").next().unwrap_or(holder))
}

pub fn is_body(name: &str) -> bool {
    holder_in(name).is_some()
}

/// With `-g`, clang makes two functions of a region. Whether this is the one that the other calls.
pub fn is_inner_body(name: &str) -> bool {
    name.rsplit_once(".omp_outlined")
        .is_some_and(|(_, rest)| rest.trim_start_matches('.').starts_with("_debug__"))
}

/// `relax.omp_outlined.2` for `.omp_outlined..2`, as later versions of clang name it.
pub fn with_holder(symbol: &str, holder: &str) -> String {
    let suffix = symbol.replace("._debug__", "_debug__").replace("..", ".").replace(". ", " ");
    format!("{holder}{}", suffix.trim_end_matches('.'))
}

/// `file_name` may be like `libgomp.so.1`, or like `libgomp-a34b3233.so.1` in a Python wheel.
pub fn is_runtime_library(file_name: &str) -> bool {
    file_name.split(['.', '-']).next().is_some_and(|stem| RUNTIME_LIBRARIES.contains(&stem))
}

/// Whether this is one of the runtime's functions that compiled code calls.
pub fn is_runtime_entry(name: &str) -> bool {
    RUNTIME_ENTRIES.iter().any(|start| name.starts_with(start))
}

/// Recognises a runtime that was linked into the program.
pub fn is_runtime_function(name: &str) -> bool {
    is_runtime_entry(name) || RUNTIME_INTERNALS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_bodies_name_their_holders() {
        for (name, holder) in [
            ("heat::relax._omp_fn.0", Some("heat::relax")),
            ("f(int, ...) [clone ._omp_fn.1] (a.cpp)", Some("f(int, ...)")),
            ("outer.omp_outlined_debug__.omp_outlined", Some("outer")),
            ("_QMheatPrelax..omp_par.2", Some("_QMheatPrelax")),
            (".omp_outlined..2", Some("")),
            (".omp_task_entry.", Some("")),
            ("sum.omp_outlined.omp.reduction.reduction_func", None),
            ("comp_outlined.part.0", None),
        ] {
            assert_eq!(holder_in(name), holder, "{name}");
        }
    }

    #[test]
    fn libraries_with_like_names_are_not_the_runtime() {
        assert!(["libomp.so.5", "libgomp-a34b3233.so.1"].into_iter().all(is_runtime_library));
        assert!(!["libompl.so.16", "libomptarget.so"].into_iter().any(is_runtime_library));
    }
}
