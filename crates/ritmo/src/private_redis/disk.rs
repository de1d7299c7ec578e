//! Whether the disk under a private Redis has room.

use std::path::Path;

/// With less than this, a page of messages may not fit.
const LEAST_ROOM: u64 = 1024 * 1024;

/// Says so if the disk that holds `path`, or would hold it, is full.
pub fn shortage(path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let disk = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    // Some file systems count no blocks, or no files.
    let no_bytes = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM;
    let no_files = disk.f_files > 0 && disk.f_favail == 0;
    (no_bytes || no_files).then(|| {
        format!("the disk is full: the private Redis needs more free space in {}", path.display())
    })
}
