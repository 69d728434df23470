//! Turns the bytes of `rgmon.pb` into a [`Profile`], and checks them against `docs/formats.md`.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::rc::Rc;

use flate2::read::GzDecoder;
use prost::Message;

use super::symbols::Symbols;
use super::{Arc, Frame, Module, Profile, Stack, proto};

impl proto::Profile {
    /// An entry of the string table.
    pub fn text(&self, index: i64) -> String {
        String::from_utf8_lossy(&self.string_table[index as usize]).into()
    }
}

pub fn decode(bytes: &[u8]) -> Profile {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).expect("a whole gzip stream");
    let raw = proto::Profile::decode(&*plain).expect("a profile.proto message");
    assert_eq!(raw.text(0), "", "the first string must be empty");
    let types = raw.sample_type.iter().map(|it| [raw.text(it.r#type), raw.text(it.unit)]);
    assert_eq!(types.collect::<Vec<_>>(), [["calls", "count"], ["cpu", "nanoseconds"]]);
    assert_counts_up("mapping", raw.mapping.iter().map(|it| it.id));
    assert_counts_up("location", raw.location.iter().map(|it| it.id));
    assert_counts_up("function", raw.function.iter().map(|it| it.id));

    let modules: Vec<Module> = raw.mapping.iter().map(|mapping| module(&raw, mapping)).collect();
    let frames = frames(&raw, &modules);
    let (mut arcs, mut stacks) = (Vec::new(), Vec::new());
    for sample in &raw.sample {
        let frames: Vec<_> = sample.location_id.iter().map(|id| frames[id].clone()).collect();
        let label = |key: &str| sample.label.iter().find(|label| raw.text(label.key) == key);
        let text = |key: &str| label(key).map(|label| raw.text(label.str)).unwrap_or_default();
        match (&sample.value[..], &frames[..]) {
            (&[calls @ (1..), 0], [callee, caller]) => arcs.push(Arc {
                caller: caller.clone(),
                callee: callee.clone(),
                calls: calls as u64,
            }),
            (&[0, nanoseconds @ (0..)], [_, ..]) => stacks.push(Stack {
                frames,
                seconds: nanoseconds as f64 / 1e9,
                tid: label("tid").map(|label| label.num as u32),
                thread: text("thread"),
                clock: text("clock"),
                kernel: text("kernel"),
            }),
            _ => panic!("neither an arc nor a stack: {sample:?}"),
        }
    }
    Profile { notes: notes(&raw), raw, modules, arcs, stacks }
}

/// Parca refuses a profile whose ids do not run 1, 2, 3.
fn assert_counts_up(kind: &str, ids: impl Iterator<Item = u64>) {
    for (id, expected) in ids.zip(1..) {
        assert_eq!(id, expected, "the id of a {kind}");
    }
}

fn module(raw: &proto::Profile, mapping: &proto::Mapping) -> Module {
    Module { path: raw.text(mapping.filename).into(), build_id: raw.text(mapping.build_id) }
}

fn notes(raw: &proto::Profile) -> BTreeMap<String, String> {
    let split = |text: String| text.split_once('=').map(|(key, value)| (key.into(), value.into()));
    raw.comment.iter().filter_map(|&index| split(raw.text(index))).collect()
}

fn frames(raw: &proto::Profile, modules: &[Module]) -> HashMap<u64, Rc<Frame>> {
    let stored_names: HashMap<u64, i64> = raw.function.iter().map(|it| (it.id, it.name)).collect();
    let places: HashMap<u64, usize> = raw.mapping.iter().map(|it| it.id).zip(0..).collect();
    let mut symbols = HashMap::new();
    let mut frames = HashMap::new();
    for location in &raw.location {
        let proto::Location { id, mapping_id, address, .. } = *location;
        let place = (mapping_id != 0).then(|| places[&mapping_id]);
        let mut look_up = |place: usize| {
            let (mapping, path) = (&raw.mapping[place], &modules[place].path);
            let inside = (mapping.memory_start..mapping.memory_limit).contains(&address);
            assert!(inside, "{address:#x} is outside its mapping, {path:?}");
            let symbols = symbols.entry(path).or_insert_with(|| Symbols::read(path));
            symbols.name_at(address - mapping.memory_start + mapping.file_offset).map(String::from)
        };
        let function = match location.line.last() {
            Some(outermost) => raw.text(stored_names[&outermost.function_id]),
            None => place.and_then(&mut look_up).unwrap_or_else(|| format!("{address:#x}")),
        };
        let module = place.map(|place| modules[place].name()).unwrap_or_default();
        frames.insert(id, Rc::new(Frame { function, module, address }));
    }
    frames
}
