use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::machine::Fault;
use super::run::{Trial, run};
use super::setup::Verdict;
use super::system::System;
use super::workload::{Workload, workloads};
use super::{obstacles, scenarios};
use crate::backend::file::disk::Flush;

/// The number of workloads in a long run.
fn long() -> Option<usize> {
    std::env::var("SHEAF_SIMULATE").ok().map(|count| count.parse().expect("SHEAF_SIMULATE is a number"))
}

fn seeded(seed: u64) -> impl Iterator<Item = Workload> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let mut next = move || workloads().new_tree(&mut runner).unwrap().current();
    System::ALL.into_iter().cycle().map(move |system| Workload { system, ..next() })
}

#[test]
fn a_power_cut_at_any_call_loses_no_acknowledged_commit_and_shows_no_half_one() {
    let mut crash_states = 0;
    for workload in seeded(1).take(long().unwrap_or(5)) {
        let tally =
            run(&workload, Trial::default()).unwrap_or_else(|problem| panic!("{problem}\nin {workload:?}"));
        crash_states += tally.crash_states;
    }
    println!("{crash_states} crash states");
    assert!(crash_states > 1000);
}

/// A quick run takes a sample of the calls; a long one takes each.
fn at_every_call(fault: Fault, seed: u64) {
    let (mut runs, mut crash_states) = (0, 0);
    for (index, workload) in
        seeded(seed).take(long().map_or(0, |count| count / 40).max(System::ALL.len())).enumerate()
    {
        let never = Trial { fault: Some((usize::MAX / 2, fault)), ..Trial::default() };
        let calls = run(&workload, never).unwrap().calls;
        for at in (1 + index % 2..=calls).step_by(if long().is_some() { 1 } else { calls / 30 }) {
            let tally = run(&workload, Trial { fault: Some((at, fault)), ..Trial::default() });
            crash_states += tally
                .unwrap_or_else(|problem| panic!("{problem}\n{fault:?} at {at} in {workload:?}"))
                .crash_states;
            runs += 1;
        }
    }
    println!("{fault:?}: {runs} runs, {crash_states} crash states");
    assert!(runs > 100);
}

#[test]
fn a_kill_at_any_call_harms_no_other_writer() {
    at_every_call(Fault::Kill, 2);
}

#[test]
fn any_call_may_fail_once() {
    at_every_call(Fault::FailOnce, 3);
}

#[test]
fn calls_may_fail_for_good_from_any_one_on() {
    at_every_call(Fault::FailForGood, 4);
}

#[test]
fn the_disk_may_fill_at_any_call() {
    at_every_call(Fault::DiskFull, 5);
}

#[test]
fn a_process_may_be_stopped_at_any_call() {
    at_every_call(Fault::Stop, 6);
}

#[test]
fn any_file_may_refuse_changes_for_a_while() {
    at_every_call(Fault::Refuse(300), 7);
}

#[test]
fn any_file_may_refuse_changes_for_good() {
    at_every_call(Fault::Refuse(usize::MAX), 8);
}

/// Declares a test for each flush, and fails to compile if one is missing.
macro_rules! omissions {
    ($($flush:ident: $test:ident by $check:expr;)*) => {
        const _: fn(Flush) = |($(Flush::$flush)|*)| {};
        $(
            #[test]
            fn $test() {
                let check: fn(Option<Flush>) -> Verdict = $check;
                println!("{}", check(Some(Flush::$flush)).expect_err("nothing was lost"));
            }
        )*
    };
}

fn random_workloads(omitted: Option<Flush>) -> Verdict {
    seeded(1).take(200).try_for_each(|workload| run(&workload, Trial { fault: None, omitted }).map(drop))
}

omissions! {
    Commit: omitting_the_commit_flush_is_noticed by random_workloads;
    Epoch: omitting_the_epoch_flush_is_noticed by scenarios::revert_after_a_checkpoint;
    File: omitting_the_file_flush_is_noticed by random_workloads;
    Directory: omitting_the_directory_flush_is_noticed by random_workloads;
    Drive: omitting_the_flush_of_the_drives_cache_is_noticed by random_workloads;
    Wiped: omitting_the_flush_of_a_wiped_journal_is_noticed by scenarios::erasure;
    Saved: omitting_the_flush_of_saved_records_is_noticed by obstacles::power_cut_while_held_up;
    Copied: omitting_the_flush_of_a_copy_is_noticed by scenarios::file_without_hard_links;
    Many: omitting_the_file_system_flush_is_noticed by random_workloads;
    JournalName: omitting_the_flush_of_the_journals_name_is_noticed by random_workloads;
    RootName: omitting_the_flush_of_the_stores_name_is_noticed by random_workloads;
    Marker: omitting_the_marker_flush_is_noticed by random_workloads;
    Staged: omitting_the_flush_of_staged_content_is_noticed by scenarios::fork;
    StagedName: omitting_the_flush_of_a_staged_name_is_noticed by scenarios::fork;
    Replay: omitting_the_flush_before_replay_is_noticed by scenarios::recovery_of_an_unflushed_record;
    Orphans: omitting_the_flush_after_losing_the_journal_is_noticed by scenarios::private_directory_removed;
    Unopenable: omitting_the_flush_for_an_unopenable_file_is_noticed by scenarios::unopenable_file;
    Rewritten: omitting_the_flush_of_a_rewritten_log_is_noticed by scenarios::torn_tail;
    Aside: omitting_the_flush_of_bytes_set_aside_is_noticed by scenarios::torn_tail;
    AsideName: omitting_the_flush_of_their_name_is_noticed by scenarios::torn_tail;
}
