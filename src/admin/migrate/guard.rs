//! Ends a jq program that runs away. jaq has no limits of its own, so checks are written into the program.

use std::cell::Cell;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Def, Term};
use jaq_core::native::{self, Fun};
use jaq_core::ops::Math;
use jaq_core::{Exn, ValXs, data};
use jaq_json::Val;

use crate::limits;

const STEPS: u64 = 2_000_000;
const STEPS_PER_BYTE: u64 = 20;
/// A program may use half of it. The rest is for taking down what it has built.
const STACK_BYTES: usize = 64 << 20;
const MOST_ELEMENTS: usize = 8 << 20;
const MOST_DEPTH: usize = 2 * limits::JSON_DEPTH;

/// They come before jaq's own. `range` is its one endless function that is not written in jq.
pub const DEFINITIONS: &str = "
    def _counted: .;
    def range($from; $to; $by): _range($from; $to; $by) | _counted;";

thread_local! {
    static STEPS_LEFT: Cell<u64> = const { Cell::new(0) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static EXCESS: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs a guarded program on a document of `bytes`, on a thread whose stack is of a known size.
pub fn run<T: Send>(bytes: usize, program: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    let guarded = || {
        STEPS_LEFT.set(STEPS + STEPS_PER_BYTE * bytes as u64);
        STACK_BASE.set(stack_address());
        let outcome = program();
        EXCESS.get().map_or(outcome, |excess| Err(format!("it runs away: {excess}")))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, guarded);
        let thread = thread.map_err(|error| format!("no thread can be started for it: {error}"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// jaq's functions, and those that the checks call.
pub fn with_checks(
    functions: impl Iterator<Item = Fun<data::JustLut<Val>>>,
) -> impl Iterator<Item = Fun<data::JustLut<Val>>> {
    let renamed = functions
        .map(|(name, arguments, run)| (if name == "range" { "_range" } else { name }, arguments, run));
    renamed.chain([
        native::run::<data::JustLut<Val>>(("_step", native::v(0), |_| unless(step(), Val::Bool(true)))),
        native::run::<data::JustLut<Val>>(("_sized", native::v(0), |(_, value)| {
            unless(excess_of(&value), value)
        })),
        native::run::<data::JustLut<Val>>(("_times", native::v(2), |(mut context, _)| {
            let (right, left) = (context.pop_var(), context.pop_var());
            match repeated_bytes(&left, &right).or(repeated_bytes(&right, &left)) {
                Some(bytes) if bytes > limits::VALUE_BYTES as f64 => unless(Some(TOO_LARGE), Val::Null),
                _ => native::bome(left * right),
            }
        })),
    ])
}

/// Counts each call of `definition`, and measures each value that it builds.
pub fn guard(mut definition: Def<&str>) -> Def<&str> {
    guard_in_place(&mut definition);
    definition
}

fn guard_in_place(definition: &mut Def<&str>) {
    guard_term(&mut definition.body);
    // As a condition, it leaves the body free to be a path, or to end in a tail call.
    definition.body = Term::IfThenElse(vec![(call("_step"), std::mem::take(&mut definition.body))], None);
}

fn guard_term(term: &mut Term<&str>) {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => {}
        Term::Neg(inner) | Term::Label(_, inner) | Term::Path(inner, _) => guard_term(inner),
        Term::Arr(inner) => inner.iter_mut().for_each(|inner| guard_term(inner)),
        Term::Call(_, arguments) => arguments.iter_mut().for_each(guard_term),
        Term::Str(_, parts) => parts.iter_mut().for_each(|part| {
            if let StrPart::Term(inner) = part {
                guard_term(inner);
            }
        }),
        Term::Obj(fields) => {
            fields.iter_mut().flat_map(|(key, value)| [key].into_iter().chain(value)).for_each(guard_term)
        }
        Term::BinOp(left, _, right) => [left, right].into_iter().for_each(|side| guard_term(side)),
        Term::Fold(_, source, _, steps) => [&mut **source].into_iter().chain(steps).for_each(guard_term),
        Term::TryCatch(body, handler) => [body].into_iter().chain(handler).for_each(|part| guard_term(part)),
        Term::IfThenElse(branches, otherwise) => {
            let parts = branches.iter_mut().flat_map(|(condition, branch)| [condition, branch]);
            parts.chain(otherwise.as_deref_mut()).for_each(guard_term);
        }
        Term::Def(definitions, rest) => {
            definitions.iter_mut().for_each(guard_in_place);
            guard_term(rest);
        }
    }
    *term = match std::mem::take(term) {
        Term::BinOp(left, BinaryOp::Math(Math::Mul), right) => Term::Call("_times", vec![*left, *right]),
        built @ (Term::Arr(Some(_)) | Term::Obj(_) | Term::BinOp(_, BinaryOp::Math(Math::Add), _)) => {
            sized(built)
        }
        Term::Str(format, parts) if parts.iter().any(|part| matches!(part, StrPart::Term(_))) => {
            sized(Term::Str(format, parts))
        }
        other => other,
    };
}

fn call(name: &str) -> Term<&str> {
    Term::Call(name, Vec::new())
}

fn sized(term: Term<&str>) -> Term<&str> {
    Term::BinOp(term.into(), BinaryOp::Pipe(None), call("_sized").into())
}

const TOO_LARGE: &str = "it builds a value that is larger than a document may be";

/// A halt, since `try` would catch an error.
fn unless<'a>(excess: Option<&'static str>, value: Val) -> ValXs<'a, Val> {
    EXCESS.set(EXCESS.get().or(excess));
    Box::new(std::iter::once(if EXCESS.get().is_some() { Err(Exn::halt(1)) } else { Ok(value) }))
}

fn step() -> Option<&'static str> {
    if STACK_BASE.get().abs_diff(stack_address()) > STACK_BYTES / 2 {
        return Some("its functions call each other too deeply");
    }
    (STEPS_LEFT.replace(STEPS_LEFT.get().saturating_sub(1)) == 0)
        .then_some("it has not ended after millions of steps")
}

/// To be quick, it takes the depth along the last element alone. That is where a value grows that is wrapped again and again.
fn excess_of(value: &Val) -> Option<&'static str> {
    let is_large = match value {
        Val::TStr(bytes) | Val::BStr(bytes) => bytes.len() > limits::VALUE_BYTES,
        Val::Arr(elements) => elements.len() > MOST_ELEMENTS,
        _ => false,
    };
    let is_deep = std::iter::successors(Some(value), |value| last_inside(value)).nth(MOST_DEPTH).is_some();
    (is_large || is_deep).then_some(TOO_LARGE)
}

fn last_inside(value: &Val) -> Option<&Val> {
    match value {
        Val::Arr(elements) => elements.last(),
        Val::Obj(fields) => fields.last().map(|(_, value)| value),
        _ => None,
    }
}

fn repeated_bytes(text: &Val, times: &Val) -> Option<f64> {
    let (Val::TStr(bytes) | Val::BStr(bytes), Val::Num(times)) = (text, times) else { return None };
    Some(bytes.len() as f64 * times.to_string().parse::<f64>().ok()?)
}

fn stack_address() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}
