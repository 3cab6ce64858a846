//! Real file systems that stand in for the disks of other desktops. Mounting them needs root.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Mount {
    directory: TempDir,
}

impl Mount {
    /// As a USB drive: it has no hard links, ignores case, and keeps times in whole seconds.
    pub fn exfat() -> Option<Self> {
        Self::on_image("64M", &["mkfs.exfat"], "exfat-fuse", "loop")
    }

    /// As on Windows: it ignores case, and refuses `?`, `:` and `con`.
    pub fn ntfs() -> Option<Self> {
        Self::on_image("64M", &["mkntfs", "-QF"], "lowntfs-3g", "loop,ignore_case,windows_names")
    }

    /// It copies on write.
    pub fn small_btrfs() -> Option<Self> {
        Self::on_image("32M", &["mkfs.btrfs", "--mixed"], "btrfs", "loop")
    }

    /// As Docker Desktop and WSL share a folder: the two sides have no locks and no memory in common.
    pub fn shared_folder(host: &Path) -> Option<Self> {
        let mount = Self::ready_for("bindfs")?;
        run(Command::new("bindfs").arg(host).arg(mount.path()));
        Some(mount)
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join("mount")
    }

    fn on_image(size: &str, format: &[&str], kind: &str, options: &str) -> Option<Self> {
        let mount = Self::ready_for(format[0])?;
        let image = mount.directory.path().join("image");
        run(Command::new("truncate").args(["-s", size]).arg(&image));
        run(Command::new(format[0]).args(&format[1..]).arg(&image));
        run(Command::new("mount").args(["-t", kind, "-o", options]).arg(&image).arg(mount.path()));
        Some(mount)
    }

    fn ready_for(program: &str) -> Option<Self> {
        may_use(program)?;
        let mount = Self { directory: tempfile::tempdir().unwrap() };
        std::fs::create_dir(mount.path()).unwrap();
        Some(mount)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        _ = Command::new("umount").arg(self.path()).output();
    }
}

/// Whether `program` is installed, and can run as root on a machine that can mount. If not, the test says that it
/// was skipped. Under CI a missing program is a failure.
pub fn may_use(program: &str) -> Option<()> {
    let is_installed = Command::new(program).output().is_ok();
    let can_mount = ["/dev/loop-control", "/dev/fuse"].iter().all(|device| Path::new(device).exists());
    let missing = if !rustix::process::geteuid().is_root() || !can_mount {
        "root, loop devices and FUSE"
    } else if !is_installed {
        assert!(std::env::var_os("CI").is_none(), "{program} is missing");
        program
    } else {
        return Some(());
    };
    _ = writeln!(std::io::stderr(), "SKIPPED {}: it needs {missing}", std::thread::current().name().unwrap());
    None
}

#[track_caller]
pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
