//! Times calls. The two sides of a comparison take turns, so that the machine's drift falls on both.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

const ROUNDS: usize = 3;
/// So that even a slow call has a median worth the name.
const LEAST_CALLS: usize = 10;

#[derive(Clone, Copy)]
pub struct Speed {
    pub median_ms: f64,
    pub per_second: f64,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn seconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed().as_secs_f64())
}

/// Each side's median over the rounds, after one round to warm up. A side is given its caller's number.
pub async fn compare(
    round: Duration,
    callers: usize,
    first: impl AsyncFn(usize) -> Result<()>,
    second: impl AsyncFn(usize) -> Result<()>,
) -> Result<[Speed; 2]> {
    let mut rounds = Vec::new();
    for _ in 0..=ROUNDS {
        rounds.push([speed(round, callers, &first).await?, speed(round, callers, &second).await?]);
    }
    let middle =
        |side: usize, figure: fn(Speed) -> f64| median(rounds[1..].iter().map(|round| figure(round[side])).collect());
    Ok([0, 1].map(|side| Speed {
        median_ms: middle(side, |speed| speed.median_ms),
        per_second: middle(side, |speed| speed.per_second),
    }))
}

/// Each caller makes its next call as soon as the last has returned.
pub async fn speed(round: Duration, callers: usize, call: &impl AsyncFn(usize) -> Result<()>) -> Result<Speed> {
    let began = Instant::now();
    let timed = |caller| async move { seconds(call(caller)).await.map(|seconds| (caller, seconds)) };
    let mut calls: FuturesUnordered<_> = (0..callers).map(timed).collect();
    let mut times = Vec::new();
    while let Some((caller, seconds)) = calls.next().await.transpose()? {
        times.push(seconds * 1000.0);
        if began.elapsed() < round || times.len() < LEAST_CALLS {
            calls.push(timed(caller));
        }
    }
    Ok(Speed { per_second: times.len() as f64 / began.elapsed().as_secs_f64(), median_ms: median(times) })
}
