//! Reads the protocol buffer wire format, as far as the runtime writes it. The bytes may be anyone's.

use crate::os::{Errno, Result};

/// The error for bytes that the runtime cannot have written.
pub const MALFORMED: Errno = Errno(libc::EBADMSG);

/// One field of a message. It has either a number or bytes, and the other is 0 or empty.
pub struct Field<'a> {
    pub id: u64,
    pub number: u64,
    pub bytes: &'a [u8],
}

/// Takes a number from the front of `bytes`.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let (mut value, mut shift) = (0, 0);
    while shift < 64 {
        let byte = *bytes.split_off_first().ok_or(MALFORMED)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
        shift += 7;
    }
    Err(MALFORMED)
}

/// Takes a field from the front of `message`. `None` at its end.
#[inline(always)]
pub fn field<'a>(message: &mut &'a [u8]) -> Result<Option<Field<'a>>> {
    if message.is_empty() {
        return Ok(None);
    }
    let (tag, number) = (varint(message)?, varint(message)?);
    let (number, bytes) = match tag & 7 {
        0 => (number, &[][..]),
        2 => (0, message.split_off(..number as usize).ok_or(MALFORMED)?),
        _ => return Err(MALFORMED),
    };
    Ok(Some(Field { id: tag >> 3, number, bytes }))
}

/// The numbers in a message's fields 1 to `COUNT`, and the bytes of the last field that has any.
#[inline(always)]
pub fn flat<const COUNT: usize>(mut message: &[u8]) -> Result<([u64; COUNT], &[u8])> {
    let (mut numbers, mut bytes) = ([0; COUNT], &[][..]);
    while let Some(field) = field(&mut message)? {
        if !field.bytes.is_empty() {
            bytes = field.bytes;
        } else if let Some(number) = numbers.get_mut((field.id as usize).wrapping_sub(1)) {
            *number = field.number;
        }
    }
    Ok((numbers, bytes))
}
