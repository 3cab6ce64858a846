//! A `sheaf append` that is kept busy.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::support::Sandbox;

/// How long a test waits for what must happen. It says nothing of speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// It appends `{"n":0}`, `{"n":1}` and so on.
pub struct BusyWriter {
    pub process: Child,
    acknowledged: Arc<AtomicUsize>,
    is_finishing: Arc<AtomicBool>,
    listener: Option<JoinHandle<()>>,
}

impl BusyWriter {
    pub fn start(sandbox: &Sandbox, chat: &str) -> Self {
        let mut process = sandbox.command(&["--json", "append", chat]).spawn().unwrap();
        let (mut stdin, stdout) = process.stdin.take().zip(process.stdout.take()).unwrap();
        let (acknowledged, is_finishing) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (count, finishing) = (acknowledged.clone(), is_finishing.clone());
        let listener = std::thread::spawn(move || {
            let mut replies = BufReader::new(stdout).lines();
            let mut send = |number: usize| writeln!(stdin, "{{\"n\":{number}}}").is_ok();
            // It stays a few lines ahead, so that the command never waits for input.
            (0..4).for_each(|number| _ = send(number));
            while !finishing.load(SeqCst) && replies.next().is_some() && send(count.fetch_add(1, SeqCst) + 4)
            {
            }
            drop(stdin);
            count.fetch_add(replies.count(), SeqCst);
        });
        let writer = Self { process, acknowledged, is_finishing, listener: Some(listener) };
        writer.await_progress();
        writer
    }

    pub fn await_progress(&self) {
        let (began, before) = (Instant::now(), self.acknowledged.load(SeqCst));
        while self.acknowledged.load(SeqCst) < before + 2 {
            assert!(began.elapsed() < PATIENCE, "the writer does not get on");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Lets it end, and returns how many messages it has acknowledged.
    pub fn finish(mut self) -> usize {
        self.is_finishing.store(true, SeqCst);
        self.listener.take().unwrap().join().unwrap();
        assert!(self.process.wait().unwrap().success());
        self.acknowledged.load(SeqCst)
    }
}

impl Drop for BusyWriter {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Whether the log of `chat` has each of a busy writer's first `count` messages once, and nothing else.
#[track_caller]
pub fn assert_has_all(sandbox: &Sandbox, chat: &str, count: usize) {
    let log =
        std::fs::read_to_string(sandbox.path(&format!("data/default/conversations/{chat}/messages.jsonl")));
    let number =
        |line: &str| line.parse::<serde_json::Value>().unwrap()["body"]["n"].as_u64().unwrap() as usize;
    assert!(log.unwrap().lines().map(number).eq(0..count));
    assert!(sandbox.json(&["check"], "").is_empty());
}
