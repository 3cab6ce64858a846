//! The ports, on the file and memory backends.

#[path = "../../../examples/agent_loop/main.rs"]
#[expect(dead_code, reason = "the tests stand in for its `main`")]
mod agent_loop;
mod differential;
#[path = "../../../examples/fixture_test.rs"]
mod fixture_test;
mod on_disk;
mod resuming;
mod script;

use sheafdb::testing::{Throwaway, conformance};

#[test]
fn the_file_backend_conforms() {
    conformance::run(Throwaway::on_disk);
}

#[test]
fn the_memory_backend_conforms() {
    conformance::run(Throwaway::in_memory);
}
