//! Runs a jq program on documents.

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data};
use jaq_json::{Val, read, write};

pub struct Program(Filter<data::JustLut<Val>>);

impl Program {
    pub fn compile(code: &str) -> Result<Self, String> {
        let defs = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let funs = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let line_of = |rest: &str| {
            let offset =
                rest.as_ptr().addr().checked_sub(code.as_ptr().addr()).filter(|&at| at <= code.len());
            code[..offset.unwrap_or(code.len())].trim_end().matches('\n').count() + 1
        };
        let arena = Arena::default();
        let modules = Loader::new(defs).load(&arena, File { code, path: () }).map_err(|mut errors| {
            let (expected, rest) = match errors.remove(0).1 {
                load::Error::Lex(errors) => (errors[0].0.as_str(), errors[0].1),
                load::Error::Parse(errors) => (errors[0].0.as_str(), errors[0].1),
                load::Error::Io(_) => return "it cannot import other files".to_owned(),
            };
            format!("line {}: expected {expected}", line_of(rest))
        })?;
        let filter = Compiler::default().with_funs(funs).compile(modules).map_err(|errors| {
            let (name, kind) = &errors[0].1[0];
            format!("line {}: there is no {} `{name}`", line_of(name), kind.as_str())
        })?;
        Ok(Self(filter))
    }

    /// The document that the program makes of `json`, indented, or `None` if it is the same.
    pub fn run(&self, json: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let input = read::parse_single(json).map_err(|error| format!("it is not JSON: {error}"))?;
        let context = Ctx::<data::JustLut<Val>>::new(&self.0.lut, Vars::new([]));
        let explain = |failure: jaq_core::Exn<Val>| {
            failure.get_err().map_or("it halts".into(), |error| error.to_string())
        };
        let outputs = self.0.id.run((context, input.clone())).take(2).map(|output| output.map_err(explain));
        let [output @ Val::Obj(_)] = &outputs.collect::<Result<Vec<_>, _>>()?[..] else {
            return Err("the program must give one object for each document".into());
        };
        let output = indented(output);
        Ok((output != indented(&input)).then_some(output))
    }
}

fn indented(value: &Val) -> Vec<u8> {
    let (mut bytes, style) =
        (Vec::new(), write::Pp { indent: Some("  ".into()), sep_space: true, ..Default::default() });
    write::write(&mut bytes, &style, 0, value).expect("writing to memory cannot fail");
    bytes.push(b'\n');
    bytes
}
