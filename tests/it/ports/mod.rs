//! The ports, on the file and memory backends.

use sheafdb::testing::{Throwaway, conformance};

#[test]
fn the_file_backend_conforms() {
    conformance::run(Throwaway::on_disk);
}

#[test]
fn the_memory_backend_conforms() {
    conformance::run(Throwaway::in_memory);
}
