//! Migrations as files: `<version>_<name>.jq`, with a comment that names the kind of document.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::program::Program;
use super::target::Target;
use crate::error::{Error, NOT_UTF8, Result};
use crate::text;
use crate::versions::Version;

/// A set of migrations, each a jq program that transforms one kind of document.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # store.sessions().create(NewSession::new().id("trip"))?;
/// let migrations = Migrations::from_sources([("1_tag_all", "# kind: session\n.tags += [\"old\"]")])?;
/// store.migrate(&migrations)?;
/// store.migrate(&migrations)?;
/// assert_eq!(store.sessions().get("trip")?.unwrap().tags, ["old"]);
/// # Ok::<(), Error>(())
/// ```
pub struct Migrations(pub(super) Vec<(Version, Migration)>);

pub struct Migration {
    pub target: Target,
    pub program: Program,
}

impl Migrations {
    /// Reads the files in a folder.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, mut sources) = (folder.as_ref(), Vec::new());
        for file in fs::read_dir(folder).map_err(|cause| Error::io(folder, cause))? {
            let path = file.map_err(|cause| Error::io(folder, cause))?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !name.starts_with('.') && name.to_ascii_lowercase().ends_with(".jq") {
                let source = String::from_utf8(text::decode(
                    &fs::read(&path).map_err(|cause| Error::io(&path, cause))?,
                ));
                let source = source.map_err(|_| Error::Invalid(format!("{}: {NOT_UTF8}", path.display())))?;
                sources.push((name[..name.len() - ".jq".len()].to_owned(), source));
            }
        }
        Self::from_sources(sources)
    }

    /// Takes each file's name, without `.jq`, and its text: from `include_str!`, for one.
    pub fn from_sources(
        sources: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        let parse = |stem: &str, source: &str| {
            let source = source.trim_start_matches('\u{feff}');
            let invalid = |problem| Error::Invalid(format!("the migration {stem}: {problem}"));
            let mut comments = source.lines().filter_map(|line| line.trim().strip_prefix('#'));
            let kind = comments.find_map(|comment| comment.trim().strip_prefix("kind:"));
            let kind = kind.ok_or_else(|| invalid("it needs a line such as `# kind: session`".into()))?;
            let (target, program) =
                (Target::parse(kind.trim()).map_err(invalid)?, Program::compile(source).map_err(invalid)?);
            Ok((Version::of(stem, source)?, Migration { target, program }))
        };
        sources
            .into_iter()
            .map(|(stem, source)| parse(stem.as_ref(), source.as_ref()))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Makes a file in `folder` for a migration of `kind` that changes nothing yet, and returns its path.
    pub fn create(folder: impl AsRef<Path>, name: &str, kind: &str) -> Result<PathBuf> {
        Target::parse(kind).map_err(Error::Invalid)?;
        if !(1..=100).contains(&name.len()) || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        {
            return Err(Error::Invalid(
                "a migration's name is up to 100 letters, digits, `_` and `-`".into(),
            ));
        }
        let folder = folder.as_ref();
        let files = fs::create_dir_all(folder)
            .and_then(|()| fs::read_dir(folder))
            .map_err(|cause| Error::io(folder, cause))?;
        let taken: Vec<_> =
            files.flatten().map(|file| file.file_name().to_string_lossy().into_owned()).collect();
        let seconds = (0..).map(|ahead| Timestamp::now() + jiff::SignedDuration::from_secs(ahead));
        let mut versions = seconds.map(|time| time.strftime("%Y%m%d%H%M%S_").to_string());
        let version = versions
            .find(|version| !taken.iter().any(|name| name.starts_with(version)))
            .expect("there is no last");
        let path = folder.join(format!("{version}{name}.jq"));
        let source = format!(
            "# kind: {kind}\n#\n# A jq program that gets each document and gives its new form, such as\n#   .metadata.reviewed //= false\n.\n"
        );
        let written = fs::File::create_new(&path).and_then(|mut file| file.write_all(source.as_bytes()));
        written.map(|()| path.clone()).map_err(|cause| Error::io(&path, cause))
    }
}
