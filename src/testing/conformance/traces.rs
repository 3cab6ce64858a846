//! Traces and their retention.

use serde_json::json;

use super::reopened;
use super::support::*;
use crate::*;

fn trace(id: &str) -> Trace {
    Trace::new(json!({"prompt": id}), ODD_TEXT).id(id)
}

fn listed(headers: List<TraceHeader>) -> Result<String> {
    Ok(headers.fetch()?.iter().map(|header| header.id.as_str()).collect())
}

fn with_bodies(traces: &Traces) -> Result<String> {
    let headers = traces.headers().fetch()?;
    Ok(headers.iter().filter(|header| !header.body_expired).map(|header| header.id.as_str()).collect())
}

cases! {
    fn a_trace_is_found_by_id_and_by_turn(store) {
        chat(store, "c", 0)?;
        let traces = store.traces("c");
        let header = traces.record(trace("A/1").turn("t1").tokens(10, 1))?;
        traces.record(trace("b").turn("t2").tokens(20, 2))?;
        traces.record(trace("c").turn("t1"))?;
        refused!(traces.record(trace("b")), AlreadyExists);
        assert_eq!((header.seq, header.session.as_str()), (1, "c"));
        assert_eq!(traces.get("A/1")?, Some(Trace { header, body: trace("A/1").body }));
        assert_eq!((listed(traces.of_turn("t1"))?, traces.get("absent")?), ("A/1c".into(), None));
        assert_eq!(paged(|after| traces.headers().after(after).limit(1).fetch())?, traces.headers().fetch()?.items);
        assert_eq!(traces.tokens()?, Tokens { input: 30, output: 3, cached: 0 });
        assert!(traces.delete("A/1")? && !traces.delete("A/1")? && !holds(store, "A/1")?);
        assert_eq!(listed(traces.headers())?, "bc");
    }

    fn the_newest_fifty_bodies_are_kept_and_every_header(store) {
        chat(store, "c", 0)?;
        let (mut batch, traces) = (store.batch(), store.traces("c"));
        (1..=51).for_each(|number| _ = batch.traces("c").record(trace(&number.to_string())));
        batch.commit()?;
        traces.record(trace("52"))?;
        assert_eq!(with_bodies(&traces)?, String::from_iter((3..=52).map(|number| number.to_string())));
        let expired = traces.get("2")?.unwrap();
        assert!(expired.header.body_expired && expired.body.is_none());
        assert_eq!(traces.headers().fetch()?.len(), 52);
    }

    fn retention_follows_the_setting_and_counts_only_bodies(store) {
        chat(store, "c", 0)?;
        let keeping = |count| reopened(store, Store::options().trace_bodies(count));
        ["a", "b", "c", "d"].iter().try_for_each(|id| keeping(0).traces("c").record(trace(id)).map(drop))?;
        assert_eq!(with_bodies(&store.traces("c"))?, "abcd");
        keeping(2).traces("c").record(trace("e"))?;
        assert_eq!(with_bodies(&store.traces("c"))?, "de");
        keeping(2).traces("c").record(Trace::default().id("f"))?;
        assert_eq!(with_bodies(&store.traces("c"))?, "de");
        keeping(2).traces("c").record(trace("g"))?;
        assert_eq!(with_bodies(&store.traces("c"))?, "eg");
    }

    fn the_descendants_of_a_turn_reach_into_sub_sessions(store) {
        chat(store, "root", 0)?;
        for (id, turn) in [("inside", "t2"), ("apart", "t9")] {
            let parent = Parent { session: "root".into(), turn: Some(turn.into()), tool_call: None };
            store.sessions().create(NewSession::new().id(id).parent(parent))?;
        }
        for (session, trace) in [
            ("root", trace("a").turn("t1")),
            ("root", trace("b").turn("t2").parent_turn("t1")),
            ("inside", trace("c").turn("t1")),
            ("root", trace("d").turn("t3").parent_turn("t2")),
            ("root", trace("e").turn("t9")),
            ("apart", trace("f").turn("t1")),
            ("apart", trace("g").turn("t2").parent_turn("t1")),
        ] {
            store.traces(session).record(trace)?;
        }
        assert_eq!(listed(store.traces("root").descendants("t1"))?, "bcd");
        assert_eq!(listed(store.traces("root").descendants("t9"))?, "fg");
        assert_eq!(listed(store.traces("root").descendants("t3"))?, "");
    }

    fn credentials_are_dropped_from_a_trace(store) {
        chat(store, "c", 0)?;
        let mut trace = Trace::new(json!({"headers": {"Authorization": "Bearer sk-1", "Accept": "kept"}}), "");
        trace.body.as_mut().unwrap().events.push(json!({"x-api-key": "sk-1"}).into());
        trace.header.metadata = object("api_key", "sk-1");
        trace.header.metadata.insert("authorization".into(), json!({"bearer": "sk-1"}).into());
        trace.header.metadata.insert("request_headers".into(), json!({"Cookie": "sk-1"}).into());
        store.traces("c").record(trace)?;
        assert!(!holds(store, "sk-1")? && holds(store, "kept")?);
    }
}
