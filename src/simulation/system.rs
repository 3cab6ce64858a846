//! The operating systems and disks that the simulated machine can stand for.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// On ext4.
    Linux,
    /// On APFS: `fsync` reaches only the drive's cache, and a full disk fails even a write over old bytes.
    MacOs,
    /// At its strictest: a file that is open cannot be renamed over or deleted, nor the directory above it renamed.
    Windows,
    /// Windows with an exFAT drive: no hard links, and no telling whether the drive was pulled and put back.
    UsbDrive,
}

impl System {
    pub const ALL: [Self; 4] = [Self::Linux, Self::MacOs, Self::Windows, Self::UsbDrive];

    pub fn guards_open_files(self) -> bool {
        matches!(self, Self::Windows | Self::UsbDrive)
    }
}
