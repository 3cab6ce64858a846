//! Generates `schemas/` from the stored types, and fails when it is stale.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::graph;
use crate::model::*;
use crate::text::Json;

/// Declares the schema of a type that cannot derive one.
macro_rules! described {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// Stands for a `Timestamp`.
pub enum Time {}

described!(Time, { "type": "string", "format": "date-time" });
described!(Json, true);

fn of<T: JsonSchema>() -> String {
    let mut schema = schemars::schema_for!(T).to_value();
    // The same text, whether or not serde_json keeps the order of keys in this build.
    schema.sort_all_objects();
    format!("{schema:#}\n")
}

fn generated() -> BTreeMap<String, String> {
    let schemas = [
        ("agent", of::<Agent>()),
        ("conversation", of::<Conversation>()),
        ("item", of::<Item<Json>>()),
        ("llm-config", of::<LlmConfig>()),
        ("log", of::<LogInfo>()),
        ("migration", of::<crate::admin::ledger::Applied>()),
        ("perspective-actor", of::<graph::Actor>()),
        ("perspective-connector", of::<graph::Connector>()),
        ("perspective-conversation", of::<graph::Conversation>()),
        ("perspective-dead-letter", of::<graph::Attempt>()),
        ("perspective-effect", of::<graph::Effect>()),
        ("perspective-identity", of::<graph::Identity>()),
        ("perspective-members", of::<graph::Members>()),
        ("perspective-participant", of::<graph::Participation>()),
        ("perspective-queue", of::<graph::intake::queue::Queue>()),
        ("perspective-run", of::<graph::Run>()),
        ("session", of::<Session>()),
        ("summary", of::<Summary>()),
        ("todos", of::<TodoList>()),
        ("trace", of::<TraceBody>()),
        ("upload", of::<Upload>()),
        ("vector-store", of::<VectorStore>()),
        ("vector-template", of::<VectorTemplate>()),
        ("workflow", of::<Workflow>()),
        ("workflow-run", of::<WorkflowRun>()),
        ("working-memory", of::<WorkingMemory>()),
    ];
    schemas.into_iter().map(|(kind, schema)| (format!("{kind}.schema.json"), schema)).collect()
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let (directory, generated) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas"), generated());
    let files = || fs::read_dir(&directory).unwrap().map(|file| file.unwrap().path());
    if std::env::var_os("SHEAF_ACCEPT").is_some_and(|value| value == "1") {
        files().try_for_each(fs::remove_file).unwrap();
        generated.iter().try_for_each(|(name, schema)| fs::write(directory.join(name), schema)).unwrap();
    }
    let published: BTreeMap<String, _> = files()
        .map(|path| (path.file_name().unwrap().to_string_lossy().into(), fs::read_to_string(&path).unwrap()))
        .collect();
    let names = generated.keys().chain(published.keys());
    let stale: Vec<_> = names.filter(|name| generated.get(*name) != published.get(*name)).collect();
    assert!(stale.is_empty(), "{stale:?} are stale; run `SHEAF_ACCEPT=1 cargo test --lib schemas`");
}
