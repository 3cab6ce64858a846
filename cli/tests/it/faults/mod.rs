//! Commands that run at once, and are killed.

#[cfg(target_os = "linux")]
mod disks;
#[cfg(target_os = "linux")]
mod held_files;
mod locations;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod shared_folder;
mod steps;
#[cfg(unix)]
mod stopped;
#[cfg(unix)]
mod writer;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::Sandbox;

const BATCH: usize = 3;

/// Feeds batches to `sheaf append`, and kills it after some acknowledgements if asked to. Returns those that it gave.
fn append(sandbox: &Sandbox, writer: &str, batches: usize, kill_after: Option<usize>) -> Vec<Value> {
    let mut child = sandbox.command(&["--json", "append", "a"]).spawn().unwrap();
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).unwrap();
    let line = |batch| json!(vec![json!({"writer": writer, "batch": batch}); BATCH]);
    let input: String = (0..batches).map(|batch| format!("{}\n", line(batch))).collect();
    std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    let mut acknowledged = Vec::new();
    for line in BufReader::new(stdout).lines() {
        acknowledged.extend(serde_json::from_str::<Value>(&line.unwrap()));
        if Some(acknowledged.len()) == kill_after {
            child.kill().unwrap();
        }
    }
    assert!(child.wait().unwrap().success() || kill_after.is_some());
    acknowledged
}

/// Runs eight writers, checks the chat against what they acknowledged, and returns how many messages it has.
fn with_eight(write: impl Fn(&Sandbox, u64) -> Vec<Value> + Sync) -> usize {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "--id", "a"], "");
    let (sandbox, write) = (&sandbox, &write);
    let acknowledged = std::thread::scope(|scope| {
        let writers = [0, 1, 2, 3, 4, 5, 6, 7].map(|writer| scope.spawn(move || write(sandbox, writer)));
        writers.map(|writer| writer.join().unwrap()).concat()
    });
    let messages = sandbox.json(&["show", "a"], "");
    assert!(messages.iter().zip(1..).all(|(message, seq)| message["seq"] == seq));
    for acknowledgement in acknowledged {
        assert_eq!(
            messages[acknowledgement["seq"].as_u64().unwrap() as usize - 1]["id"],
            acknowledgement["id"]
        );
    }
    let mut next = BTreeMap::new();
    for batch in messages.chunks(BATCH) {
        assert!(
            batch.len() == BATCH && batch.iter().all(|message| message["body"] == batch[0]["body"]),
            "{batch:?}"
        );
        let expected = next.entry(batch[0]["body"]["writer"].to_string()).or_insert(0);
        assert_eq!(batch[0]["body"]["batch"], *expected);
        *expected += 1;
    }
    assert!(sandbox.json(&["check"], "").is_empty());
    messages.len()
}

#[test]
fn eight_appends_to_one_chat_lose_nothing_and_leave_no_gap() {
    assert_eq!(
        with_eight(|sandbox, writer| append(sandbox, &writer.to_string(), 200, None)),
        8 * 200 * BATCH
    );
}

#[test]
fn appends_killed_at_random_lose_nothing_acknowledged_and_show_no_part_of_a_batch() {
    let stored = with_eight(|sandbox, writer| {
        let mut random = fastrand::Rng::with_seed(writer);
        let life = |life| append(sandbox, &format!("{writer}.{life}"), 5000, Some(random.usize(1..60)));
        (0..12).flat_map(life).collect()
    });
    assert!(stored < 8 * 12 * 5000 * BATCH, "no writer was killed");
}
