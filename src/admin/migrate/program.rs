//! Runs a jq program on documents.

use jaq_core::load::parse::Def;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data};
use jaq_json::{Val, read, write};

use super::guard;
use crate::limits;

/// Where jaq would give another result than jq, and no error.
const AS_IN_JQ: &str = r#"
    def _join($separator): join($separator);
    def join($separator): [.[] | if . == null then "" end] | _join($separator);
    def _delpaths($paths): delpaths($paths);
    def delpaths($paths): _delpaths($paths | unique | reverse);
    def del(f): delpaths([path(f)]);"#;

pub struct Program(Filter<data::JustLut<Val>>);

impl Program {
    pub fn compile(code: &str) -> Result<Self, String> {
        let own = |code| load::parse(code, |parser| parser.defs()).expect("they are valid");
        let standard = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let defs = own(guard::DEFINITIONS).into_iter().chain(standard).chain(own(AS_IN_JQ));
        let funs = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let line_of = |rest: &str| {
            let offset =
                rest.as_ptr().addr().checked_sub(code.as_ptr().addr()).filter(|&at| at <= code.len());
            code[..offset.unwrap_or(code.len())].trim_end().matches('\n').count() + 1
        };
        let arena = Arena::default();
        // As it is written first, since only the loader says what is wrong with a program.
        Loader::new([]).load(&arena, File { code, path: () }).map_err(|mut errors| {
            let (expected, rest) = match errors.remove(0).1 {
                load::Error::Lex(errors) => (errors[0].0.as_str(), errors[0].1),
                load::Error::Parse(errors) => (errors[0].0.as_str(), errors[0].1),
                load::Error::Io(_) => return "it cannot import other files".to_owned(),
            };
            format!("line {}: expected {expected}", line_of(rest))
        })?;
        let body = load::parse(code, |parser| parser.term()).ok_or("it cannot be a module")?;
        let mut defs: Vec<Def<&str>> = defs.collect();
        defs.push(Def { name: "_migration", args: Vec::new(), body });
        let modules = Loader::new(defs.into_iter().map(guard::guard))
            .load(&arena, File { code: "_migration", path: () });
        let modules = modules.expect("that is a valid program");
        let filter =
            Compiler::default().with_funs(guard::with_checks(funs)).compile(modules).map_err(|errors| {
                let (name, kind) = &errors[0].1[0];
                format!("line {}: there is no {} `{name}`", line_of(name), kind.as_str())
            })?;
        Ok(Self(filter))
    }

    /// The document that the program makes of `json`, indented, or `None` if it is the same.
    pub fn run(&self, json: &[u8]) -> Result<Option<Vec<u8>>, String> {
        guard::run(json.len(), || self.transform(json))
    }

    fn transform(&self, json: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let input = read::parse_single(json).map_err(|error| format!("it is not JSON: {error}"))?;
        let context = Ctx::<data::JustLut<Val>>::new(&self.0.lut, Vars::new([]));
        let explain = |failure: jaq_core::Exn<Val>| {
            failure.get_err().map_or("it halts".into(), |error| error.to_string())
        };
        let outputs = self.0.id.run((context, input.clone())).take(2).map(|output| output.map_err(explain));
        let [output @ Val::Obj(_)] = &outputs.collect::<Result<Vec<_>, _>>()?[..] else {
            return Err("the program must give one object for each document".into());
        };
        let output = indented(output).ok_or("its result is larger than a document may be")?;
        Ok((Some(&output) != indented(&input).as_ref()).then_some(output))
    }
}

/// `None` past the limit. A value that repeats its parts can be small in memory and endless as text.
fn indented(value: &Val) -> Option<Vec<u8>> {
    struct Limited(Vec<u8>);
    impl std::io::Write for Limited {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.write(&bytes[..bytes.len().min(limits::VALUE_BYTES - self.0.len())])
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut text = Limited(Vec::new());
    let style = write::Pp { indent: Some("  ".into()), sep_space: true, ..Default::default() };
    write::write(&mut text, &style, 0, value).ok()?;
    let Limited(mut bytes) = text;
    bytes.push(b'\n');
    Some(bytes)
}
