//! The `sheaf` command.

fn main() -> std::process::ExitCode {
    sheafdb_cli::run(std::env::args_os()).into()
}
