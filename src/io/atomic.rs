//! Replacing a file so that no crash leaves it partly written.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Fault, fail};

/// What writes the contents of a file.
pub(crate) type Contents<'a> = dyn FnMut(&mut BufWriter<&File>) -> Result<(), Fault> + 'a;

/// Writes a temporary file beside `path`, syncs it, and renames it to `path`.
pub(crate) fn replace(path: &Path, contents: &mut Contents) -> Result<(), Fault> {
    let permissions = match fs::metadata(path) {
        Ok(old) if !old.is_file() => return write_through(path, contents),
        Ok(old) if old.permissions().readonly() => return fail("the file is read-only"),
        Ok(old) => Some(old.permissions()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let path = follow_links(path);
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return fail(format!("there is no folder {}", folder.display()));
    }
    let temporary = create_in(folder, permissions)?;
    fill(temporary.as_file(), contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map_err(|failure| failure.error)?;
    // This makes the new name durable. Not every system can sync a folder, and the file is saved.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn fill(file: &File, contents: &mut Contents) -> Result<(), Fault> {
    let mut output = BufWriter::new(file);
    contents(&mut output)?;
    Ok(output.flush()?)
}

/// A pipe or a device must not be replaced, and cannot seek, so it gets a copy.
fn write_through(path: &Path, contents: &mut Contents) -> Result<(), Fault> {
    let mut target = File::options().write(true).open(path)?;
    let mut whole = tempfile::tempfile()?;
    fill(&whole, contents)?;
    whole.rewind()?;
    io::copy(&mut whole, &mut target)?;
    Ok(())
}

/// Where a chain of symbolic links ends, whether or not there is a file.
fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 64;
    let next = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

/// A temporary file with the permissions of the one that it replaces, or else of any new file.
fn create_in(folder: &Path, old: Option<Permissions>) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".jounce-").suffix(".tmp");
    #[cfg(unix)]
    if old.is_none() {
        // The umask narrows this.
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let temporary = builder.tempfile_in(folder)?;
    if let Some(permissions) = old {
        // A file system that has no permissions refuses.
        let _ = temporary.as_file().set_permissions(permissions);
    }
    Ok(temporary)
}
