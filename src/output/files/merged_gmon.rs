//! The `gmon.out` of a merged profile. It is made afresh from the sum each time, since its whole
//! ticks could not add up the times of short processes.

use core::ffi::CStr;
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use crc32fast::Hasher;

use super::lock::{self, DAMAGED, EARLIER};
use super::names::Name;
use crate::os::file::{self, Descriptor, OFlags};
use crate::os::message::Brief;
use crate::os::{Errno, Path, Result};
use crate::output::encode::GMON_SPARE_BYTES;
use crate::output::sum::{MALFORMED, Sum};
use crate::store::Buffer;
use crate::{modules, state};

/// So many programs of one name can each have a `gmon.out.NAME`.
const MOST_NAMESAKES: u32 = 100;
/// How much of the old file is read at a time.
const PIECE_BYTES: usize = 16 << 10;

/// Whose file it is. The header's spare bytes hold these two numbers, and then a checksum of the
/// file as it is with zeros there.
#[derive(Clone, Copy)]
struct Owner {
    sum: u32,
    /// 0 if it was not built with `-pg`.
    program: u32,
}

/// It is the caller's turn at the sum. The sum is safe by now, so a failure only gets a message.
#[inline(never)]
pub fn write(sum: &Sum, sum_id: u64, name: Name, number: u32) {
    let executable = modules::executable().filter(|_| state::INSTRUMENTED.load(Relaxed));
    let hash = crc32fast::hash;
    let program = executable.map_or(0, |it| hash(it.path) ^ hash(it.build_id));
    let (owner, mut path) = (Owner { sum: sum_id as u32, program }, Path::new());
    let written = find_name(name, number, owner, &mut path)
        .and_then(|is_found| if is_found { publish(sum, owner, path.c_str()?) } else { Ok(()) });
    if let Err(error) = written {
        warn_once!("cannot write {}: {error}", Brief(path.bytes()));
    }
}

fn publish(sum: &Sum, owner: Owner, path: &CStr) -> Result {
    let mut bytes = Buffer::new();
    sum.encode_gmon(&mut |more| bytes.extend(more))?;
    let words = [owner.sum, owner.program, crc32fast::hash(&bytes)].map(u32::to_ne_bytes);
    bytes[GMON_SPARE_BYTES].copy_from_slice(words.as_flattened());
    lock::publish(path, &|sink| sink(&bytes), true)
}

/// Sets `path` to the file for this process's program, and clears the way there. A `gmon.out` covers
/// one program: the first that was built with `-pg`. Another such gets `gmon.out.NAME`. For any
/// other there is then no file, and the result is false.
fn find_name(name: Name, sum_number: u32, own: Owner, path: &mut Path) -> Result<bool> {
    let executable = modules::executable().map_or(&[][..], |executable| executable.path);
    for number in 0..MOST_NAMESAKES {
        name.path(sum_number, path)?;
        if number > 0 {
            path.push(b".").push(executable.rsplit(|it| *it == b'/').next().unwrap_or_default());
        }
        if number > 1 {
            let _ = write!(path, ".{number}");
        }
        file::look_up_afresh(path.c_str()?);
        match owner_of(path.c_str()?) {
            Err(Errno::MISSING) => return Ok(true),
            Ok(found) if found.sum == own.sum => {
                let may_replace = found.program == own.program || found.program == 0;
                if may_replace || own.program == 0 {
                    return Ok(may_replace);
                }
            }
            found => {
                let reason = if found.is_ok() { EARLIER } else { DAMAGED };
                return lock::set_aside(path.c_str()?, reason).map(|()| true);
            }
        }
    }
    Err(Errno::EXISTS)
}

/// Fails with `MALFORMED` unless the file has the checksum that its header gives.
fn owner_of(path: &CStr) -> Result<Owner> {
    let (file, mut room) = (Descriptor::open(path, OFlags::RDONLY)?, Buffer::new());
    let piece = room.extend_with(PIECE_BYTES, 0)?;
    let mut length = file::read(&file, piece)?;
    let spare = piece[..length].get_mut(GMON_SPARE_BYTES).ok_or(MALFORMED)?.as_chunks_mut().0;
    let [sum, program, checksum] =
        [0, 1, 2].map(|index| u32::from_ne_bytes(core::mem::take(&mut spare[index])));
    let mut hasher = Hasher::new();
    // Our own files have a number for their sum, which spares reading all of a foreign one.
    while length != 0 && sum != 0 {
        hasher.update(&piece[..length]);
        length = file::read(&file, piece)?;
    }
    (sum != 0 && hasher.finalize() == checksum).then_some(Owner { sum, program }).ok_or(MALFORMED)
}
