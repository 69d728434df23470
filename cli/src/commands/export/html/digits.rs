//! A compact form for long lists of numbers, which `page/digits.js` reads.
//!
//! Each number is written in base 31, its lowest digit first. Its last digit is taken from one run
//! of characters and the others from another, so numbers need no separator. Neither run has a
//! character that JSON or HTML would escape.

use serde::Serialize;

const BASE: u64 = 31;
const INNER_ZERO: u8 = b'=';
const LAST_ZERO: u8 = b']';

#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Digits {
    text: String,
    #[serde(skip)]
    last_index: usize,
}

impl Digits {
    pub fn push(&mut self, mut number: u64) {
        while number >= BASE {
            self.text.push(char::from(INNER_ZERO + (number % BASE) as u8));
            number /= BASE;
        }
        self.text.push(char::from(LAST_ZERO + number as u8));
    }

    pub fn push_index(&mut self, index: usize) {
        self.push(index as u64);
    }

    /// Writes one more than the index, or 0.
    pub fn push_optional(&mut self, index: Option<usize>) {
        self.push_index(index.map_or(0, |index| index + 1));
    }

    /// Writes the distance from the last index, which must not be greater.
    pub fn push_ascending(&mut self, index: usize) {
        self.push_index(index - self.last_index);
        self.last_index = index;
    }
}
