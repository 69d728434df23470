//! Names generated code from the `perf-PID.map` that JIT compilers write for perf.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files;
use crate::raw::{Location, SourceFrame};

/// Names those of `locations` that the map of process `pid` covers. `root` is that process's `/`.
pub fn name(locations: &mut [Location], pid: u32, root: Option<PathBuf>) {
    let mut unnamed = BTreeMap::<u64, Vec<&mut Location>>::new();
    for location in locations.iter_mut().filter(|at| at.mapping.is_none() && at.frames.is_empty()) {
        unnamed.entry(location.address).or_default().push(location);
    }
    if unnamed.is_empty() {
        return;
    }
    let mut roots = root.as_deref().into_iter().chain([Path::new("/")]);
    let open = |root: &Path| files::map(&root.join(format!("tmp/perf-{pid}.map"))).ok();
    let Some(map) = roots.find_map(open) else { return };
    // A later line wins, since code may be generated again at an old address.
    let map = String::from_utf8_lossy(&map);
    for (start, size, name) in
        map.trim_start_matches('\u{feff}').split(['\n', '\r']).filter_map(entry)
    {
        for location in unnamed.range_mut(start..start.saturating_add(size)).flat_map(|at| at.1) {
            location.frames = vec![SourceFrame::without_source(name)];
        }
    }
}

/// A line is a start and a size in hex, then a name that may hold spaces.
fn entry(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |digits: &str| {
        u64::from_str_radix(digits.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
    };
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((hex(start)?, hex(size)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::entry;

    #[test]
    fn lines_are_read_as_each_runtime_writes_them() {
        assert_eq!(entry("7f00 1a JS:*run a.js:1"), Some((0x7f00, 0x1a, "JS:*run a.js:1")));
        assert_eq!(entry("0x00007F00 0x001a int A.b()"), Some((0x7f00, 0x1a, "int A.b()")));
        assert_eq!(entry("  7f00\t1a   py::f "), Some((0x7f00, 0x1a, "py::f")));
        for broken in ["", "7f00", "7f00 1a", "# start size name"] {
            assert_eq!(entry(broken), None);
        }
    }
}
