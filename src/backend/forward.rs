//! For a view that stands in front of others.

/// Implements [`View`](super::View) through a method `at(path, read)`, which runs `read` on the view that
/// holds `path`.
macro_rules! forward_view {
    () => {
        forward_view! {
            get(folder, entry: &str) -> Option<Vec<u8>>;
            size(folder, entry: &str) -> Option<u64>;
            open(folder, entry: &str) -> Option<Box<dyn std::io::Read + Send>>;
            entries(folder, directory: &str) -> Vec<$crate::backend::Entry>;
            log_state(folder, log: &str) -> $crate::backend::LogState;
            read_log(folder, log: &str, seqs: $crate::backend::Seqs, order: $crate::backend::Order)
                -> Box<dyn $crate::backend::LogReader>;
            find(folder, log: &str, key: $crate::backend::Key, value: &str) -> Option<Vec<u8>>;
            header(folder) -> Option<Arc<$crate::backend::Row>>;
        }

        fn stamp(&self, folder: &Folder, entry: &str) -> Option<u64> {
            self.at(folder.path(), |view| Ok(view.stamp(folder, entry))).ok()?
        }

        fn modified(&self, folder: &Folder, entry: &str) -> Option<jiff::Timestamp> {
            self.at(folder.path(), |view| Ok(view.modified(folder, entry))).ok()?
        }

        fn folders(&self, collection: &$crate::backend::Collection) -> Result<Vec<String>> {
            self.at(collection.path(), |view| view.folders(collection))
        }

        fn scan(&self, scan: &$crate::backend::Scan) -> Result<Vec<Arc<$crate::backend::Row>>> {
            self.at(scan.collection.path(), |view| view.scan(scan))
        }
    };
    ($($method:ident($folder:ident $(, $argument:ident: $type:ty)*) -> $output:ty;)+) => {
        $(fn $method(&self, $folder: &Folder $(, $argument: $type)*) -> Result<$output> {
            self.at($folder.path(), |view| view.$method($folder $(, $argument)*))
        })+
    };
}
