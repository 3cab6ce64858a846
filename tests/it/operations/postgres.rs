//! The Postgres backend, on real servers.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use sheafdb::testing::{Throwaway, conformance, contents, deterministic, difference};
use sheafdb::*;

use super::cluster::{Cluster, PASSWORD, fresh, skip, with_database};
use super::frozen;
use crate::faults::litter;
use crate::faults::site::PATIENCE;
use crate::ports::script;
use crate::processes::{finish, spawn, worker};

#[test]
fn the_postgres_backend_conforms() {
    with_database(|url| conformance::run(|options| Box::new(options.open(fresh(url)).unwrap())));
}

#[test]
fn it_conforms_through_pgbouncer_in_transaction_mode() {
    let Some(mut cluster) = Cluster::start() else { return };
    let Some(url) = cluster.pooled_url() else { return };
    conformance::run(|options| Box::new(options.open(fresh(&url)).unwrap()));
}

#[test]
fn a_store_with_its_vectors_in_pgvector_conforms() {
    let Some(cluster) = Cluster::start() else { return };
    if cluster.sql("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'") == "0" {
        return skip("pgvector").unwrap_or_default();
    }
    conformance::run(|options| Throwaway::in_memory(options.pgvector(fresh(&cluster.url()))));

    let store = Store::options().pgvector(cluster.url()).open("memory:").unwrap();
    let new = VectorStore { backend: VectorBackendName::PgVector, dimensions: 1, ..VectorStore::default() };
    let (id, mut batch) = (store.vector_stores().create(new).unwrap().id, store.batch());
    let chunk = Chunk { id: "a".into(), file: "f".into(), embedding: vec![f32::MAX], ..Chunk::default() };
    batch.vectors(&id).upsert([chunk.clone()]);
    assert!(batch.commit().unwrap_err().to_string().contains("two backends"));
    store.vectors(&id).upsert([chunk]).unwrap();
    assert_eq!(cluster.sql("SELECT direction FROM sheaf.vector_chunks"), "[1]");
    store.vector_stores().delete(&id).unwrap();
    assert_eq!(cluster.sql("SELECT count(*) FROM sheaf.vector_chunks"), "0");
}

#[cfg(feature = "backup")]
#[test]
fn a_restored_or_copied_store_has_vectors_of_its_own() -> Result<()> {
    let Some(cluster) = Cluster::start() else { return Ok(()) };
    if cluster.sql("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'") == "0" {
        skip::<()>("pgvector");
        return Ok(());
    }
    let open = |url: &str| deterministic().pgvector(url).open("memory:");
    let (original, folder) = (open(&cluster.url())?, tempfile::tempdir().unwrap());
    let new = VectorStore { backend: VectorBackendName::PgVector, dimensions: 2, ..VectorStore::default() };
    let id = original.vector_stores().create(new)?.id;
    let chunk = |number: u16| {
        let embedding = vec![1.0, number.into()];
        Chunk { id: number.to_string(), file: "f".into(), embedding, ..Chunk::default() }
    };
    original.vectors(&id).upsert((0..600).map(chunk))?;
    let nearest = |store: &Store| store.vectors(&id).search(&[1.0, 2.0], 3, &Object::new()).unwrap().items;
    original.backup(folder.path().join("backup"), |_| {})?;

    let site = crate::faults::site::Site::empty();
    original.copy_to(&site.open(), &CopyOptions::default(), |_| {})?;
    Store::options().pgvector(cluster.url()).open(site.root())?.vectors(&id).count()?;
    let without_chunks = Store::memory();
    assert_eq!(site.open().copy_to(&without_chunks, &CopyOptions::default(), |_| {})?.left_out.len(), 1);
    assert_eq!(without_chunks.vector_stores().get(&id)?, None);

    for (url, is_used) in [(cluster.url(), true), (cluster.url(), false), (fresh(&cluster.url()), true)] {
        let [restored, copied] = [open(&url)?, open(&url)?];
        restored.restore(&Archive::open(folder.path().join("backup"))?, |_| {})?;
        original.copy_to(&copied, &CopyOptions::default(), |_| {})?;
        for store in [restored, copied] {
            if is_used {
                assert_eq!((store.vectors(&id).count()?, nearest(&store)), (600, nearest(&original)));
                store.vectors(&id).delete_file("f")?;
            }
            store.vector_stores().delete(&id)?;
            assert_eq!(original.vectors(&id).count()?, 600);
        }
    }
    Ok(())
}

#[test]
fn it_answers_as_the_memory_backend_does() {
    with_database(|url| {
        for seed in 0..2 {
            let [memory, postgres] =
                ["memory:", &fresh(url)].map(|at| deterministic().trace_bodies(2).open(at).unwrap());
            let mut random = Rng::with_seed(seed);
            for operation in [script::write, script::read].iter().cycle().take(800) {
                assert_eq!(
                    operation(&postgres, &mut random.clone()),
                    operation(&memory, &mut random),
                    "seed {seed}"
                );
            }
            assert_eq!(
                (difference(&memory, &postgres).unwrap(), postgres.check().unwrap()),
                (String::new(), vec![])
            );
        }
    });
}

#[test]
fn files_come_back_from_postgres_byte_for_byte() {
    with_database(|url| {
        let (original, postgres, back) =
            (frozen::open(), Store::open(fresh(url)).unwrap(), Throwaway::on_disk(Store::options()));
        for (from, to) in [(&original, &postgres), (&postgres, &back)] {
            let copied = from.copy_to(to, &CopyOptions::default(), |_| {}).unwrap();
            assert_eq!((copied.copied, copied.left_out), (copied.folders, vec![]));
        }
        frozen::read_every_kind(&postgres).unwrap();
        assert!(contents(&back).unwrap() == contents(&original).unwrap());
    });
}

#[test]
fn eight_workers_drain_a_queue_in_postgres() {
    if worker().is_some() {
        return crate::perspectives::workers::drain("".as_ref());
    }
    with_database(|url| crate::perspectives::workers::drain(fresh(url).as_ref()));
}

#[test]
fn eight_processes_create_the_tables_at_once_and_lose_nothing() {
    if let Some(url) = worker() {
        let store = Store::open(url).unwrap();
        store.sessions().get_or_create(NewSession::new().id("a")).unwrap();
        return (0..50).for_each(|_| _ = store.messages("a").append(NewMessage::user("more")).unwrap());
    }
    with_database(|url| {
        let url = fresh(url);
        _ = [(); 8].map(|()| spawn(&url)).map(finish);
        assert!(
            Store::open(&url)
                .unwrap()
                .messages("a")
                .all()
                .unwrap()
                .iter()
                .map(|message| message.seq)
                .eq(1..=400)
        );
    });
}

#[cfg(feature = "backup")]
#[test]
fn a_backup_of_postgres_under_eight_writers_holds_no_half_commit() {
    if worker().is_some() {
        return super::backup::under_writers("".as_ref());
    }
    with_database(|url| super::backup::under_writers(fresh(url).as_ref()));
}

#[test]
fn a_stopped_server_gives_clear_errors_loses_nothing_and_is_used_again() {
    let Some(cluster) = Cluster::start() else { return };
    let store = Store::open(cluster.url()).unwrap();
    store.sessions().create(NewSession::new().id("a")).unwrap();
    let (successes, failures, is_over) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let write = || {
        let mut acknowledged = Vec::new();
        while !is_over.load(Ordering::SeqCst) {
            let outcome = store.messages("a").append_all(["one", "two"].map(NewMessage::user));
            (if outcome.is_ok() { &successes } else { &failures }).fetch_add(1, Ordering::SeqCst);
            match outcome {
                Ok(appended) => acknowledged.extend(appended.into_iter().map(|appended| appended.message.id)),
                Err(error) => {
                    assert!(matches!(error, Error::Unavailable(_) | Error::OutcomeUnknown(_)), "{error:?}");
                    assert!(
                        error.to_string().contains("Postgres at 127.0.0.1")
                            && !format!("{error:?}").contains(PASSWORD)
                    );
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        }
        acknowledged
    };
    let wait_for_more = |counter: &AtomicUsize| {
        let (began, enough) = (Instant::now(), counter.load(Ordering::SeqCst) + 50);
        while counter.load(Ordering::SeqCst) < enough && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        counter.load(Ordering::SeqCst) >= enough
    };
    let acknowledged = std::thread::scope(|scope| {
        let writers = [(); 4].map(|()| scope.spawn(write));
        let outage =
            || wait_for_more(&successes) && (cluster.stop(), wait_for_more(&failures), cluster.resume()).1;
        let has_resumed = outage() && outage() && wait_for_more(&successes);
        is_over.store(true, Ordering::SeqCst);
        let acknowledged = writers.map(|writer| writer.join().unwrap()).concat();
        assert!(has_resumed);
        acknowledged
    });
    let stored =
        BTreeSet::from_iter(store.messages("a").all().unwrap().into_iter().map(|message| message.id));
    assert!(stored.len() % 2 == 0 && acknowledged.iter().all(|id| stored.contains(id)));
    assert_eq!(store.check().unwrap(), []);
}

#[test]
fn every_commit_of_racing_writers_reaches_a_subscriber() {
    with_database(|url| {
        let url = fresh(url);
        let [writer, reader] = [(); 2].map(|()| Store::open(&url).unwrap());
        let mut changes = reader.subscribe().unwrap();
        let create = |id: String| writer.sessions().create(NewSession::new().id(id)).unwrap();
        std::thread::scope(|scope| {
            (0..8).for_each(|thread| {
                drop(scope.spawn(move || (0..25).for_each(|n| _ = create(format!("{thread}-{n}")))))
            });
            let seen =
                BTreeSet::from_iter((0..200).map(|_| changes.recv_timeout(PATIENCE).unwrap().unwrap().id));
            assert_eq!(seen.len(), 200);
        });
    });
}

#[test]
fn it_works_on_the_threads_of_a_tokio_runtime() {
    with_database(|url| {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let store = Store::open(fresh(url)).unwrap();
            let chat = store.sessions().create(NewSession::new()).unwrap();
            assert_eq!(store.sessions().get(&chat.id).unwrap(), Some(chat));
        });
    });
}

#[test]
fn the_views_show_documents_and_messages_in_sql() {
    let Some(cluster) = Cluster::start() else { return };
    let store = Store::open(cluster.url()).unwrap();
    store.sessions().create(NewSession::for_user("ada").id("Trip").title("Lyon\0")).unwrap();
    store
        .messages("Trip")
        .append_all([
            NewMessage::user("Hi"),
            NewMessage::assistant("x".repeat(200_000)),
            NewMessage::user("x ".repeat(90_000)),
        ])
        .unwrap();
    assert_eq!(
        cluster.sql("SELECT id, user_id, title, message_count FROM sheaf.sessions"),
        "Trip|ada|Lyon\u{fffd}|3"
    );
    assert_eq!(
        cluster.sql("SELECT role, length(body ->> 'content') FROM sheaf.messages ORDER BY seq"),
        "user|2\nassistant|200000\nuser|180000"
    );
    assert_eq!(
        cluster.sql("SELECT document ->> 'user' FROM sheaf.documents WHERE file = 'session.json'"),
        "ada"
    );

    cluster.sql("UPDATE sheaf.store_versions SET checksum = 'other' WHERE version = 1");
    assert!(Store::open(cluster.url()).unwrap_err().to_string().contains("edited"));
}

#[test]
fn tls_checks_the_issuer_and_no_error_has_the_password() {
    let Some(cluster) = Cluster::start() else { return };
    let refusal = |url: String| {
        let error = Store::open(url).unwrap_err();
        assert!(!format!("{error:?}").contains(PASSWORD), "{error}");
        error.to_string()
    };
    assert!(refusal(cluster.url() + "?sslmode=require").contains("does not support TLS"));
    assert!(refusal(cluster.url().replace(PASSWORD, "hunter22")).contains("authentication failed"));
    for (name, is_authority) in [("data/server", true), ("stranger", true), ("leaf", false)] {
        cluster.run(
            "openssl",
            &format!(
                "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -keyout {name}.key -out {name}.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:{is_authority}"
            ),
        );
    }
    cluster.configure("ssl = on");
    cluster.stop();
    cluster.resume();
    let trusting =
        |file| format!("{}?sslmode=verify-full&sslrootcert={}", cluster.url(), cluster.path(file).display());
    assert!(refusal(trusting("stranger.crt")).contains("certificate"));
    assert!(
        refusal(trusting("data/server.crt").replace("@127.0.0.1", "@localhost"))
            .contains("not valid for name")
    );
    let _store = Store::open(trusting("data/server.crt")).unwrap();
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'sheaf'";
    assert_eq!(cluster.sql(encrypted), "t");
    cluster.configure("ssl_cert_file = '../leaf.crt'\nssl_key_file = '../leaf.key'");
    cluster.stop();
    cluster.resume();
    assert!(refusal(trusting("stranger.crt")).contains("certificate"));
    Store::open(trusting("leaf.crt")).unwrap();
}

#[test]
#[cfg(unix)]
fn a_killed_writers_lock_in_postgres_is_free_although_its_children_live_on() {
    use crate::faults::processes::kill_a_writer_that_has_children as kill;
    match crate::processes::worker() {
        Some(url) => kill(&url),
        None => with_database(|url| kill(fresh(url).as_ref())),
    }
}

#[test]
fn records_go_to_postgres_and_uploads_to_a_volume() {
    with_database(|url| {
        let (url, volume) = (fresh(url), tempfile::tempdir().unwrap());
        let store = Store::options().route(Section::Uploads, volume.path()).open(&url).unwrap();
        frozen::open().copy_to(&store, &CopyOptions::default(), |_| {}).unwrap();
        frozen::read_every_kind(&store).unwrap();
        assert!(volume.path().join("default/uploads/timetable/content").exists());
        assert!(Store::open(&url).unwrap_err().to_string().contains("--route uploads="));
        let alone = Store::options().forget_route(Section::Uploads).open(&url).unwrap();
        assert!(alone.uploads().list().fetch().unwrap().is_empty());
    });
}

#[test]
fn what_finder_has_left_in_a_store_is_not_copied() {
    with_database(|url| {
        let (site, target) = (litter::littered(), Store::open(fresh(url)).unwrap());
        assert_eq!(site.open().copy_to(&target, &CopyOptions::default(), |_| {}).unwrap().left_out, []);
        litter::assert_has_no_litter(&target);
    });
}
