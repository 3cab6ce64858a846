//! `check`.

use sheafdb::{Access, Finding, Store};

use super::Context;
use crate::failure::{Failure, Result};
use crate::output::{count, one_line};

pub fn check(context: &mut Context, repair: bool) -> Result {
    let store =
        if repair { context.open(Store::options().access(Access::Write))? } else { context.reader()? };
    let out = &mut context.out;
    out.start_progress("Checking", None);
    let findings = if repair { store.repair().map_err(Failure::of_steps)? } else { store.check()? };
    out.end_progress();
    for finding @ Finding { damage, repair: remedy, .. } in &findings {
        if out.is_json {
            out.json(finding)?;
            continue;
        }
        out.line(one_line(&damage.to_string()))?;
        out.remark(match remedy {
            Some(remedy) if repair => format!("  repaired: {remedy}"),
            Some(remedy) => format!("  --repair will {remedy}"),
            None => "  repair leaves this for you to decide".into(),
        })?;
    }
    let repairable = findings.iter().filter(|finding| finding.repair.is_some()).count();
    let outcome = if repair { "repaired" } else { "can be repaired with --repair" };
    match findings.len() {
        0 => out.remark("No problems found.")?,
        found => {
            out.flush()?;
            out.warn(format_args!("{} found; {repairable} {outcome}", count(found as u64, "problem")));
        }
    }
    Ok(())
}
