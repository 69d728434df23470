//! Which imported functions are counted, and under which names.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os::message::{self, Lossy};
use crate::settings;

/// The profiler's own entry points, and what the start files call and no programmer does.
const NEVER_COUNTED: &[u8] = b"mcount _mcount __fentry__ __monstartup _mcleanup rgmon_* \
    __gmon_start__ __libc_start_main __cxa_finalize";

/// These come after a `dlopen`, so they are a chance to find new modules.
const LOADER_FUNCTIONS: &[u8] = b"dlopen dlsym dlvsym";

/// One bit for each of the first 64 patterns of the list that some import has matched.
static MATCHED: AtomicU64 = AtomicU64::new(0);

fn patterns(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b',' || byte.is_ascii_whitespace()).filter(|word| !word.is_empty())
}

/// `*` in the pattern matches any run of bytes.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let mut parts = pattern.split(|byte| *byte == b'*');
    let Some(mut rest) = name.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts.filter(|part| !part.is_empty()) {
        let Some(start) = rest.windows(part.len()).position(|it| it == part) else { return false };
        rest = &rest[start + part.len()..];
    }
    rest.ends_with(last)
}

/// The name in the source code, where libc's headers have put another in its place.
pub fn as_written(symbol: &[u8]) -> &[u8] {
    let fortified = || symbol.strip_prefix(b"__")?.strip_suffix(b"_chk");
    let of_standard = || symbol.strip_prefix(b"__isoc99_").or(symbol.strip_prefix(b"__isoc23_"));
    fortified().or_else(of_standard).unwrap_or(symbol)
}

pub fn is_counted(symbol: &[u8]) -> bool {
    if patterns(NEVER_COUNTED).any(|pattern| matches(pattern, symbol)) {
        return false;
    }
    let mut is_listed = false;
    for (index, pattern) in patterns(settings::get().library_calls.unwrap_or_default()).enumerate()
    {
        if matches(pattern, symbol) || matches(pattern, as_written(symbol)) {
            MATCHED.fetch_or(1u64.unbounded_shl(index as u32), Relaxed);
            is_listed = true;
        }
    }
    is_listed
}

pub fn is_loader_function(symbol: &[u8]) -> bool {
    patterns(LOADER_FUNCTIONS).any(|name| name == symbol)
}

/// Call at the end, as a plug-in may import a listed function at any time before.
pub fn warn_of_unmatched() {
    let list = settings::get().library_calls.filter(|list| *list != settings::ALL_LIBRARY_CALLS);
    for (index, pattern) in patterns(list.unwrap_or_default()).enumerate().take(64) {
        if MATCHED.fetch_or(1 << index, Relaxed) >> index & 1 == 0 {
            message::warn(format_args!("RGMON_LIB_CALLS: no module imports {}", Lossy(pattern)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn matches_by_trying_all(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => {
                (0..=name.len()).any(|skip| matches_by_trying_all(rest, &name[skip..]))
            }
            [first, rest @ ..] => {
                name.first() == Some(first) && matches_by_trying_all(rest, &name[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn a_star_matches_anything(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
            prop_assert_eq!(matches(pattern, name), matches_by_trying_all(pattern, name));
        }
    }
}
