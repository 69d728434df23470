//! Names made fit for formats that are built of lines, or that end up as XML.

use foldhash::HashMap;

use crate::model::Profile;
use crate::text::printable;

const BLANK: &str = "???";

/// `text` on one line, never blank, and with only characters that XML allows.
pub fn one_line(text: &str) -> String {
    match printable(text).trim() {
        "" => BLANK.into(),
        text => text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"),
    }
}

/// A name for each function. One that several modules have is followed by its module.
pub fn function_names(profile: &Profile) -> Vec<String> {
    let mut holders = HashMap::<&str, usize>::default();
    for function in &profile.functions {
        *holders.entry(&function.name).or_default() += 1;
    }
    let names = profile.functions.iter().map(|function| match holders[&*function.name] {
        1 => one_line(&function.name),
        _ => one_line(&format!("{} [{}]", function.name, profile.modules[function.module].name)),
    });
    names.collect()
}
