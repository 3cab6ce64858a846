//! No folder is made of a location that is not meant as one.

use std::fs;

use crate::support::Sandbox;

fn made(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.path("")).unwrap().count()
}

#[test]
fn a_memory_store_or_a_connection_string_makes_no_folder() {
    let sandbox = Sandbox::new();
    sandbox.json(&["--data", ":memory:", "new"], "");
    for location in ["host=localhost password=hunter2", "Server=localhost;Password=hunter2", "~/x"] {
        let route = format!("uploads={location}");
        for option in [["--data", location], ["--route", &route], ["--pgvector", location]] {
            let outcome = sandbox.run(&[&option[..], &["new"]].concat(), "");
            assert!(outcome.status == 1 && !outcome.stderr.contains("hunter2"), "{outcome:?}");
        }
        assert_eq!(sandbox.run(&["--data", ":memory:", "copy", "--to", location], "").status, 1);
    }
    assert_eq!(made(&sandbox), 0);
}

#[test]
fn a_folder_of_such_a_name_is_made_with_a_leading_dot_and_then_opens_without_it() {
    let sandbox = Sandbox::new();
    let names = ["host=x", "~", ":memory:", "sqlite:x.db"];
    for name in names.into_iter().filter(|name| cfg!(unix) || !name.contains(':')) {
        sandbox.json(&["--data", &format!("./{name}"), "new"], "");
        assert_eq!(sandbox.json(&["--data", name, "ls"], "").len(), 1, "{name}");
    }
}
