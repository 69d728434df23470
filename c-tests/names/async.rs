//! Two async functions. With line tables only, both are called `{async_fn#0}`.

use std::hint::black_box;
use std::task::{Context, Waker};

async fn mix(rounds: u64) -> u64 {
    (0..rounds).fold(0, |sum, round| black_box(sum ^ round))
}

async fn add(rounds: u64) -> u64 {
    (0..rounds).fold(0, |sum, round| black_box(sum + round))
}

fn main() {
    let both = std::pin::pin!(async { mix(black_box(100)).await + add(black_box(200)).await });
    let _ = black_box(both.poll(&mut Context::from_waker(Waker::noop())));
}
