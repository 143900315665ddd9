//! Files that only the router's own user may read. On Windows they inherit the rules of their folder.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;

/// Makes the folder and its parents. One that is there already stays as it is.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Whether this process could not make a file in the folder, or the folder itself, for want of permission.
#[cfg(target_os = "linux")]
pub fn is_closed_to_us(folder: &Path) -> bool {
    use rustix::fs::{Access, access};
    let nearest = folder.ancestors().find(|it| it.exists());
    nearest.is_some_and(|it| access(it, Access::WRITE_OK | Access::EXEC_OK) == Err(rustix::io::Errno::ACCESS))
}

#[cfg(not(target_os = "linux"))]
pub fn is_closed_to_us(_: &Path) -> bool {
    false
}

/// The user that this process runs as, in the words of a message.
pub fn own_user() -> String {
    #[cfg(target_os = "linux")]
    return format!("uid {}", rustix::process::geteuid().as_raw());
    #[cfg(not(target_os = "linux"))]
    "this user".into()
}

/// Opens a file for reading and writing, and makes it if need be. What it holds stays.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
    // Kubernetes opens a volume's files to the pod's group at every mount. Only their owner can undo that.
    #[cfg(unix)]
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    Ok(file)
}
