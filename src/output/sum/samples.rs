//! The modules, locations and samples of a sum, each held once.

use rgmon_common::format::label;

use super::source::Source;
use super::times::Times;
use super::wire::{self, MALFORMED};
use crate::os::Result;
use crate::output::encode::field;
use crate::output::encode::message::{Mapping, Message};
use crate::output::encode::protobuf::{self, NUMBER_BYTES, SLACK, Writer};
use crate::output::encode::times::ABSENT;
use crate::sampling::stacks::MAX_DEPTH;
use crate::store::{Buffer, Interner};

/// The most labels that a sample of the runtime's has.
const MOST_LABELS: usize = 8;
/// A location's id has 32 bits, and so takes at most 5 bytes. A label has four numbers.
const MOST_KEY_BYTES: usize = 5 * MAX_DEPTH + (MOST_LABELS + 1) * 4 * NUMBER_BYTES;

/// The fields of a `Label` message: its key, its text, its number and its number's unit.
pub type Label = [u64; 4];

/// What to do with the labels of a profile's samples.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    /// Keep them, and add these.
    With(&'a [Label]),
    /// Drop the thread's id, so that like stacks of different processes become one.
    Pooled,
}

#[derive(Clone, Copy)]
struct Amounts {
    /// Sums and differences wrap.
    calls: u64,
    nanos: u64,
    /// The ids of the first two locations, or 0 for a call into a library.
    innermost: [u32; 2],
}

/// The sum's mapping for one of a source's, and how far that moves its addresses.
#[derive(Clone, Copy, Default)]
pub struct Move {
    pub mapping: u32,
    pub distance: u64,
}

#[derive(Clone, Copy)]
struct Location {
    address: u64,
    /// Both are 0 for none. A name is a string's number.
    mapping: u32,
    name: u32,
}

impl Location {
    fn to_key(self) -> [u8; 16] {
        (u128::from(self.address) | u128::from(self.mapping) << 64 | u128::from(self.name) << 96)
            .to_ne_bytes()
    }

    fn from_key(key: &[u8]) -> Self {
        let key = key.try_into().map_or(0, u128::from_ne_bytes);
        Self { address: key as u64, mapping: (key >> 64) as u32, name: (key >> 96) as u32 }
    }
}

/// In each table, an entry's id in the file is its number plus 1. A string's is its number.
pub struct Samples<'a> {
    strings: Interner,
    mappings: Buffer<Mapping<'a>>,
    locations: Interner,
    /// Each is a `Sample` message without its values.
    keys: Interner,
    amounts: Buffer<Amounts>,
    pub times: Times,
}

/// The sum's ids for those that a source uses, which count up from 1.
struct Translation {
    moves: Buffer<Move>,
    /// By function id.
    names: Buffer<u32>,
    locations: Buffer<u32>,
}

/// Stores `value` under an id, which must be at most `limit`.
#[inline(always)]
fn set<T: Copy + Default>(table: &mut Buffer<T>, id: u64, limit: usize, value: T) -> Result {
    let id = Some(id as usize).filter(|id| *id <= limit).ok_or(MALFORMED)?;
    if id >= table.len() {
        table.extend_with(id + 1 - table.len(), T::default())?;
    }
    table[id] = value;
    Ok(())
}

/// What [`set`] has stored, unless that is 0.
#[inline(always)]
fn known(table: &[u32], id: u64) -> Result<u32> {
    table.get(id as usize).copied().filter(|id| *id != 0).ok_or(MALFORMED)
}

impl<'a> Samples<'a> {
    /// `like` is a profile of about the size that the sum will have.
    pub fn new(like: &Source) -> Result<Self> {
        let [mut strings, mut locations, mut keys] = [const { Interner::new() }; _];
        strings.add(b"")?;
        // Room that stays unused costs nothing, while outgrowing it costs a copy.
        let [most_locations, most_samples] = [like.locations, like.samples].map(|it| it + it / 8);
        locations.expect(most_locations, most_locations * size_of::<Location>())?;
        keys.expect(most_samples, like.message.len())?;
        let mut amounts = Buffer::new();
        amounts.make_room(most_samples)?;
        Ok(Self { strings, mappings: Buffer::new(), locations, keys, amounts, times: Times::new() })
    }

    pub fn string(&mut self, text: &[u8]) -> Result<u64> {
        self.strings.add(text).map(|number| number as u64)
    }

    /// Adds each of the source's values `times` times, which is 1 or -1. Returns where its
    /// executable has gone.
    pub fn add(&mut self, source: &Source<'a>, labels: Labels, times: i64) -> Result<Move> {
        let mut ids =
            Translation { moves: Buffer::new(), names: Buffer::new(), locations: Buffer::new() };
        let mut executable = None;
        for mapping in source.mappings.iter() {
            let (id, moved) = self.add_mapping(source, mapping)?;
            set(&mut ids.moves, id, u16::MAX.into(), moved)?;
            executable.get_or_insert(moved);
        }
        ids.locations.extend_with(source.locations + 1, 0)?;
        let mut room = [0; MOST_KEY_BYTES + SLACK];
        let (mut rest, mut stacks) = (source.message, Buffer::new());
        while let Some(next) = wire::field(&mut rest)? {
            match next.id {
                field::FUNCTION => {
                    let ([id, name], _) = wire::flat(next.bytes)?;
                    let name = self.string(source.string(name)?)? as u32;
                    set(&mut ids.names, id, source.message.len(), name)?;
                }
                field::LOCATION => self.add_location(next.bytes, &mut ids)?,
                field::SAMPLE => {
                    let key = Writer::over(&mut room);
                    let stack =
                        self.add_sample(source, next.bytes, &ids.locations, labels, times, key)?;
                    stack.map_or(Ok(()), |number| stacks.push(number))?;
                }
                _ => {}
            }
        }
        if times > 0 {
            self.times.add(source, &stacks)?;
        } else {
            self.times.withdraw(source, &stacks)?;
        }
        Ok(executable.unwrap_or_default())
    }

    /// Returns the id that it has in the source. A module is known by its path and build id, since
    /// it may lie elsewhere in each process.
    fn add_mapping(&mut self, source: &Source<'a>, message: &'a [u8]) -> Result<(u64, Move)> {
        let ([id, start, limit, offset, path, build_id], exact_path) = wire::flat(message)?;
        let path = if exact_path.is_empty() { source.string(path)? } else { exact_path };
        let new = Mapping { start, limit, offset, path, build_id: source.string(build_id)? };
        let is_same = |old: &Mapping| old.path == path && old.build_id == new.build_id;
        let number = self.mappings.iter().position(is_same).unwrap_or(self.mappings.len());
        if number == self.mappings.len() {
            self.mappings.push(new)?;
        }
        let file_start = |mapping: Mapping| mapping.start.wrapping_sub(mapping.offset);
        let distance = file_start(self.mappings[number]).wrapping_sub(file_start(new));
        Ok((id, Move { mapping: number as u32 + 1, distance }))
    }

    #[inline(always)]
    fn add_location(&mut self, message: &[u8], ids: &mut Translation) -> Result {
        let ([id, mapping, address], line) = wire::flat(message)?;
        let moved = ids.moves.get(mapping as usize).copied().unwrap_or_default();
        let name = match line {
            [] => 0,
            line => known(&ids.names, wire::flat::<1>(line)?.0[0])?,
        };
        let address = address.wrapping_add(moved.distance);
        let location = Location { address, mapping: moved.mapping, name };
        let number = self.locations.add(&location.to_key())?;
        *ids.locations.get_mut(id as usize).ok_or(MALFORMED)? = number as u32 + 1;
        Ok(())
    }

    /// Returns its number in the sum, if it is a stack.
    #[inline(always)]
    fn add_sample(
        &mut self,
        source: &Source,
        mut message: &[u8],
        location_ids: &[u32],
        labels: Labels,
        times: i64,
        mut key: Writer,
    ) -> Result<Option<u32>> {
        let mut next_bytes = || wire::field(&mut message)?.map(|it| it.bytes).ok_or(MALFORMED);
        let (mut locations, mut values): (&[u8], &[u8]) = (next_bytes()?, next_bytes()?);
        let (calls, nanos) = (wire::varint(&mut values)?, wire::varint(&mut values)?);

        let (mut innermost, mut depth, list) = ([0; 2], 0, key.begin_nested(1));
        while !locations.is_empty() {
            let id = known(location_ids, wire::varint(&mut locations)?)?;
            match depth {
                0 | 1 => innermost[depth] = id,
                MAX_DEPTH => return Err(MALFORMED),
                _ => {}
            }
            key.varint(id.into());
            depth += 1;
        }
        key.end_nested(list);
        if self.write_labels(source, message, labels, &mut key)? {
            innermost = [0; 2];
        }

        let number = self.keys.add(key.so_far())?;
        if number == self.amounts.len() {
            self.amounts.push(Amounts { calls: 0, nanos: 0, innermost })?;
        }
        let amounts = &mut self.amounts[number];
        amounts.calls = amounts.calls.wrapping_add(calls.wrapping_mul(times.cast_unsigned()));
        amounts.nanos = amounts.nanos.wrapping_add(nanos.wrapping_mul(times.cast_unsigned()));
        Ok((nanos != 0).then_some(number as u32))
    }

    /// `own` are the sample's `Label` fields. Says if they mark it as a call into a library.
    #[inline(always)]
    fn write_labels(
        &mut self,
        source: &Source,
        mut own: &[u8],
        labels: Labels,
        key: &mut Writer,
    ) -> Result<bool> {
        let (mut is_import, mut count) = (false, 0);
        let mut write = |[name, text, number, unit]: Label| -> Result {
            count += 1;
            (count <= MOST_LABELS).then_some(()).ok_or(MALFORMED)?;
            key.message(3, &[(1, name), (2, text), (3, number), (4, unit)]);
            Ok(())
        };
        while let Some(next) = wire::field(&mut own)? {
            let ([name, text, number, unit], _) = wire::flat(next.bytes)?;
            let word = source.string(name)?;
            is_import |= word == label::IMPORT.as_bytes();
            if word != label::TID.as_bytes() || !matches!(labels, Labels::Pooled) {
                let mut string = |index| match index {
                    0 => Ok(0),
                    index => self.string(source.string(index)?),
                };
                write([string(name)?, string(text)?, number, string(unit)?])?;
            }
        }
        if let Labels::With(added) = labels {
            added.iter().copied().try_for_each(write)?;
        }
        Ok(is_import)
    }

    /// Writes the strings, which must be the message's first.
    pub fn encode_strings(&self, out: &mut Message) -> Result {
        (0..self.strings.len()).try_for_each(|it| out.string(&[self.strings.get(it)]).map(drop))
    }

    /// Readers take the first mapping for the executable, and some want ids to run 1, 2, 3. So the
    /// mapping with the id `first` changes places with that with the id 1.
    pub fn encode(&self, first: u64, out: &mut Message) -> Result {
        let swapped = |id: u64| match id {
            1 => first,
            id if id == first => 1,
            id => id,
        };
        for id in 1..=self.mappings.len() as u64 {
            out.mapping(id, self.mappings.get(swapped(id) as usize - 1).ok_or(MALFORMED)?)?;
        }
        let (mut function_ids, mut functions) = (Buffer::new(), 0);
        let function_ids = function_ids.extend_with(self.strings.len(), 0u32)?;
        for number in 0..self.locations.len() {
            let Location { address, mapping, name } =
                Location::from_key(self.locations.get(number));
            let function = &mut function_ids[name as usize];
            if name != 0 && *function == 0 {
                functions += 1;
                *function = functions;
                out.function(functions.into(), name.into())?;
            }
            out.location(number as u64 + 1, swapped(mapping.into()), address, (*function).into())?;
        }
        for (number, amounts) in self.amounts.iter().enumerate() {
            let values = [amounts.calls, amounts.nanos].map(at_least_zero);
            if values == [0, 0] {
                continue;
            }
            // The values go between the locations and the labels, as in any file of the runtime's.
            let (key, mut labels) = (self.keys.get(number), self.keys.get(number));
            wire::field(&mut labels)?;
            protobuf::write(&mut out.stream, key.len() + 3 * NUMBER_BYTES, |out| {
                let sample = out.begin_nested(field::SAMPLE);
                out.bytes(&key[..key.len() - labels.len()]);
                out.packed_pair(2, values);
                out.bytes(labels);
                out.end_nested(sample);
            })?;
        }
        Ok(())
    }

    /// For each sample: its number among the stacks that [`Self::encode`] writes, or [`ABSENT`].
    pub fn stack_numbers(&self) -> Result<Buffer<u32>> {
        let (mut numbers, mut stacks) = (Buffer::new(), 0);
        for amounts in self.amounts.iter() {
            let is_stack = at_least_zero(amounts.nanos) != 0;
            numbers.push(if is_stack { stacks } else { ABSENT })?;
            stacks += u32::from(is_stack);
        }
        Ok(numbers)
    }

    /// A location's address in the process whose module was moved so, if it is in that module.
    #[inline]
    fn address_in(&self, module: Move, id: u32) -> Option<usize> {
        let location = Location::from_key(self.locations.get(id.checked_sub(1)? as usize));
        (location.mapping == module.mapping)
            .then(|| location.address.wrapping_sub(module.distance) as usize)
    }

    /// The self times within one module, as (address, nanoseconds).
    pub fn times_in(&self, module: Move) -> impl Iterator<Item = (usize, u64)> {
        self.amounts.iter().filter(|it| at_least_zero(it.nanos) != 0).filter_map(move |stack| {
            Some((self.address_in(module, stack.innermost[0])?, stack.nanos))
        })
    }

    /// The arcs into one module, as (caller if it is there too, callee, count).
    pub fn arcs_in(&self, module: Move) -> impl Iterator<Item = (Option<usize>, usize, u64)> {
        self.amounts.iter().filter(|it| at_least_zero(it.calls) != 0).filter_map(move |arc| {
            let [callee, caller] = arc.innermost;
            Some((self.address_in(module, caller), self.address_in(module, callee)?, arc.calls))
        })
    }
}

fn at_least_zero(amount: u64) -> u64 {
    amount.cast_signed().max(0).cast_unsigned()
}
