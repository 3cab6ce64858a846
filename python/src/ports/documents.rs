//! What every kind of document offers.

use sheafdb::{Document, Documents, Object, Part, Reads, Result, Revision, SessionId};

use crate::call::{Answer, Call, Paging, Writer, invalid, parse, value};

pub fn call<T: Document>(port: Documents<T>, call: &mut Call) -> Result<Answer> {
    read(&port, call).transpose().unwrap_or_else(|| write(port, call))
}

/// `None` if the method is not a read.
pub fn read<T: Document, S: Reads>(port: &Documents<T, S>, call: &mut Call) -> Result<Option<Answer>> {
    let answer = methods!(call {
        get(id: String) => value(port.get(id)),
        get_with_revision(id: String) => with_revision(port.get_with_revision(id)),
        list(paging: Paging) => fetch!(port.list(), paging),
        _ => return Ok(None),
    });
    answer.map(Some)
}

pub fn write<T: Document, S: Writer>(port: Documents<T, S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        create(document: T) => S::answer(port.create(document)),
        get_or_create(document: T) => S::answer(port.get_or_create(document)),
        save(document: T) => S::answer(port.save(document)),
        save_if(document: T, revision: String) => S::answer(port.save_if(document, revision.parse()?)),
        update(id: String, fields: Object) => S::answer(port.try_update(id, |document| set(document, fields))),
        delete(id: String) => S::answer(port.delete(id)),
    })
}

pub fn part<T: Document<Id = SessionId> + Default>(port: Part<T>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        get() => value(port.get()),
        get_with_revision() => with_revision(port.get_with_revision()),
        _ => write_part(port, call),
    })
}

pub fn write_part<T: Document<Id = SessionId> + Default, S: Writer>(
    port: Part<T, S>,
    call: &mut Call,
) -> Result<Answer> {
    methods!(call {
        save(document: T) => S::answer(port.save(document)),
        save_if(document: T, revision: String) => S::answer(port.save_if(document, revision.parse()?)),
        delete() => S::answer(port.delete()),
    })
}

fn with_revision<T: Document>(found: Result<Option<(T, Revision)>>) -> Result<Answer> {
    value(Ok(found?.map(|(document, revision)| (document, revision.to_string()))))
}

fn set<T: Document>(document: &mut T, fields: Object) -> Result<()> {
    let mut all: Object = parse("document", &serde_json::to_string(document).map_err(invalid)?)?;
    all.extend(fields);
    *document = parse("fields", &serde_json::to_string(&all).map_err(invalid)?)?;
    Ok(())
}
