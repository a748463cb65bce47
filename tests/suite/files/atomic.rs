#![cfg(unix)]

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use jounce::io;
use jounce::prelude::*;

use super::{assert_fails, scratch};

#[test]
fn a_save_never_writes_to_the_old_file() -> Result<()> {
    let (folder, path) = scratch("file");
    let saves: [&dyn Fn() -> Result<()>; 3] =
        [&|| io::save(&path, &array(1)), &|| io::save_npy(&path, &array(1)), &|| {
            io::save_npz(&path, &array(1))
        }];
    for save in saves {
        io::write(&path, "old")?;
        let (mut old, mut text) = (File::open(&path).unwrap(), String::new());
        save()?;
        old.read_to_string(&mut text).unwrap();
        assert_eq!(text, "old");
        assert_ne!(fs::read(&path).unwrap(), b"old");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[test]
fn a_save_that_fails_halfway_leaves_only_the_old_file() -> Result<()> {
    let (folder, path) = scratch("file");
    io::write(&path, "old")?;
    let too_large = sparse::zeros(Storage::RowSparse, [1usize << 36, 1 << 10], DType::F32);
    assert_fails(io::save_npz(&path, &(array(1), too_large)), "tensor \"1\"");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_fails(io::write(folder.path().join("no/file"), ""), "there is no folder");
    Ok(())
}

#[test]
fn links_are_followed_and_permissions_kept() -> Result<()> {
    let (folder, link) = scratch("link");
    let (target, plain) = (folder.path().join("target"), folder.path().join("plain"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("target", &link).unwrap();
    io::write(&link, "first")?;
    fs::write(&plain, "").unwrap();
    assert_eq!(mode(&target), mode(&plain));

    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    io::write(&link, "second")?;
    assert!(link.is_symlink());
    assert_eq!((mode(&target), fs::read(&target).unwrap()), (0o640, b"second".into()));

    fs::set_permissions(&target, Permissions::from_mode(0o440)).unwrap();
    assert_fails(io::write(&link, "third"), "read-only");
    Ok(())
}
