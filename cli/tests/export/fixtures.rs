//! Profiles whose every figure is known.

use std::fs;

use rgmon_cli::raw::{
    Arc, Location, Mapping, RawProfile, RunInfo, SourceFrame, Stack, ThreadLabel,
};
use rgmon_tests::Scratch;

const MILLISECOND: u64 = 1_000_000;
pub const PROGRAM: usize = 0;
pub const LIBRARY: usize = 1;

const SHOP_SOURCE: &str = "\
#include <string.h>
unsigned hash(const char *key) {
    return *key < 0 ? 0 : mix(key); /* </script><b>hot</b> */
}

void parse(void) {
    skip_blanks();
    hash(word);
    next_word();
}

void render(void) {
    clear();
    hash(title);
    memcpy(page, title, length);
}

int main(void) {
    setup();
    parse();
    render();
    return 0;
}
";

/// Each of these means something to at least one of the formats.
pub const AWKWARD_NAMES: &[&str] = &[
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "<!--<script>",
    "]]>&amp;&nothing;&#60;",
    "say \"hi\" \\N \\",
    "{{script}}{{profile}}",
    "(1) looks compressed",
    "Vec<[u8; 8]>::push",
    "ends with 12",
    "# no comment",
    "two\nlines\r\x1b[31m\0",
    "größe→\u{1f525}",
    "__proto__",
    "operator[]",
];

pub struct Fixture {
    pub raw: RawProfile,
}

impl Fixture {
    pub fn new(command: &str) -> Self {
        let mapping = |path: &str| Mapping { path: path.into(), ..Mapping::default() };
        let info = RunInfo {
            command: command.into(),
            pid: Some(7),
            samples: 1000,
            period_nanos: MILLISECOND,
            counting: true,
            processes: 1,
            ..RunInfo::default()
        };
        let mappings = vec![mapping("/nowhere/shop"), mapping("/nowhere/libtext.so")];
        Self { raw: RawProfile { info, mappings, ..RawProfile::default() } }
    }

    /// A new location: a line of shop.c, or code with no source if `line` is 0.
    pub fn at(&mut self, module: usize, name: &str, line: u32) -> usize {
        let file = (line > 0).then(|| "shop.c".into());
        let frames = vec![SourceFrame { file, line, ..SourceFrame::without_source(name) }];
        let index = self.raw.locations.len();
        self.raw.locations.push(Location { mapping: Some(module), address: index as u64, frames });
        index
    }

    /// `frames` has the outermost first.
    pub fn sample(&mut self, tid: u64, frames: &[usize], milliseconds: u64) {
        let thread = ThreadLabel { process: None, tid: Some(tid), name: format!("t{tid}").into() };
        let frames = frames.iter().rev().copied().collect();
        let nanos = milliseconds * MILLISECOND;
        self.raw.stacks.push(Stack { frames, thread, nanos, ..Stack::default() });
        self.raw.info.user_nanos += nanos;
        self.raw.info.wall_nanos += nanos;
    }

    pub fn call(&mut self, caller: usize, callee: usize, calls: u64) {
        self.raw.arcs.push(Arc { caller, callee, calls, ..Arc::default() });
    }

    /// A folder that holds this profile as rgmon.pb, and shop.c.
    pub fn saved(&self) -> Scratch {
        let scratch = Scratch::new();
        self.raw.write(&scratch.path("rgmon.pb")).unwrap();
        fs::write(scratch.path("shop.c"), SHOP_SOURCE).unwrap();
        scratch
    }
}

/// One second, in two threads:
///
/// | Function | Self ms | Total ms | Calls     |
/// |----------|---------|----------|-----------|
/// | hash     | 600     | 600      | 1,200,034 |
/// | memcpy   | 130     | 130      |           |
/// | parse    | 120     | 520      | 3         |
/// | walk     | 100     | 100      | 100       |
/// | main     | 50      | 900      |           |
/// | setup    | 0       | 0        | 7         |
/// | render   | 0       | 330      | 5         |
/// | worker   | 0       | 100      |           |
pub fn shop() -> Fixture {
    let mut shop = Fixture::new("./shop --big");
    let [hash, hashing] = [2, 3].map(|line| shop.at(PROGRAM, "hash", line));
    let [parse, parse_hash, parsing] = [6, 8, 9].map(|line| shop.at(PROGRAM, "parse", line));
    let [render, render_hash, render_copy] = [12, 14, 15].map(|at| shop.at(PROGRAM, "render", at));
    let [main_setup, main_parse, main_render, main] =
        [19, 20, 21, 22].map(|line| shop.at(PROGRAM, "main", line));
    let [setup, worker, walk] = ["setup", "worker", "walk"].map(|name| shop.at(PROGRAM, name, 0));
    let memcpy = shop.at(LIBRARY, "memcpy", 0);

    shop.sample(7, &[main_parse, parse_hash, hashing], 400);
    shop.sample(7, &[main_parse, parsing], 120);
    shop.sample(7, &[main_render, render_hash, hashing], 200);
    shop.sample(7, &[main_render, render_copy, memcpy], 130);
    shop.sample(7, &[main], 50);
    shop.sample(8, &[worker, walk, walk, walk], 100);
    shop.call(main_setup, setup, 7);
    shop.call(main_parse, parse, 3);
    shop.call(main_render, render, 5);
    shop.call(parse_hash, hash, 1_200_000);
    shop.call(render_hash, hash, 34);
    shop.call(worker, walk, 1);
    shop.call(walk, walk, 99);
    shop
}

/// Each of [`AWKWARD_NAMES`] calls itself 5 times, and has 100 ms in a stack of its own.
pub fn awkward() -> Fixture {
    let everything = AWKWARD_NAMES[..6].concat() + "\n\u{ffff}";
    let mut fixture = Fixture::new(&everything);
    fixture.raw.mappings[PROGRAM].path = everything.replace('/', "|").into();
    for name in AWKWARD_NAMES {
        let function = fixture.at(PROGRAM, name, 1);
        fixture.raw.locations[function].frames[0].file = Some(everything.as_str().into());
        fixture.sample(7, &[function], 100);
        fixture.call(function, function, 5);
    }
    fixture.raw.stacks[0].thread =
        ThreadLabel { process: None, tid: Some(8), name: everything.into() };
    fixture
}

/// [`AWKWARD_NAMES`] as a person should see them.
pub fn awkward_names_as_shown() -> Vec<String> {
    let spelled = |name: &&str| name.replace("\nlines\r\x1b[31m\0", r"\nlines\r\u{1b}[31m\u{0}");
    AWKWARD_NAMES.iter().map(spelled).collect()
}

/// `main` calls `f1` to `fCOUNT`. `fN` gets N calls, and `f1` takes twice as long as the others.
pub fn wide(count: u64) -> Fixture {
    let mut fixture = Fixture::new("wide");
    let main = fixture.at(PROGRAM, "main", 0);
    for number in 1..=count {
        let function = fixture.at(PROGRAM, &format!("f{number}"), 0);
        fixture.sample(7, &[main, function], if number == 1 { 2 } else { 1 });
        fixture.call(main, function, number);
    }
    fixture
}

/// Calls, but no sample: a program that ended within a tick.
pub fn unsampled() -> Fixture {
    let mut fixture = shop();
    fixture.raw.stacks.clear();
    fixture.raw.info = Fixture::new("quick").raw.info;
    fixture
}
