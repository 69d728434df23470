//! One offline page. `page/` holds its sources, and the profile goes in as JSON.

mod listings;
mod packed;

use std::io::Write;

use anyhow::Result;

use crate::model::Profile;
use crate::sources::Sources;
use packed::Packed;

const TEMPLATE: &str = include_str!("page/index.html");

const STYLES: &[&str] = &[
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
    include_str!("page/panes.css"),
];

/// These become one module, so no two may declare the same name, and `main.js` is last.
const MODULES: &[&str] = &[
    include_str!("page/dom.js"),
    include_str!("page/numbers.js"),
    include_str!("page/profile.js"),
    include_str!("page/state.js"),
    include_str!("page/search.js"),
    include_str!("page/cells.js"),
    include_str!("page/table.js"),
    include_str!("page/listing.js"),
    include_str!("page/details.js"),
    include_str!("page/stack-tree.js"),
    include_str!("page/flame-canvas.js"),
    include_str!("page/flame-text.js"),
    include_str!("page/flame.js"),
    include_str!("page/splitter.js"),
    include_str!("page/main.js"),
];

/// Without `sources`, the page has line numbers but no source text.
pub fn write(profile: &Profile, sources: Option<Sources>, out: &mut impl Write) -> Result<()> {
    // With no `<` in it, nothing in the profile can end its script element.
    let json = serde_json::to_string(&Packed::new(profile, sources))?.replace('<', r"\u003c");
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // The profile goes in last, since a name in it may look like a placeholder.
    let page = TEMPLATE.replace("{{style}}", &STYLES.concat()).replace("{{script}}", &script);
    Ok(out.write_all(page.replace("{{profile}}", &json).as_bytes())?)
}
