//! A call from Python, with its arguments as JSON, and the answer to it.

use std::io::Read;
use std::sync::Mutex;

use jiter::{PythonParse, StringCacheMode};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use sheafdb::{Batch, Damage, Error, Json, Page, PageToken, Pending, Repo, Result, Writes};

use crate::streams::{Reader, Source};

/// Matches a call's method, and binds its arguments.
macro_rules! methods {
    ($call:ident { $($method:ident($($name:ident: $type:ty),*) => $answer:expr,)* $(_ => $otherwise:expr,)? }) => {
        match $call.method {
            $(stringify!($method) => {
                $(let $name: $type = $call.argument(stringify!($name))?;)*
                $answer
            })*
            _ => methods!(@otherwise $call $($otherwise)?),
        }
    };
    (@otherwise $call:ident) => { Err($call.unknown()) };
    (@otherwise $call:ident $otherwise:expr) => { $otherwise };
}

pub struct Call<'a> {
    pub port: &'a str,
    pub method: &'a str,
    /// What picks the port, such as a chat's id, and then the method's own.
    arguments: std::vec::IntoIter<&'a RawValue>,
    pub contents: Vec<Source>,
}

impl<'a> Call<'a> {
    pub fn new(port: &'a str, method: &'a str, arguments: &'a [u8], contents: Vec<Source>) -> Result<Self> {
        let arguments: Vec<_> = serde_json::from_slice(arguments).map_err(invalid)?;
        Ok(Self { port, method, arguments: arguments.into_iter(), contents })
    }

    pub fn argument<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        parse(name, self.arguments.next().map_or("null", RawValue::get))
    }

    pub fn content(&mut self) -> Result<Source> {
        self.contents.pop().ok_or_else(|| invalid("the content is missing"))
    }

    pub fn unknown(&self) -> Error {
        invalid(format!("{} has no method {:?} here", self.port, self.method))
    }
}

/// Refuses a field that `T` does not have, since it would be dropped silently.
pub fn parse<T: DeserializeOwned>(name: &str, json: &str) -> Result<T> {
    let (mut unknown, mut parser) = (None, serde_json::Deserializer::from_str(json));
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string());
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut parser, &mut note));
    let value = parsed.map_err(|error| {
        // The position is in text that the caller never saw.
        let problem = error.to_string();
        invalid(format!("{name}: {}", problem.rsplit_once(" at line ").map_or(&*problem, |(start, _)| start)))
    })?;
    unknown.map_or(Ok(value), |field| Err(invalid(format!("{name}: there is no field `{field}`"))))
}

pub fn invalid(problem: impl ToString) -> Error {
    Error::Invalid(problem.to_string())
}

/// How much of a listing to fetch.
#[derive(serde::Deserialize)]
pub struct Paging {
    limit: Option<usize>,
    after: Option<String>,
}

impl Paging {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    pub fn after(&self) -> Result<Option<PageToken>> {
        self.after.as_deref().map(str::parse).transpose()
    }
}

/// Fetches a page of a `Query` or a `List`.
macro_rules! fetch {
    ($listing:expr, $paging:expr) => {
        $crate::call::page($listing.limit($paging.limit()).after($paging.after()?).fetch())
    };
}

pub enum Answer {
    Json(String),
    Content(Box<dyn Read + Send>),
    /// The result of a write in a batch.
    AfterCommit(Box<dyn FnOnce() -> Result<Answer> + Send>),
}

impl Answer {
    pub fn into_python(self, py: Python) -> PyResult<Bound<PyAny>> {
        match self {
            Self::Json(json) => to_python(py, &json),
            Self::Content(content) => Ok(Bound::new(py, Reader(Mutex::new(content)))?.into_any()),
            Self::AfterCommit(take) => {
                take().map_err(|error| crate::errors::raised(py, error))?.into_python(py)
            }
        }
    }
}

pub fn to_python<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    // Only keys are cached, so that no one's text stays in a cache of the process.
    let parser = PythonParse { cache_mode: StringCacheMode::Keys, ..PythonParse::default() };
    // A lone surrogate is valid in JSON and in Python, but not in Rust.
    parser.python_parse(py, json.as_bytes()).or_else(|_| py.import("json")?.call_method1("loads", (json,)))
}

pub fn value(value: Result<impl Serialize>) -> Result<Answer> {
    serde_json::to_string(&value?).map(Answer::Json).map_err(invalid)
}

/// `[items, next, damage]`
pub fn page<T: Serialize>(page: Result<Page<T>>) -> Result<Answer> {
    value(page.map(|page| (page.items, page.next.map(|next| next.to_string()), page.damage)))
}

/// A page of bodies. They are spliced in, since serde would validate each once more.
pub fn bodies<'a>(bodies: impl Iterator<Item = &'a Json>, damage: &[Damage]) -> Result<Answer> {
    let mut json = String::from("[[");
    for (index, body) in bodies.enumerate() {
        json.extend([if index == 0 { "" } else { "," }, body.as_str()]);
    }
    json.extend(["],null,", &serde_json::to_string(damage).map_err(invalid)?, "]"]);
    Ok(Answer::Json(json))
}

/// A store or a batch.
pub trait Writer: Writes<'static> {
    fn shaped<T: Send + 'static, U: Serialize + 'static>(
        out: Self::Out<T>,
        shape: fn(T) -> U,
    ) -> Result<Answer>;

    fn answer<T: Serialize + Send + 'static>(out: Self::Out<T>) -> Result<Answer> {
        Self::shaped(out, |value| value)
    }
}

impl Writer for Repo {
    fn shaped<T, U: Serialize>(out: Result<T>, shape: fn(T) -> U) -> Result<Answer> {
        value(out.map(shape))
    }
}

impl Writer for Batch {
    fn shaped<T: Send + 'static, U: Serialize + 'static>(
        out: Pending<T>,
        shape: fn(T) -> U,
    ) -> Result<Answer> {
        Ok(Answer::AfterCommit(Box::new(move || value(Ok(out.take().map(shape))))))
    }
}

impl Writer for &Batch {
    fn shaped<T: Send + 'static, U: Serialize + 'static>(
        out: Pending<T>,
        shape: fn(T) -> U,
    ) -> Result<Answer> {
        Batch::shaped(out, shape)
    }
}
