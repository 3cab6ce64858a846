//! A location that is not meant as a folder does not become one. Relative names that may make a folder are tried
//! through the command, which has a working directory of its own.

use std::fs;

use sheafdb::{Access, Error, Section, Store};

use super::site::Site;

/// Nothing is made or connected to, even if one is not refused: the store would have to exist.
const MISTAKEN: [&str; 16] = [
    "host=localhost password=hunter2",
    "user = ada password = 'hunter2://x'",
    "Server=localhost;Password=hunter2",
    "Data Source=x;Pwd=hunter2",
    "sqlite:///hunter2.db",
    "sqlite:hunter2.db",
    "file:hunter2.db?mode=memory",
    "postgres:/ada:hunter2@localhost/x",
    "postgres:\\ada:hunter2@localhost\\x",
    "postgresql+psycopg://ada:hunter2@localhost/x",
    "jdbc:postgresql://localhost/x?password=hunter2",
    "\"postgres://ada:hunter2@localhost/x\"",
    "ada:hunter2@localhost/x",
    "~/x",
    "$HOME/x",
    " ",
];

#[track_caller]
fn assert_refused(opened: sheafdb::Result<Store>, location: &str) {
    let error = opened.expect_err(location);
    assert!(matches!(error, Error::Invalid(_)) && !format!("{error:?}").contains("hunter2"), "{error}");
}

#[test]
fn what_is_meant_for_a_database_or_a_shell_is_refused_without_its_password() {
    for location in MISTAKEN {
        assert_refused(Store::options().access(Access::Write).open(location), location);
    }
}

#[test]
fn a_bad_route_is_refused_before_the_store_is_made() {
    let site = Site::empty();
    let file = site.outside().join("chat.db");
    fs::write(&file, "SQLite format 3").unwrap();
    Store::options().route(Section::Uploads, &file).open(site.root()).unwrap_err();
    for location in MISTAKEN {
        let options = Store::options().access(Access::Write).route(Section::Uploads, location);
        assert_refused(options.open(site.root()), location);
    }
    assert!(!site.root().exists());
}

#[test]
fn a_file_is_refused_and_left_as_it_is() {
    let site = Site::empty();
    fs::write(site.root(), "SQLite format 3").unwrap();
    let error = Store::open(site.root()).unwrap_err();
    assert!(error.to_string().contains("is a file, but a store is a folder"), "{error}");
    assert_eq!(fs::read_to_string(site.root()).unwrap(), "SQLite format 3");
}

#[test]
fn the_usual_names_of_memory_are_memory_stores() {
    for location in ["memory:", ":memory:", "file::memory:"] {
        Store::options().access(Access::Write).open(location).unwrap();
    }
}

#[test]
fn paths_with_colons_and_equals_signs_are_folders() {
    for location in
        [r"C:\absent", "C://absent", r"\\?\C:\absent", "./host=x", "../a://b", "user=ada", "run:1"]
    {
        let error = Store::options().access(Access::Write).open(location).unwrap_err();
        assert!(matches!(error, Error::NotFound { .. } | Error::Io { .. }), "{location}: {error}");
    }
}
