use sheafdb::testing::{Throwaway, difference};
use sheafdb::*;

use super::frozen;
use crate::faults::site::{LOG, Site, texts};

fn copy(from: &Store, to: &Store, options: CopyOptions) -> Copied {
    from.copy_to(to, &options, |_| {}).unwrap()
}

#[test]
fn a_copy_that_was_stopped_goes_on_where_it_was() {
    let (from, to) = (frozen::open(), Throwaway::on_disk(Store::options()));
    let stopped = || {
        from.copy_to(&to, &CopyOptions::default(), |so_far| assert!(so_far.copied < 6, "stopped on purpose"))
    };
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(stopped)).unwrap_err();
    let rest = copy(&from, &to, CopyOptions::default());
    assert!(rest.unchanged >= 6 && rest.copied > 0 && rest.copied + rest.unchanged == rest.folders);
    assert_eq!(difference(&from, &to).unwrap(), "");
}

#[test]
fn only_the_sections_named_are_copied() {
    let to = Store::memory();
    copy(
        &frozen::open(),
        &to,
        CopyOptions { sections: vec![Section::Uploads, Section::Workflows], overwrite: false },
    );
    let kinds = to.stats().unwrap().kinds.into_iter().map(|sum| sum.kind);
    assert_eq!(Vec::from_iter(kinds), ["uploads", "workflow-runs", "workflows"]);
}

#[test]
fn what_the_target_has_differently_is_replaced_only_when_asked() {
    let (from, to) = (Site::with_chats(&["a", "b"]), Site::with_chats(&["a"]));
    let (from, to) = (from.open(), to.open());
    to.todos("a").save(TodoList::from_iter(["Its own"])).unwrap();
    let copied = copy(&from, &to, CopyOptions::default());
    assert_eq!((copied.copied, &*copied.left_out[0].path), (1, "default/conversations/a"));
    assert!(to.todos("a").get().unwrap().is_some());
    copy(&from, &to, CopyOptions { overwrite: true, ..CopyOptions::default() });
    assert_eq!(difference(&from, &to).unwrap(), "");
}

#[test]
fn a_log_as_an_editor_saved_it_is_copied_and_a_damaged_one_is_named() {
    let (site, to) = (Site::with_chats(&["a", "b"]), Store::memory());
    site.save("a", LOG, format!("\u{feff}{}", site.read("a", LOG).replace('\n', "\r\n\r\n")));
    site.save("b", LOG, site.read("b", LOG) + "{torn");
    let copied = copy(&site.open(), &to, CopyOptions::default());
    assert_eq!((copied.copied, copied.left_out.len(), copied.left_out[0].line), (1, 1, Some(4)));
    assert_eq!(texts(&to, "a"), ["one", "two", "three"]);
}

#[test]
fn a_write_to_the_source_during_the_copy_is_reported() {
    let (site, to) = (Site::with_chats(&["a", "b"]), Store::memory());
    let from = site.open();
    let copied = from.copy_to(&to, &CopyOptions::default(), |_| {
        _ = from.messages("a").append(NewMessage::user("late")).unwrap()
    });
    assert!(copied.unwrap().left_out[0].problem.contains("written to meanwhile"));
}

#[test]
fn overwriting_erases_what_was_purged_and_names_what_was_deleted() {
    let (from, site) = (Site::with_chats(&["a", "b"]), Site::empty());
    let (from, to) = (from.open(), site.open());
    from.messages("a").append(NewMessage::user("secret")).unwrap();
    copy(&from, &to, CopyOptions::default());
    from.messages("a").purge(4..).and_then(|()| from.sessions().delete("b")).unwrap();
    let copied = copy(&from, &to, CopyOptions { overwrite: true, ..CopyOptions::default() });
    assert_eq!((&*copied.left_out[0].path, site.holders_of("secret")), ("default/conversations/b", vec![]));
}

#[test]
#[cfg(feature = "migrate")]
fn a_migration_is_neither_skipped_by_a_copy_nor_repeated_after_a_repair() {
    let migrations = Migrations::from_sources([("5_tag", "# kind: session\n.tags += [\"old\"]")]).unwrap();
    let (site, to) = (Site::with_chats(&["a"]), Store::memory());
    let from = site.open();
    to.migrate(&migrations).unwrap();
    assert!(
        from.copy_to(&to, &CopyOptions::default(), |_| {}).unwrap_err().to_string().contains("migration 5")
    );
    from.migrate(&migrations).unwrap();
    std::fs::write(site.root().join("default/migrations/chats/5/migration.json"), "<<<<").unwrap();
    from.repair().unwrap();
    assert!(from.migrate(&migrations).unwrap_err().to_string().contains("is missing"));
}
