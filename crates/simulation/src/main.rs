//! A seeded simulation of loads under faults. `docs/guarantees.md` says what it checks.
//!
//! `simulate FIRST..END` runs those seeds on every core, and `simulate SEED` shows what happens in one.

mod actors;
mod audit;
mod catalog;
mod derived;
mod dropping;
mod gate;
mod store;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::actors::Story;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Checked<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Planning recurses deeply in a debug build.
const STACK_SIZE: usize = 64 << 20;

fn main() -> ExitCode {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let seeds = match argument.split_once("..") {
        Some((first, end)) => first.parse().and_then(|first| Ok(first..end.parse()?)),
        None => argument.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    };
    let Ok(seeds) = seeds else {
        eprintln!("Usage: simulate FIRST..END, or simulate SEED");
        return ExitCode::from(2);
    };
    let stories = run_all(seeds.clone());
    let mut counts = BTreeMap::<_, u64>::new();
    for (seed, story) in &stories {
        story.counts.iter().for_each(|(name, count)| *counts.entry(name).or_default() += count);
        story.lines.iter().filter(|_| stories.len() == 1).for_each(|line| println!("{line}"));
        story.failure.iter().for_each(|failure| println!("`simulate {seed}` fails: {failure}"));
    }
    counts.iter().for_each(|(name, count)| println!("{count:>9} {name}"));
    let passed = stories.values().filter(|story| story.failure.is_none()).count();
    println!("{passed} of {} seeds passed", seeds.clone().count());
    if passed == seeds.count() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_all(seeds: Range<u64>) -> BTreeMap<u64, Story> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let own = std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)));
        own.map(|seed| (seed, actors::run(seed))).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = |_| std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work);
        let threads: Vec<_> = (0..cores).flat_map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join()).flatten().collect()
    })
}

#[test]
fn the_first_seeds_lose_nothing() {
    let stories = run_all(0..24);
    let failures: Vec<_> = stories.iter().filter_map(|(seed, story)| Some((seed, story.failure.as_ref()?))).collect();
    assert_eq!((stories.len(), failures), (24, Vec::new()));
    let others =
        [store::LOG_CLEANED, "INSERT beside a DROP: TABLE_DROPPED", "refresh with state: succeeded"].into_iter();
    let others = others.chain(store::FEATURE_FILES.map(|(_, event)| event)).map(str::to_owned);
    for event in gate::Fault::ALL.map(gate::Fault::name).into_iter().chain(others) {
        assert!(stories.values().any(|story| story.counts.contains_key(&event)), "{event} never happened");
    }
}

#[test]
fn rare_interleavings_lose_nothing() {
    let a_repeated_commit_whose_fate_cannot_be_looked_up = [39_427, 41_383, 54_979];
    let metadata_deleted_before_it_is_read = 49_400;
    for seed in a_repeated_commit_whose_fate_cannot_be_looked_up.into_iter().chain([metadata_deleted_before_it_is_read])
    {
        assert_eq!(run_all(seed..seed + 1)[&seed].failure, None, "seed {seed}");
    }
}

#[test]
fn a_seed_tells_the_same_story_again() {
    let [first, second] = [(); 2].map(|()| run_all(0..3).into_values().map(|story| story.lines).collect::<Vec<_>>());
    assert_eq!(first, second);
}
