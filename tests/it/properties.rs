//! Seeded property tests, which call the library itself.

mod parsers;
mod planner;
mod solver;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner};

fn runner(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// Tries the same cases on every run, and shrinks one that fails.
#[track_caller]
fn holds<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value) -> TestCaseResult) {
    runner(cases).run(&strategy, property).unwrap_or_else(|failure| panic!("{failure}"));
}

/// Values of `strategy`, to see what kinds of case it makes.
fn samples<S: Strategy>(cases: u32, strategy: S) -> Vec<S::Value> {
    let mut runner = runner(cases);
    (0..cases).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}
