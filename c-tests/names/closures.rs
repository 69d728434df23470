//! Closures and nested functions whose symbols differ only in their hashes.

use std::collections::HashMap;
use std::fmt::Write;
use std::hint::black_box;

struct Word(String);

impl std::fmt::Display for Word {
    #[inline(never)]
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[inline(never)]
fn call(function: &dyn Fn(u64) -> u64) -> u64 {
    black_box(function)(black_box(7))
}

#[rustfmt::skip]
fn main() {
    let sum = call(&|value| value * 3) + call(&|value| value / 5);
    let mut counts = HashMap::new();
    let mut numbers: Vec<u64> = (0..sum).map(|it| it * it % 7).filter(|it| *it > 1).collect();
    numbers.sort_by_key(|number| !number);
    for number in numbers {
        *counts.entry(number).or_insert(0) += 1;
    }
    let mut text = String::new();
    write!(text, "{}", Word(format!("{counts:?}"))).unwrap();
    black_box(text);
}
