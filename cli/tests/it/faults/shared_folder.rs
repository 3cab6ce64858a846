//! A store that is seen through two mounts which share no locks, as by a container and its host.

use super::mounts::Mount;
use super::writer::{BusyWriter, assert_has_all};
use crate::support::{Sandbox, assert_ends};

/// Runs `test` with the sandbox to write in, and the store's location as the other side sees it. Each side has a turn.
fn from_each_side(test: impl Fn(&Sandbox, &str)) {
    let host = tempfile::tempdir().unwrap();
    let Some(mount) = Mount::shared_folder(host.path()) else { return };
    for (here, there) in [(host.path(), &*mount.path()), (&*mount.path(), host.path())] {
        let sandbox = Sandbox::within(here);
        sandbox.json(&["new", "--id", "a"], "");
        test(&sandbox, there.join(sandbox.path("data").strip_prefix(here).unwrap()).to_str().unwrap());
    }
}

#[test]
fn reading_on_the_other_side_has_no_effect_on_a_writer() {
    from_each_side(|sandbox, other_side| {
        let writer = BusyWriter::start(sandbox, "a");
        for _ in 0..5 {
            for read in [&["ls"][..], &["show", "a", "--last", "1"], &["stats"]] {
                assert!(!sandbox.json(&[&["--data", other_side], read].concat(), "").is_empty());
            }
            sandbox.json(&["--data", other_side, "search", "absent"], "");
            writer.await_progress();
        }
        assert_has_all(sandbox, "a", writer.finish());
    });
}

#[test]
fn a_second_writer_is_refused_until_the_first_has_closed() {
    from_each_side(|sandbox, other_side| {
        let writer = BusyWriter::start(sandbox, "a");
        let second = ["--data", other_side, "new", "--id", "b"];
        assert_ends(&sandbox.run(&second, ""), 1, "has a writer on another mount");
        writer.await_progress();
        let acknowledged = writer.finish();
        sandbox.json(&second, "");
        assert_has_all(sandbox, "a", acknowledged);
    });
}
