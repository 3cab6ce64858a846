//! Whether Sheaf's costs stay flat as a store grows, and how much memory it takes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sheafdb::{ExportFormat, ImportOptions, NewMessage, Session, Store, Upload};

use super::{Bench, Scratch, USER, chat_ids, import, perspectives, timed};
use crate::engine::Setup;
use crate::report::{self, Target};
use crate::sheaf::Sheaf;

const FLAT: Target = Target::AtMost(1.5);
const MEMORY_LIMIT: u64 = 64_000_000;

pub fn growth(bench: &Bench) -> Result<()> {
    report::head("Growth", "Large", "Small");
    let (long, short) = (chat_of(bench, bench.size(1_000_000))?, chat_of(bench, 1000)?);
    for (task, name) in [("append", "append"), ("keyed", "append with an external id"), ("last", "last 50")] {
        let name = format!("{name}, 1,000,000 messages against 1,000");
        let again = |directory: &Path| {
            let store = Store::open(directory)?;
            timed(200, || (0..200).try_for_each(|_| operate(bench, &store, task)))
        };
        report::row(&name, &bench.compare(|| again(&long), || again(&short))?, FLAT);
        let times = bench.compare(|| time_in_child(task, &long), || time_in_child(task, &short))?;
        report::row("the same, once in a new process", &times, FLAT);
    }

    let (many, few) = (sessions(bench, bench.size(100_000))?, sessions(bench, 1000)?);
    let times = bench.compare(|| time_in_child("cached", &many), || time_in_child("cached", &few))?;
    report::row("open and cached first page, 100,000 sessions against 1,000", &times, Target::AtMost(3.0));
    let times = bench.compare(|| time_in_child("checked", &many), || parse_every_session(&many))?;
    report::row(
        "open and checked first page, against parsing every `session.json`",
        &times,
        Target::AtMost(0.5),
    );
    let piled_up = perspectives::claims_after(bench, bench.size(30_000))?;
    let times = bench.compare(piled_up, perspectives::claims_after(bench, 0)?)?;
    report::row("claim and complete, after 30,000 finished items against none", &times, FLAT);

    report::memory_head();
    let added = in_child("index", &many)?.1.saturating_sub(in_child("index", &few)?.1);
    let per_session = added / bench.size(100_000).saturating_sub(1000).max(1) as u64;
    report::memory_row("each indexed session", per_session, 1000);
    let scratch = bench.directory()?;
    import::write_chats(bench, &File::create(scratch.join("chats.jsonl"))?, bench.size(5000))?;
    for (task, name, store) in [
        ("import", "import 1,000,000 messages", &scratch),
        ("export", "export a chat of 1,000,000 messages", &long),
        ("stream", "stream that chat", &long),
        ("backup", "back it up", &long),
        ("backup", "back up 100,000 sessions", &many),
        ("upload", "stream 1 GB in and out", &scratch),
    ] {
        report::memory_row(name, in_child(task, store)?.1, MEMORY_LIMIT);
    }
    Ok(())
}

/// A closed store with one chat, whose messages all have external ids, and whose index of those is built.
fn chat_of(bench: &Bench, count: usize) -> Result<Scratch> {
    let fixture = bench.store::<Sheaf>(Setup::default(), 1, 1)?;
    let messages = fixture.engine.0.messages(&fixture.chats[0]);
    let message =
        |at: usize| NewMessage::new(bench.corpus.body(at).clone()).external_id(format!("event-{at}"));
    for start in (0..count).step_by(4000) {
        messages.append_all((start..count.min(start + 4000)).map(message))?;
    }
    ensure!(messages.append(message(0))?.duplicate);
    Ok(fixture.directory)
}

/// A closed store that has been listed before.
fn sessions(bench: &Bench, count: usize) -> Result<Scratch> {
    let fixture = bench.store::<Sheaf>(Setup::default(), count, count.div_ceil(1000))?;
    // A file that has just been written is read again by every listing, in case it changes within the same tick.
    std::thread::sleep(Duration::from_secs(3));
    operate(bench, &fixture.engine.0, "checked")?;
    Ok(fixture.directory)
}

fn parse_every_session(store: &Path) -> Result<Duration> {
    timed(1, || {
        for folder in fs::read_dir(store.join("default/conversations"))? {
            serde_json::from_slice::<Session>(&fs::read(folder?.path().join("session.json"))?)?;
        }
        Ok(())
    })
}

fn operate(bench: &Bench, store: &Store, task: &str) -> Result<()> {
    let (chat, sidebar) = (&chat_ids(1)[0], store.sessions().headers().user(USER).limit(50));
    let (messages, message) = (store.messages(chat), NewMessage::new(bench.corpus.body(0).clone()));
    match task {
        "append" => ensure!(!messages.append(message)?.duplicate),
        "keyed" => ensure!(!messages.append(message.external_id(store.new_id::<String>()))?.duplicate),
        "last" => ensure!(messages.last(50)?.len() == 50),
        "cached" => ensure!(sidebar.cached().fetch()?.len() == 50),
        "checked" | "index" => ensure!(sidebar.fetch()?.len() == 50),
        "export" => ensure!(store.export(chat, ExportFormat::OpenAi, BufWriter::new(io::sink()))?.is_empty()),
        "stream" => ensure!(
            messages.stream(..)?.try_fold(0, |_, next| next.map(|it| it.seq))? == messages.last_seq()?
        ),
        "upload" => {
            let size = bench.size(1_000_000_000) as u64;
            let upload = store.uploads().add(Upload::default(), io::repeat(7).take(size))?;
            ensure!(io::copy(&mut store.uploads().open(&upload.id)?, &mut io::sink())? == size);
        }
        _ => bail!("there is no task {task:?}"),
    }
    Ok(())
}

/// Opens the store, does `task`, and prints the nanoseconds that took and the process's peak memory.
pub fn be_child(bench: &Bench, task: &str, directory: &Path) -> Result<()> {
    let began = Instant::now();
    let store = Store::open(directory)?;
    match task {
        "import" => store.import(
            "chats",
            File::open(directory.join("chats.jsonl"))?,
            &ImportOptions::default(),
            drop,
        )?,
        "backup" => _ = store.backup(directory.with_extension("tar.zst"), drop)?,
        task => operate(bench, &store, task)?,
    }
    let (time, status) = (began.elapsed(), fs::read_to_string("/proc/self/status")?);
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).context("no VmHWM")?;
    println!("{} {}", time.as_nanos(), peak.parse::<u64>()? * 1024);
    Ok(())
}

fn in_child(task: &str, store: &Path) -> Result<(Duration, u64)> {
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.args(std::env::args_os().skip(1)).args(["--child", task]).arg(store).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (time, peak) = printed
        .trim()
        .split_once(' ')
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok((Duration::from_nanos(time.parse()?), peak.parse()?))
}

fn time_in_child(task: &str, store: &Path) -> Result<Duration> {
    in_child(task, store).map(|(time, _)| time)
}
