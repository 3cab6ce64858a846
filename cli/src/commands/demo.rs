//! `demo`.

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::json;
use sheafdb::*;

use super::{Context, sessions};
use crate::args::Ls;
use crate::failure::Result;

const TRIP: &str = "demo-trip";

#[derive(Deserialize)]
struct Sample {
    minutes_ago: i64,
    session: Session,
    messages: Vec<Json>,
}

pub fn demo(context: &mut Context) -> Result {
    let store = context.writer()?;
    add_chats(&store)?;
    add_what_surrounds_them(&store)?;
    add_perspective(&store)?;
    let (out, data) = (&mut context.out, context.location.data.display());
    sessions::ls(&store, out, &Ls::default())?;
    out.remark("")?;
    // A URL has no files, and may hold a password.
    let has_files = context.location.data.is_dir();
    out.remark(if has_files {
        format!("Each chat is a folder of plain files in {data}. Try:")
    } else {
        "Try:".into()
    })?;
    out.remark("  sheaf show demo-trip")?;
    out.remark("  sheaf stats                  (agents, traces, todos, files and the rest)")?;
    out.remark("  sheaf search lyon")?;
    out.remark("  sheaf ui                     (all of it, in a browser)")?;
    let namespace = sheafdb::backend::name_for(&context.location.namespace)?;
    let cat = format!("  cat {data}/{namespace}/conversations/demo-trip/messages.jsonl");
    if has_files { out.remark(cat) } else { Ok(()) }
}

/// The ids and external ids are fixed, so a second run finds everything there already.
fn add_chats(store: &Store) -> Result {
    let samples: Vec<Sample> =
        serde_json::from_str(include_str!("demo.json")).expect("the samples are valid");
    let (now, mut batch) =
        (Timestamp::from_second(Timestamp::now().as_second()).expect("it is now"), store.batch());
    for Sample { minutes_ago, session, messages } in samples {
        let (id, created_at) = (session.id.clone(), now - SignedDuration::from_mins(minutes_ago));
        batch.sessions().get_or_create(Session { created_at, ..session });
        let messages = messages.into_iter().zip(1..).map(|(body, index)| {
            NewMessage::new(body)
                .external_id(format!("demo-{index}"))
                .at(created_at + SignedDuration::from_secs(9 * index))
        });
        batch.messages(id).append_all(messages);
    }
    Ok(batch.commit()?)
}

/// Something for each of the other ports, unless it is there.
fn add_what_surrounds_them(store: &Store) -> Result {
    let mut starter = Starter::bundled();
    starter.agents.push(Agent { id: "researcher".into(), tools: vec!["search".into()], ..Agent::default() });
    store.seed(&starter)?;

    let (mut batch, mut todos) = (store.batch(), TodoList::from_iter(["Find a train", "Book a hotel"]));
    todos.items[0].status = TodoStatus::Completed;
    batch.todos(TRIP).get_or_create(todos);
    let entries = vec!["Takes the 09:04 to Lyon on Friday.".into()];
    batch.working_memory(TRIP).get_or_create(WorkingMemory { entries, ..WorkingMemory::default() });
    if store.summaries(TRIP).list().fetch()?.is_empty() {
        batch
            .summaries(TRIP)
            .save(Summary::new(2..=5, "Trains to Lyon on Friday: 07:52 (€49) and 09:04 (€35)."));
    }
    if store.traces(TRIP).get("demo-call")?.is_none() {
        let began = store.sessions().get(TRIP)?.unwrap_or_default().created_at;
        let calls = [
            ("demo-call", 19, 1400, 212, 31),
            ("demo-retry", 37, 300, 305, 0),
            ("demo-answer", 39, 4200, 305, 96),
        ];
        for (id, second, duration_ms, input, output) in calls {
            let trace = Trace::new(json!({"tools": ["find_trains"]}), json!({"output_tokens": output}));
            let mut trace =
                trace.id(id).turn("turn-1").agent("assistant").model("scripted").tokens(input, output);
            (trace.header.started_at, trace.header.duration_ms) =
                (began + SignedDuration::from_secs(second), Some(duration_ms));
            trace.header.error_status = (output == 0).then_some(529);
            batch.traces(TRIP).record(trace);
        }
    }
    let files = WorkspaceScope::Session(TRIP.into());
    if store.workspace(&files).size("itinerary.md")?.is_none() {
        batch.workspace(files).write("itinerary.md", &b"# Lyon\n\nFriday, 09:04 from Paris.\n"[..]);
    }
    if store.uploads().get("demo-timetable")?.is_none() {
        let upload = Upload { id: "demo-timetable".into(), ..Upload::named("timetable.csv") };
        batch.uploads().add(upload, &b"leaves,euros\n07:52,49\n09:04,35\n"[..]);
    }
    let steps = json!([{"run": "assistant"}, {"wait_for": "payment"}]).into();
    let workflow = Workflow { id: "demo-booking".into(), steps, ..Workflow::default() };
    let run = WorkflowRun { id: "demo-run".into(), ..WorkflowRun::suspended(&workflow, json!({"step": 1})) };
    batch.workflows().get_or_create(workflow);
    batch.workflow_runs().get_or_create(run);
    batch.vector_templates().get_or_create(VectorTemplate::new("demo-notes", 3));
    let notes = store.vector_stores().id_for("demo-notes", &VectorScope::Global);
    if store.vector_stores().get(&notes)?.is_none() {
        let (id, file, text) =
            ("itinerary-1".into(), "itinerary.md".into(), "Friday, 09:04 from Paris.".into());
        batch.vector_stores().register("demo-notes", VectorScope::Global);
        batch.vectors(notes).upsert([Chunk {
            id,
            file,
            text,
            embedding: vec![0.1, 0.9, 0.4],
            ..Chunk::default()
        }]);
    }
    batch.collection::<Json>("demo-preferences").get_or_create(("demo", json!({"seat": "window"}).into()));
    Ok(batch.commit()?)
}

/// A bot that was stopped between sending a reply and recording that, with one more event waiting.
fn add_perspective(store: &Store) -> Result {
    let (scout, worker) = (store.perspective("scout")?, graph::Worker::named("demo"));
    let place = graph::Place::from("C42").topic("#release").members(["U1", "U2"]);
    let said = |sender: &str, id: &str, text: &str| {
        graph::Observation::new("slack", place.clone(), sender, id, json!({ "text": text }))
    };
    scout.capture(said("U1", "1", "The release branch is frozen until Monday."))?;
    let asked = scout.capture(said("U2", "2", "@scout when can I merge again?"))?;
    scout.intake().enqueue(graph::NewEvent::of(&said("U1", "3", "@scout list the open blockers"))?)?;
    if let Some(graph::OwnedRun { lease, .. }) = scout.runs().start(asked.reference(), &worker)? {
        let batch = store.batch();
        let together = batch.perspective("scout")?;
        let audience = graph::Audience::Conversation(asked.conversation.clone());
        together.memories().remember(graph::NewMemory::new("Merging resumes on Monday.", audience));
        together.runs().begin_reply(&lease, "answer", json!({"text": "On Monday."}));
        together.runs().release(&lease);
        batch.commit()?;
    }
    Ok(())
}
