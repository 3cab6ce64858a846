//! The ports, on the file and memory backends.

#[path = "../../../examples/agent_loop/agent.rs"]
mod agent;
mod differential;
#[path = "../../../examples/fixture_test.rs"]
mod fixture_test;
#[path = "../../../examples/agent_loop/model.rs"]
mod model;
mod on_disk;
mod resuming;
pub mod script;

use sheafdb::testing::{Throwaway, conformance};

#[test]
fn the_file_backend_conforms() {
    conformance::run(Throwaway::on_disk);
}

#[test]
fn the_memory_backend_conforms() {
    conformance::run(Throwaway::in_memory);
}
