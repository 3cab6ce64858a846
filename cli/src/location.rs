//! Where the store is, and how a command opens it.

use std::io::ErrorKind;
use std::path::PathBuf;

use clap::Args;
use sheafdb::{Access, Error, Options, Result, Store};

#[derive(Args, Clone)]
#[command(next_help_heading = "Store")]
pub struct Location {
    /// The store: a directory, or a postgres:// URL
    #[arg(
        long,
        global = true,
        env = "SHEAF_DATA",
        hide_env_values = true,
        default_value = "./data",
        value_name = "DIR|URL"
    )]
    pub data: PathBuf,
    /// The namespace in it
    #[arg(long, global = true, default_value = "default", value_name = "NS")]
    pub namespace: String,
    /// Keep a section of the store elsewhere, such as uploads=/mnt/files; in the variable, `;` parts several
    #[arg(
        long,
        global = true,
        env = "SHEAF_ROUTES",
        hide_env_values = true,
        value_delimiter = ';',
        value_name = "SECTION=DIR|URL"
    )]
    pub route: Vec<String>,
    /// The database for vector stores whose backend is pgvector
    #[arg(long, global = true, env = "SHEAF_PGVECTOR", hide_env_values = true, value_name = "URL")]
    pub pgvector: Option<String>,
}

impl Location {
    pub fn open(&self, mut options: Options) -> Result<Store> {
        for route in self.route.iter().filter(|route| !route.trim().is_empty()) {
            let malformed = || Error::Invalid("a route is SECTION=DIR or SECTION=URL".into());
            let (section, location) = route.split_once('=').ok_or_else(malformed)?;
            options = options.route(section.trim().parse()?, location);
        }
        self.pgvector.iter().fold(options, Options::pgvector).namespace(&self.namespace).open(&self.data)
    }

    /// Opens a store that exists. One that a writer has kept is opened for writing where that is allowed, so that
    /// it is recovered if need be and its caches are kept; a fresh checkout is left exactly as it is.
    pub fn open_to_read(&self, options: Options) -> Result<Store> {
        if self.data.join(".sheaf").exists() {
            match self.open(options.clone().for_reading()) {
                Err(error) if is_unwritable(&error) => {}
                opened => return opened,
            }
        }
        self.open(options.access(Access::ReadOnly))
    }
}

fn is_unwritable(error: &Error) -> bool {
    matches!(
        error.io_kind(),
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::StorageFull)
    )
}
