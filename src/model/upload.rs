use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::Object;

id! {
    /// The id of an upload.
    UploadId
}

/// A file that belongs to no chat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Upload {
    /// Its id.
    pub id: UploadId,
    /// Its file name, which is only a label.
    pub name: String,
    /// Its media type, such as `application/pdf`.
    pub media_type: Option<String>,
    /// Its size in bytes. The store fills it in.
    pub size: u64,
    /// The blake3 hash of its content, in hex. The store fills it in, or verifies one that is given.
    pub blake3: String,
    /// Who uploaded it.
    pub creator: Option<String>,
    /// When. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl Upload {
    /// An upload with this file name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}
