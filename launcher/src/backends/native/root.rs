//! Builds a native sandbox's root, in its keeper.
//!
//! An agent may be writing to the home and to the shared folders meanwhile. So a target is reached from the descriptor of the
//! nearest mount above it, one name at a time, and no link is followed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};

use ai_sandbox_support::files::if_found;
use ai_sandbox_support::host::mount_points;
use ai_sandbox_support::{At, PathError, clock};
use rustix::fs::{
    AtFlags, FileType, Gid, Mode, Uid, chownat, mkdirat, mknodat, renameat, symlinkat,
};
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, mount_change, mount_remount,
};

use super::mounts::{
    self, PLAIN, READ_ONLY, attach, copy_of, is_mount, kind_of, name_of, open, open_in,
};
use super::owners;
use super::steps::{Plan, Source, Step};
use crate::config::toolchains::SYSTEM;
use crate::config::values::User;

pub(super) struct Root {
    /// A tmpfs with the root, and with what has to be made for it.
    stage: PathBuf,
    layer: PathBuf,
    home: PathBuf,
    /// The agent's ids, if they are not this process's own.
    user: Option<User>,
    /// The namespace that makes root's files appear as the agent's.
    owners: Option<File>,
    /// The host's mount points.
    hosts_mounts: Vec<PathBuf>,
    /// The root and each folder that is bound in it, by its path inside.
    anchors: BTreeMap<PathBuf, OwnedFd>,
    links: usize,
}

impl Root {
    /// Builds the root below `stage`, which is a real path. Returns it with a warning for each tool that is left out.
    pub fn build(
        stage: &Path,
        plan: &Plan,
        is_real_root: bool,
    ) -> Result<(Self, Vec<String>), PathError> {
        let mut root = Self {
            stage: stage.to_owned(),
            layer: fs::canonicalize(&plan.layer).at("read", &plan.layer)?,
            home: plan.home.clone().into(),
            user: is_real_root.then_some(plan.user),
            owners: None,
            hosts_mounts: mount_points().at("read", "/proc/self/mountinfo")?,
            anchors: BTreeMap::new(),
            links: 0,
        };
        root.make_stage(&plan.steps).at("mount", stage)?;
        let mut warnings = Vec::new();
        for step in &plan.steps {
            let is_system = SYSTEM.iter().any(|folder| *folder == step.target);
            match (root.take(step).at("mount", &step.target), &step.source) {
                // One folder on the PATH that no overlay can take must not stand in the way of all the others.
                (Err(error), Source::Sealed(_)) if !is_system => {
                    warnings.push(format!("warning: {error}"))
                }
                (outcome, _) => outcome?,
            }
        }
        let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
        mount_remount(root.path(), flags, "").at("seal", root.path())?;
        // From here on, a mount appears in the first process's namespace too.
        mount_change(
            root.path(),
            MountPropagationFlags::SHARED | MountPropagationFlags::REC,
        )
        .at("share", root.path())?;
        Ok((root, warnings))
    }

    pub fn path(&self) -> PathBuf {
        self.stage.join("root")
    }

    /// Takes a step, unless its target has a mount already or does not exist.
    pub fn cover(&mut self, step: &Step) -> Result<(), PathError> {
        let is_open = if_found(self.find(step.target.as_ref()).and_then(is_mount));
        if is_open.at("cover", &step.target)? == Some(false) {
            self.take(step).at("cover", &step.target)?;
        }
        Ok(())
    }

    /// Makes the empty root, and the top layer. That has the mount points for which a sealed folder has no room.
    fn make_stage(&mut self, steps: &[Step]) -> io::Result<()> {
        attach(
            mounts::new("tmpfs", &[("mode", "755")], PLAIN)?,
            open(&self.stage)?,
        )?;
        fs::create_dir(self.path())?;
        let root = mounts::new("tmpfs", &[("mode", "755")], PLAIN)?;
        attach(&root, open(self.path())?)?;
        self.anchors.insert("/".into(), root);
        for (position, step) in steps.iter().enumerate() {
            let target = Path::new(&step.target);
            let around = steps[..position]
                .iter()
                .rfind(|it| target.starts_with(&it.target));
            let Some(Step {
                target: folder,
                source: Source::Sealed(source),
            }) = around
            else {
                continue;
            };
            let below = target.strip_prefix(folder).unwrap_or(target);
            if fs::symlink_metadata(Path::new(source).join(below)).is_ok_and(|it| !it.is_symlink())
            {
                continue;
            }
            let point = self.top(target);
            fs::create_dir_all(point.with_file_name(""))?;
            match &step.source {
                Source::Bind { path, .. } | Source::Sealed(path) if !Path::new(path).is_dir() => {
                    _ = File::create(point)?
                }
                _ => fs::create_dir_all(point)?,
            }
        }
        Ok(())
    }

    /// The place in the top layer of a path inside.
    fn top(&self, target: &Path) -> PathBuf {
        self.stage.join("top").join(relative(target))
    }

    fn take(&mut self, step: &Step) -> io::Result<()> {
        let target = Path::new(&step.target);
        let access = |is_read_only| if is_read_only { READ_ONLY } else { PLAIN };
        let mount = match &step.source {
            Source::Bind {
                path,
                is_read_only,
                is_lent,
            } => {
                let (source, mut attributes) = (open(path)?, access(*is_read_only));
                match kind_of(&source)? {
                    FileType::CharacterDevice | FileType::BlockDevice => {
                        attributes -= MountAttrFlags::MOUNT_ATTR_NODEV
                    }
                    FileType::Symlink => {
                        return Err(io::Error::other("its source has become a link"));
                    }
                    _ => {}
                }
                match is_lent {
                    true => self.lend(source, attributes)?,
                    false => copy_of(source, attributes, None)?,
                }
            }
            Source::InPlace { is_read_only } => {
                copy_of(self.find(target)?, access(*is_read_only), None)?
            }
            Source::Sealed(source) => return self.seal(source.as_ref(), target),
            Source::CopyOnWrite(changes) => {
                self.copy_on_write(self.find(target)?, changes.as_ref())?
            }
            Source::Memory(size) => {
                let size = size.map_or("50%".to_owned(), |bytes| bytes.to_string());
                mounts::new("tmpfs", &[("mode", "1777"), ("size", &size)], PLAIN)?
            }
            Source::MountedLink(to) => {
                self.links += 1;
                let link = self.stage.join(format!("link-{}", self.links));
                symlink(to, &link)?;
                copy_of(open(link)?, READ_ONLY, None)?
            }
            Source::Link(to) => return self.link(target, to.as_ref()),
            Source::Folder => return self.mount_point(target, FileType::Directory).map(drop),
            Source::Terminals => {
                let options = [("ptmxmode", "666"), ("mode", "620")];
                mounts::new("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOSUID)?
            }
            // The kernel allows a new one only in a network namespace that the sandbox owns.
            Source::Hardware => {
                match mounts::new("sysfs", &[], READ_ONLY | MountAttrFlags::MOUNT_ATTR_NOEXEC) {
                    Ok(mount) => mount,
                    Err(_) => return Ok(()),
                }
            }
        };
        let kind = kind_of(&mount)?;
        attach(&mount, self.mount_point(target, kind)?)?;
        self.anchors.retain(|path, _| !path.starts_with(target));
        if kind == FileType::Directory && self.is_own_folder(step) {
            self.anchors.insert(target.to_owned(), mount);
        }
        Ok(())
    }

    /// Whether a step mounts a folder that is not a cover. The host can take a cover away, so none is an anchor.
    fn is_own_folder(&self, step: &Step) -> bool {
        match &step.source {
            Source::Bind { path, .. } => *path == step.target || self.home == step.target,
            Source::Memory(_) => true,
            _ => false,
        }
    }

    fn lend(&mut self, source: OwnedFd, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
        if let (None, Some(user)) = (&self.owners, self.user) {
            self.owners = Some(owners::swap_with_root(user)?);
        }
        copy_of(source, attributes, self.owners.as_ref().map(File::as_fd)).map_err(|error| {
            io::Error::other(format!(
                "{error}; under root, its file system has to support idmapped mounts. Run this as another user, or in a container with --engine"
            ))
        })
    }

    /// Shows a file or a folder of the host's read-only, with the layers over it.
    fn seal(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        let mut layers = vec![
            self.top(target),
            self.layer.join(relative(source)),
            source.to_owned(),
        ];
        layers.retain(|layer| layer.symlink_metadata().is_ok());
        let first = open(layers.first().ok_or(io::ErrorKind::NotFound)?)?;
        match kind_of(&first)? {
            FileType::Directory => layers.retain(|layer| layer.is_dir() && !layer.is_symlink()),
            kind @ (FileType::RegularFile | FileType::Symlink) => {
                return attach(
                    copy_of(first, READ_ONLY, None)?,
                    self.mount_point(target, kind)?,
                );
            }
            _ => return Ok(()),
        }
        // An overlay takes no folder that has a mount in it, or one of its other layers.
        let is_inside = |path: &PathBuf| path.starts_with(source) && path != source;
        if self.hosts_mounts.iter().chain([&self.layer]).any(is_inside) {
            return self.seal_each_entry(&layers, source, target);
        }
        if layers.len() == 1 {
            fs::create_dir_all(self.top(target))?;
            layers.insert(0, self.top(target));
        }
        let layers = layers.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        let lower = Vec::from_iter(layers.iter().map(name_of)).join(":");
        let overlay = mounts::new("overlay", &[("lowerdir", &lower)], READ_ONLY)?;
        attach(overlay, self.mount_point(target, FileType::Directory)?)
    }

    fn seal_each_entry(
        &mut self,
        layers: &[PathBuf],
        source: &Path,
        target: &Path,
    ) -> io::Result<()> {
        let folder = mounts::new("tmpfs", &[("mode", "755")], PLAIN)?;
        attach(&folder, self.mount_point(target, FileType::Directory)?)?;
        let mut entries = BTreeMap::new();
        // What only root can list, or the keeper's own stage, stays empty.
        let is_open =
            fs::metadata(source).is_ok_and(|it| it.mode() & 0o001 != 0) || self.user.is_none();
        if is_open && !source.starts_with(&self.stage) && !source.starts_with(&self.layer) {
            for entry in layers
                .iter()
                .rev()
                .flat_map(fs::read_dir)
                .flatten()
                .flatten()
            {
                entries.insert(entry.file_name(), entry.path());
            }
        }
        for (name, path) in entries {
            match fs::read_link(&path) {
                Ok(to) => symlinkat(to, &folder, &name)?,
                Err(_) => match self.seal(&source.join(&name), &target.join(&name)) {
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                    outcome => outcome?,
                },
            }
        }
        ai_sandbox_support::sys::set_mount_attributes(folder.as_fd(), READ_ONLY, None)
    }

    fn copy_on_write(&self, folder: OwnedFd, changes: &Path) -> io::Result<OwnedFd> {
        let [upper, work] = ["upper", "work"].map(|name| changes.join(name));
        fs::create_dir_all(&upper).and_then(|()| fs::create_dir_all(&work))?;
        if let Some(User(user, group)) = self.user {
            chown(&upper, Some(user), Some(group))?;
        }
        let [upper, work] = [File::open(upper)?, File::open(work)?];
        let names = [name_of(&folder), name_of(&upper), name_of(&work)];
        let mut options = vec![
            ("lowerdir", &*names[0]),
            ("upperdir", &names[1]),
            ("workdir", &names[2]),
        ];
        if self.user.is_none() {
            options.push(("userxattr", ""));
        }
        mounts::new("overlay", &options, PLAIN)
    }

    fn link(&self, target: &Path, to: &Path) -> io::Result<()> {
        // Each of these links is in the root's own tmpfs, to which no agent has written.
        let path = self.path().join(relative(target));
        fs::create_dir_all(path.with_file_name(""))?;
        symlink(to, path)
    }

    /// The nearest anchor above a target, and the path from it.
    fn anchor<'a>(&self, target: &'a Path) -> io::Result<(&Path, &OwnedFd, &'a Path)> {
        let found = target
            .ancestors()
            .skip(1)
            .find_map(|above| self.anchors.get_key_value(above));
        let (path, anchor) =
            found.ok_or(io::Error::other("nothing can take the place of the root"))?;
        Ok((path, anchor, target.strip_prefix(path).unwrap_or(target)))
    }

    fn find(&self, target: &Path) -> io::Result<OwnedFd> {
        let (_, anchor, below) = self.anchor(target)?;
        open_in(anchor, below)
    }

    /// Opens a target on which a file of this kind can be mounted, and makes it and its folders if need be.
    fn mount_point(&self, target: &Path, kind: FileType) -> io::Result<OwnedFd> {
        let (anchor_path, anchor, below) = self.anchor(target)?;
        let (mut place, mut names) = (anchor.try_clone()?, below.iter().peekable());
        while let Some(name) = names.next() {
            let is_folder = kind == FileType::Directory || names.peek().is_some();
            let mut found = if_found(open_in(&place, name))?;
            if let Some(entry) = &found
                && (kind_of(entry)? == FileType::Directory) != is_folder
            {
                if anchor_path != self.home {
                    return Err(io::Error::other(
                        "a link, or a file of another kind, is in the way",
                    ));
                }
                // The agent has put this in its home, which must not keep the next sandbox from starting.
                let aside = Path::new(name)
                    .with_added_extension(format!("before-{}", clock::now().as_secs()));
                renameat(&place, name, &place, aside)?;
                found = None;
            }
            place = match found {
                Some(entry) => entry,
                None => self.make(&place, name, is_folder, anchor_path)?,
            };
        }
        Ok(place)
    }

    fn make(
        &self,
        folder: &OwnedFd,
        name: &OsStr,
        is_folder: bool,
        anchor: &Path,
    ) -> io::Result<OwnedFd> {
        let made = match is_folder {
            true => mkdirat(folder, name, Mode::from_raw_mode(0o755)),
            false => mknodat(
                folder,
                name,
                FileType::RegularFile,
                Mode::from_raw_mode(0o644),
                0,
            ),
        };
        // Another sandbox of the same project may have just made it.
        if made != Err(rustix::io::Errno::EXIST) {
            made?;
        }
        if let (Some(User(user, group)), true) =
            (self.user, made.is_ok() && anchor != Path::new("/"))
        {
            let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
            chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        open_in(folder, name)
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
