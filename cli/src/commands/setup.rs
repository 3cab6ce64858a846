//! `seed`, `key` and `completions`.

use std::path::PathBuf;

use serde_json::json;
use sheafdb::{Access, Keyring, Starter, Store};

use super::Context;
use crate::failure::{Failure, Result};
use crate::output::count;

#[derive(clap::Subcommand)]
pub enum Key {
    /// Print a new key; keep it outside the store
    #[command(after_help = "Example:\n  export SHEAF_SECRET_KEY=$(sheaf key new)")]
    New,
    /// Encrypt the API keys of all namespaces with the first key in SHEAF_SECRET_KEY
    #[command(after_help = "Example:\n  SHEAF_SECRET_KEY=$NEW,$OLD sheaf key rotate")]
    Rotate,
}

pub fn seed(context: &mut Context, from: Option<PathBuf>) -> Result {
    let starter = from.map_or_else(|| Ok(Starter::bundled()), Starter::from_folder)?;
    context.writer()?.seed(&starter)?.iter().try_for_each(|seeded| {
        let outcome = if seeded.added { "added  " } else { "skipped" };
        context.out.either(seeded, format_args!("{outcome}  {}/{}", seeded.kind, seeded.id))
    })
}

pub fn key(context: &mut Context, command: &Key) -> Result {
    if let Key::New = command {
        let key = Keyring::generate_key();
        return context.out.either(&json!({ "key": key.as_str() }), key.as_str());
    }
    // A mistyped path must not pass for a store with nothing to rotate, or the old key would be thrown away.
    let namespaces = context.open(Store::options().access(Access::Write))?.namespaces()?;
    let rotate = |(namespace, store): (String, Store)| match store.llm_configs().rotate_keys() {
        Ok(rotated) => Ok((namespace, rotated)),
        Err(error) => {
            Err(Failure::Input(format!("in {namespace}: {error}; keep all keys, and rotate again")))
        }
    };
    // Nothing is printed before all is done, so that a closed pipe cannot stop it halfway.
    let outcomes = namespaces.into_iter().map(rotate).collect::<Result<Vec<_>>>()?;
    for (namespace, rotated) in outcomes {
        let text = format!("{namespace}: {} encrypted anew", count(rotated as u64, "API key"));
        context.out.either(&json!({ "namespace": namespace, "rotated": rotated }), text)?;
    }
    context.out.remark("This store now needs only the first key. Backups still need the keys that they had.")
}

pub fn completions(context: &mut Context, shell: clap_complete::Shell) -> Result {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut <crate::args::Cli as clap::CommandFactory>::command(),
        "sheaf",
        &mut script,
    );
    context.out.line(String::from_utf8_lossy(&script).trim_end())
}
