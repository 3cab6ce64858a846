use super::super::reopened;
use super::super::support::*;
use crate::*;

fn chunk(id: &str, file: &str, embedding: [f32; 2]) -> Chunk {
    let (text, metadata) = (format!("text of {id}"), object("file", file));
    Chunk { id: id.into(), file: file.into(), ordinal: 3, text, metadata, embedding: embedding.into() }
}

/// A store of two dimensions, in the backend that the handle has besides its own, if it has one.
fn register(store: &Store, scope: VectorScope) -> Result<VectorStoreId> {
    let backend = store.scope().settings().vector_backends.keys().next().cloned().unwrap_or_default();
    store.vector_templates().save(VectorTemplate { backend, ..VectorTemplate::new("notes", 2) })?;
    Ok(store.vector_stores().register("notes", scope)?.id)
}

fn nearest(vectors: &Vectors, filter: &Object) -> Result<Vec<String>> {
    Ok(vectors.search(&[2.0, 0.1], 3, filter)?.whole()?.into_iter().map(|hit| hit.chunk.id).collect())
}

cases! {
    fn registering_twice_returns_the_first_store(store) {
        let id = register(store, VectorScope::Agent("scout".into()))?;
        store.vector_templates().update("notes", |template| template.dimensions = 3)?;
        assert_eq!(store.vector_stores().register("notes", VectorScope::Agent("scout".into()))?.dimensions, 2);
        assert_eq!(store.vector_stores().register("notes", VectorScope::Global)?.dimensions, 3);
        assert_eq!(ids(&store.vector_stores().list().scope(&VectorScope::Agent("scout".into())).fetch()?), [id.as_str()]);
        refused!(store.vector_stores().update(&id, |own| own.dimensions = 3), Invalid);
        refused!(store.vector_stores().register("other", VectorScope::Global), NotFound);
        refused!(store.vector_stores().register("notes", VectorScope::Session("absent".into())), NotFound);
        refused!(store.vector_templates().save(VectorTemplate::new("flat", 0)), Invalid);
    }

    fn chunks_are_found_by_cosine_and_metadata(store) {
        let id = register(store, VectorScope::Global)?;
        let (vectors, all) = (store.vectors(&id), Object::new());
        assert_eq!((vectors.count()?, nearest(&vectors, &all)?.len()), (0, 0));
        let odd = Chunk { text: ODD_TEXT.into(), ..chunk("east\0", "a\0", [0.25, 0.0]) };
        vectors.upsert([odd.clone(), chunk("north", "a\0", [0.0, 9.0]), chunk("west", "b", [-1.0, 0.0]), chunk("between", "b", [3.0, 3.0])])?;
        assert_eq!(nearest(&vectors, &all)?, ["east\0", "between", "north"]);
        assert_eq!(nearest(&vectors, &object("file", "b"))?, ["between", "west"]);
        assert_eq!(vectors.search(&[1.0, 0.0], 1, &object("file", "a\0"))?.items, [VectorHit { score: 1.0, chunk: odd }]);

        vectors.upsert([chunk("west", "b", [0.0, 1.0]), chunk("west", "c", [1.0, 0.5])])?;
        assert_eq!((vectors.count()?, nearest(&vectors, &all)?), (4, ["east\0", "west", "between"].map(String::from).into()));
        assert_eq!([vectors.delete_file("b")?, vectors.delete_file("b")?, vectors.count()?], [1, 0, 3]);
        assert!(!holds(store, "text of between")?);
    }

    fn a_filter_compares_and_refuses_what_it_does_not_know(store) {
        let vectors = store.vectors(register(store, VectorScope::Global)?);
        let page = |id: &str, page: &str| {
            Ok(Chunk { metadata: format!(r#"{{"page": {page}}}"#).parse::<Json>()?.parse()?, ..chunk(id, "a", [1.0, 0.0]) })
        };
        let pages = [page("1", "1"), page("2", "2.0"), page("3", "3"), page("text", r#""2""#), Ok(chunk("none", "a", [1.0, 0.0]))];
        vectors.upsert(pages.into_iter().collect::<Result<Vec<_>>>()?)?;
        let found = |filter: &str| -> Result<String> {
            let hits = vectors.search(&[1.0, 0.0], 9, &filter.parse::<Json>()?.parse()?)?;
            let ids = std::collections::BTreeSet::from_iter(hits.into_iter().map(|hit| hit.chunk.id));
            Ok(Vec::from_iter(ids).join(" "))
        };
        for (condition, expected) in [
            ("2", "2"),
            (r#"{"$eq": "2"}"#, "text"),
            (r#"{"$in": [2, 3]}"#, "2 3"),
            (r#"{"$in": []}"#, ""),
            (r#"{"$nin": [2, 3]}"#, "1 none text"),
            (r#"{"$ne": 1}"#, "2 3 none text"),
            (r#"{"$gt": 1, "$lte": 2.5}"#, "2"),
            (r#"{"$gte": "1"}"#, "text"),
            (r#"{"$lt": 2}"#, "1"),
        ] {
            assert_eq!(found(&format!(r#"{{"page": {condition}}}"#))?, expected, "{condition}");
        }
        refused!(found(r#"{"page": {"$regex": "2"}}"#), Invalid, "$regex");
        refused!(found(r#"{"$or": [{"page": 1}]}"#), Invalid, "$or");
        refused!(found(r#"{"page": {"$in": 2}}"#), Invalid, "an array");
        refused!(found(r#"{"page": {"$gt": null}}"#), Invalid, "a number or a string");
    }

    fn a_bad_embedding_is_refused_with_its_whole_upsert(store) {
        let vectors = store.vectors(register(store, VectorScope::Global)?);
        for (embedding, problem) in [(vec![1.0], "dimensions"), (vec![f32::NAN, 1.0], "NaN"), (vec![0.0, 0.0], "zeros")] {
            refused!(vectors.search(&embedding, 1, &Object::new()), Invalid, problem);
            refused!(vectors.upsert([chunk("good", "a", [1.0, 0.0]), Chunk { embedding, ..chunk("bad", "a", [0.0; 2]) }]), Invalid, problem);
        }
        assert_eq!(vectors.count()?, 0);
        refused!(store.vectors("absent").count(), NotFound);
    }

    fn a_sessions_vector_store_is_erased_with_it(store) {
        chat(store, "a", 0)?;
        let id = register(store, VectorScope::Session("a".into()))?;
        store.vectors(&id).upsert([chunk("old", "a", [1.0, 0.0])])?;
        assert_eq!(nearest(&store.vectors(&id), &Object::new())?, ["old"]);
        store.sessions().delete("a")?;
        assert!(store.vector_stores().get(&id)?.is_none() && !holds(store, "text of old")?);
        chat(store, "a", 0)?;
        store.vectors(register(store, VectorScope::Session("a".into()))?).upsert([chunk("new", "a", [0.0, 1.0])])?;
        assert_eq!(nearest(&store.vectors(&id), &Object::new())?, ["new"]);
    }

    fn a_handle_finds_what_another_has_written_since(store) {
        let other = reopened(store, Store::options());
        other.vector_templates().save(VectorTemplate::new("local", 2))?;
        let id = other.vector_stores().register("local", VectorScope::Global)?.id;
        for round in 0..5 {
            let mut batch = other.batch();
            batch.vectors(&id).delete_file("a");
            batch.vectors(&id).upsert([chunk(&round.to_string(), "a", [1.0, 0.0])]);
            batch.commit()?;
            assert_eq!(nearest(&store.vectors(&id), &Object::new())?, [round.to_string()]);
        }
    }
}
