//! The real disk. What differs between operating systems is in `system`.

mod disk;
mod file;
mod idle_locks;
mod mapping;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(any(target_os = "linux", windows)), path = "macos.rs")]
mod system;
#[cfg(unix)]
mod unix;

pub use disk::OsDisk;
