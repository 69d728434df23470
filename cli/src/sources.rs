//! Source files, for showing the lines that a profile names.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::debuginfod::{Artifact, Debuginfod};
use crate::text::tell;
use crate::{files, lossy_path};

/// Reads each file once.
#[derive(Default)]
pub struct Sources {
    folders: Vec<PathBuf>,
    /// When the profile's run began; 0 if unknown.
    start_nanos: u64,
    files: HashMap<String, Option<SourceFile>>,
    debuginfod: Debuginfod,
    /// For each path, the build id of a module that was compiled from it.
    build_ids: HashMap<String, String>,
}

struct SourceFile {
    lines: Vec<String>,
    modified_nanos: Option<u64>,
}

impl Sources {
    /// A file is looked for in `folders`, under ever shorter tails of its recorded path, and then
    /// at that path.
    pub fn new(folders: &[PathBuf], start_nanos: u64) -> Self {
        Self { folders: folders.to_vec(), start_nanos, ..Self::default() }
    }

    /// Asks debuginfod for the files that are not found so. It needs a build id for each path.
    pub fn with_debuginfod(
        self,
        debuginfod: Debuginfod,
        build_ids: HashMap<String, String>,
    ) -> Self {
        Self { debuginfod, build_ids, ..self }
    }

    /// The file's lines, with tabs expanded.
    pub fn lines(&mut self, path: &str) -> Option<&[String]> {
        self.file(path).map(|file| &file.lines[..])
    }

    /// Whether the file was edited after the run, so that its lines may have moved.
    pub fn was_edited(&mut self, path: &str) -> bool {
        let start = self.start_nanos;
        start > 0 && self.file(path).is_some_and(|file| file.modified_nanos > Some(start))
    }

    fn file(&mut self, path: &str) -> Option<&SourceFile> {
        if !self.files.contains_key(path) {
            let found = find(Path::new(path), &self.folders).or_else(|| self.fetch(path));
            self.files.insert(path.into(), found);
        }
        self.files[path].as_ref()
    }

    fn fetch(&self, path: &str) -> Option<SourceFile> {
        let build_id = self.build_ids.get(path).filter(|_| path.starts_with('/'))?;
        let (source, name) = (Artifact::Source(path), path.rsplit('/').next()?);
        let cached = self.debuginfod.cached(build_id, source).into_iter().next();
        let found =
            cached.or_else(|| self.debuginfod.download(build_id, source, name, &|_| Ok(())));
        self.debuginfod.take_warnings().into_iter().for_each(tell);
        // It is the text that was compiled, whenever it was downloaded.
        Some(SourceFile { modified_nanos: None, ..read(&found?)? })
    }
}

fn find(path: &Path, folders: &[PathBuf]) -> Option<SourceFile> {
    let parts: Vec<_> = path.strip_prefix("/").unwrap_or(path).iter().collect();
    let tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let moved = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(&tail)));
    moved.chain([path.into()]).find_map(|path| read(&lossy_path::restore(&path)))
}

fn read(path: &Path) -> Option<SourceFile> {
    let bytes = files::map(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = text.split_terminator(['\n', '\r']).map(expand_tabs).collect();
    Some(SourceFile { lines, modified_nanos: files::modified_nanos(path) })
}

fn expand_tabs(line: &str) -> String {
    const TAB_WIDTH: usize = 4;
    let mut pieces = line.split('\t');
    let mut expanded = String::from(pieces.next().unwrap_or_default());
    let mut column = expanded.chars().count();
    for piece in pieces {
        let gap = TAB_WIDTH - column % TAB_WIDTH;
        expanded.extend(std::iter::repeat_n(' ', gap).chain(piece.chars()));
        column += gap + piece.chars().count();
    }
    expanded
}
