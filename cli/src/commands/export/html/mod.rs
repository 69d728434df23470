//! One offline page. `page/` holds its sources, and the profile goes in as JSON.

mod balances;
mod calls;
mod digits;
mod listings;
mod numbering;
mod packed;
mod stacks;
mod times;

use std::io::Write;

use anyhow::Result;

use crate::model::{Measure, Options, Profile, WaitLeaf};
use crate::raw::RawProfile;
use crate::sources::Sources;
use packed::Packed;

const TEMPLATE: &str = include_str!("page/index.html");

const STYLES: &[&str] = &[
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
    include_str!("page/panes.css"),
    include_str!("page/details.css"),
    include_str!("page/lists.css"),
    include_str!("page/strip.css"),
];

/// These become one module, so no two may declare the same name, and `main.js` is last.
const MODULES: &[&str] = &[
    include_str!("page/numbers.js"),
    include_str!("page/dom.js"),
    include_str!("page/shorten.js"),
    include_str!("page/fitted.js"),
    include_str!("page/digits.js"),
    include_str!("page/timeline.js"),
    include_str!("page/profile.js"),
    include_str!("page/address.js"),
    include_str!("page/names.js"),
    include_str!("page/scope.js"),
    include_str!("page/figures.js"),
    include_str!("page/search.js"),
    include_str!("page/state.js"),
    include_str!("page/spread.js"),
    include_str!("page/cells.js"),
    include_str!("page/kernel.js"),
    include_str!("page/masthead.js"),
    include_str!("page/scope-bar.js"),
    include_str!("page/table.js"),
    include_str!("page/wait-list.js"),
    include_str!("page/spread-chart.js"),
    include_str!("page/spread-list.js"),
    include_str!("page/listing.js"),
    include_str!("page/details.js"),
    include_str!("page/stack-tree.js"),
    include_str!("page/flame-canvas.js"),
    include_str!("page/flame-text.js"),
    include_str!("page/zoom-path.js"),
    include_str!("page/flame.js"),
    include_str!("page/lanes.js"),
    include_str!("page/strip-window.js"),
    include_str!("page/strip.js"),
    include_str!("page/splitter.js"),
    include_str!("page/main.js"),
];

/// The options for a model that has all that the page's reader may ask for. The measure that was
/// asked for is only the one that the page starts with.
pub fn model_options(raw: &RawProfile, asked: &Options) -> Options {
    Options {
        measure: if raw.info.watched { Measure::Wall } else { asked.measure },
        wait_leaf: WaitLeaf::SystemCall,
        idle: true,
        profiler_apart: true,
        keep_set_aside: true,
        ..asked.clone()
    }
}

/// `profile` is the model of `raw` under [`model_options`]. Without `sources`, the page has line
/// numbers but no source text.
pub fn write(
    raw: &RawProfile,
    asked: &Options,
    profile: &Profile,
    sources: Option<Sources>,
    out: &mut impl Write,
) -> Result<()> {
    let packed = Packed::new(raw, asked, profile, sources);
    // With no `<` in it, nothing in the profile can end its script element.
    let json = serde_json::to_string(&packed)?.replace('<', r"\u003c");
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // The profile goes in last, since a name in it may look like a placeholder.
    let page = TEMPLATE.replace("{{style}}", &STYLES.concat()).replace("{{script}}", &script);
    Ok(out.write_all(page.replace("{{profile}}", &json).as_bytes())?)
}
