//! A throwaway Postgres server, and a PgBouncer in front of it.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2";
#[cfg(unix)]
const NOBODY: u32 = 65534;

/// Says that a test was skipped, past the capture of its output. Under CI that is a failure.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "{missing} is missing");
    writeln!(std::io::stderr(), "SKIPPED {}: {missing} is missing", std::thread::current().name().unwrap())
        .ok()
        .and(None)
}

fn find(program: &str) -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let mut directories = env::split_paths(&env::var_os("PATH")?)
        .collect::<Vec<_>>()
        .into_iter()
        .chain(debian)
        .chain(["/usr/sbin".into()]);
    let program = Path::new(program).with_extension(env::consts::EXE_EXTENSION);
    directories.find_map(|directory| Some(directory.join(&program)).filter(|path| path.is_file()))
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The URL of a database, with a schema in it that nothing has used.
pub fn fresh(url: &str) -> String {
    format!("{url}{}schema=test_{:016x}", if url.contains('?') { '&' } else { '?' }, fastrand::u64(..))
}

/// Runs `test` with the URL in `SHEAF_TEST_POSTGRES_URL`, or else that of a throwaway server.
pub fn with_database(test: impl FnOnce(&str)) {
    match env::var("SHEAF_TEST_POSTGRES_URL") {
        Ok(url) => test(&url),
        Err(_) => _ = Cluster::start().map(|cluster| test(&cluster.url())),
    }
}

pub struct Cluster {
    directory: TempDir,
    port: u16,
    pooler: Option<Child>,
}

impl Cluster {
    pub fn start() -> Option<Self> {
        find("initdb").or_else(|| skip("initdb, from PostgreSQL,"))?;
        let cluster = Self { directory: tempfile::tempdir().unwrap(), port: free_port(), pooler: None };
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(cluster.directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::write(cluster.path("password"), PASSWORD).unwrap();
        cluster.run(
            "initdb",
            "-D data -U sheaf -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync",
        );
        cluster.configure(&format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''",
            cluster.port
        ));
        cluster.resume();
        Some(cluster)
    }

    pub fn url(&self) -> String {
        url_of(self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Takes effect at the next start.
    pub fn configure(&self, settings: &str) {
        writeln!(
            fs::File::options().append(true).open(self.path("data/postgresql.conf")).unwrap(),
            "{settings}"
        )
        .unwrap();
    }

    pub fn resume(&self) {
        self.run("pg_ctl", "-D data -l log -w start");
    }

    /// Without a checkpoint, as in a crash.
    pub fn stop(&self) {
        self.run("pg_ctl", "-D data -m immediate -w stop");
    }

    /// Starts a PgBouncer in transaction mode, and returns its URL.
    pub fn pooled_url(&mut self) -> Option<String> {
        find("pgbouncer").or_else(|| skip("pgbouncer"))?;
        let (port, began) = (free_port(), Instant::now());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\npool_mode = transaction\nserver_round_robin = 1\nauth_type = scram-sha-256\nauth_file = users\n",
            self.port
        );
        fs::write(self.path("pgbouncer.ini"), settings).unwrap();
        fs::write(self.path("users"), format!("\"sheaf\" \"{PASSWORD}\"\n")).unwrap();
        self.pooler =
            Some(self.command("pgbouncer").arg("pgbouncer.ini").stderr(Stdio::null()).spawn().unwrap());
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(began.elapsed() < Duration::from_secs(60), "PgBouncer does not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        Some(url_of(port))
    }

    /// What `psql` prints.
    pub fn sql(&self, sql: &str) -> String {
        let output = self.command("psql").args([&self.url(), "-qAtc", sql]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub fn run(&self, program: &str, args: &str) {
        let output = self.command(program).args(args.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}\n{:?}", fs::read_to_string(self.path("log")));
    }

    /// The servers refuse to run as root.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(find(program).unwrap_or_else(|| Path::new(program).into()));
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            use std::os::unix::process::CommandExt;
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.directory.path()).env("HOME", self.directory.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = self.pooler.take().map(|mut pooler| pooler.kill().and_then(|()| pooler.wait()));
        _ = self.command("pg_ctl").args(["-D", "data", "-m", "immediate", "-w", "stop"]).output();
    }
}

fn url_of(port: u16) -> String {
    format!("postgres://sheaf:{PASSWORD}@127.0.0.1:{port}/postgres")
}
