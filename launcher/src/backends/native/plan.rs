//! Turns a spec into the steps that build a native sandbox's root.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_image::Layer;
use ai_sandbox_support::At;
use ai_sandbox_support::host::is_real_root;

use super::steps::{Plan, Source, Step};
use crate::config::Spec;
use crate::config::mount::{Kind, Mount};
use crate::config::places::{self, SandboxFolder};
use crate::config::toolchains::SYSTEM;
use crate::config::values::{Network, Size, User, Value};
use crate::inside::SOCKET_FOLDER;
use crate::{Result, short_hash, trust_stores};

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/var/run", "../run"),
];

/// Makes the volumes and the files that the sandbox needs, and returns its plan.
pub(super) fn prepare(spec: &Spec, layer: &Layer) -> Result<Plan> {
    for mount in spec
        .mounts
        .iter()
        .chain([&spec.home])
        .filter(|it| it.kind == Kind::Volume)
    {
        spec.user.make_folder(&volume_folder(&mount.source)?)?;
    }
    let folder = SandboxFolder::of(&spec.config.name)?.0;
    let mut stand_ins = system_files(spec);
    for store in trust_stores(spec) {
        let (own, added) = (
            fs::read(&store).at("read", &store)?,
            spec.certificates.as_deref(),
        );
        stand_ins.insert(
            store,
            trust_stores::extended(&own, added.unwrap_or_default()),
        );
    }
    for (target, contents) in stand_ins {
        let file = stand_in_for(&target, &folder);
        fs::write(&file, contents).at("write", &file)?;
        fs::set_permissions(&file, Permissions::from_mode(0o644)).at("write", &file)?;
    }
    let mut steps = steps(spec)?;
    for (program, target) in &layer.programs {
        steps.push(step(&Mount::bind(program, target).read_only())?);
    }
    Ok(Plan {
        user: spec.user,
        layer: layer.root.clone().into(),
        home: spec.home.target.clone().into(),
        steps: in_order(steps),
    })
}

/// The steps for all but the real tools behind the shims.
pub(super) fn steps(spec: &Spec) -> Result<Vec<Step>> {
    let tmp = spec.config.asked_limits.tmp.map(Size::bytes);
    let mut steps = vec![
        Step::new("/dev/pts", Source::Terminals),
        Step::new("/dev/shm", Source::Memory(None)),
        Step::new("/proc", Source::Folder),
        Step::new("/run", Source::Memory(None)),
        Step::new("/sys", Source::Hardware),
        Step::new("/tmp", Source::Memory(tmp)),
        Step::new("/var/tmp", Source::Memory(tmp)),
        Step::new(SOCKET_FOLDER, Source::Memory(None)),
    ];
    steps.extend(LINKS.map(|(path, to)| Step::new(path, Source::Link(to.into()))));
    for folder in SYSTEM {
        steps.extend(fs::read_link(folder).map(|to| Step::new(folder, Source::Link(to.into()))));
    }
    let folder = SandboxFolder::of(&spec.config.name)?.0;
    let mut mounts = Vec::from_iter(
        DEVICES
            .map(|name| Path::new("/dev").join(name))
            .map(|it| Mount::bind(&it, &it)),
    );
    mounts.extend(spec.toolchains.mounts.iter().cloned());

    for file in spec.files() {
        mounts.push(Mount::bind(folder.join(file.name), file.target).read_only());
    }
    for target in system_files(spec).into_keys().chain(trust_stores(spec)) {
        mounts.push(Mount::bind(stand_in_for(&target, &folder), target).read_only());
    }
    mounts.push(spec.home.clone());
    mounts.extend(
        spec.mounts
            .iter()
            .chain(&spec.covers)
            .chain(&spec.hosts_sockets)
            .cloned(),
    );
    for mount in &mounts {
        let mut step = step(mount)?;
        if let Source::Bind { is_lent, .. } = &mut step.source {
            let builds = spec.mounts.iter().filter(|it| it.kind == Kind::CopyOnWrite);
            let mut users = spec.shared.iter().chain(builds);
            let is_users = users.any(|own| own.target == mount.target);
            *is_lent = is_users && spec.is_roots && is_real_root();
        }
        steps.push(step);
    }
    // The user's own state or home may lie in a system folder.
    let is_in_system = |path: &PathBuf| SYSTEM.iter().any(|folder| path.starts_with(folder));
    for private in [places::state()?, spec.home.target.clone()] {
        let real = private.canonicalize().ok().filter(is_in_system);
        let real = real.filter(|real| !real.starts_with(&spec.home.target));
        steps.extend(real.map(|real| Step::new(real, Source::Memory(None))));
    }
    Ok(in_order(steps))
}

pub(super) fn covers(covers: &[Mount]) -> Result<Vec<Step>> {
    Ok(in_order(covers.iter().map(step).collect::<Result<_>>()?))
}

fn step(mount: &Mount) -> Result<Step> {
    let (source, is_read_only) = (mount.source.clone().into(), mount.is_read_only);
    let bind = |path: PathBuf| Source::Bind {
        // The keeper follows no link, and only the path of the user's state can have one.
        path: through_real_state(path).into(),
        is_read_only,
        is_lent: false,
    };
    let source = match mount.kind {
        Kind::Bind => bind(mount.source.clone()),
        Kind::Volume => bind(volume_folder(&mount.source)?),
        Kind::InPlace => Source::InPlace { is_read_only },
        Kind::Sealed => Source::Sealed(source),
        Kind::Link => Source::MountedLink(source),
        Kind::CopyOnWrite => Source::CopyOnWrite(source),
    };
    Ok(Step::new(&mount.target, source))
}

fn through_real_state(path: PathBuf) -> PathBuf {
    let state = places::state().unwrap_or_default();
    match path.strip_prefix(&state) {
        Ok(below) => ai_sandbox_git::repo::real_path(&state).join(below),
        Err(_) => path,
    }
}

/// Sorts the steps by their targets, in which the links at the top, such as `/bin`, are resolved.
fn in_order(mut steps: Vec<Step>) -> Vec<Step> {
    let mut links = Vec::new();
    for step in &steps {
        if let Source::Link(to) = &step.source {
            let path = PathBuf::from(&step.target);
            links.push((
                ai_sandbox_git::repo::normalise(&path.with_file_name(to)),
                path,
            ));
        }
    }
    for step in &mut steps {
        step.target = ai_sandbox_git::repo::normalise(step.target.as_ref()).into();
        for (real, link) in &links {
            if let Ok(below) = Path::new(&step.target).strip_prefix(link)
                && below.file_name().is_some()
            {
                step.target = real.join(below).into();
            }
        }
    }
    steps.sort_by(|a, b| Path::new(&a.target).cmp(Path::new(&b.target)));
    steps
}

/// The folder on the host that stands for a named volume.
pub(super) fn volume_folder(name: &Path) -> Result<PathBuf> {
    Ok(places::volumes()?.join(name))
}

/// In the sandbox's folder, the file that is mounted at `target`.
fn stand_in_for(target: &Path, folder: &Path) -> PathBuf {
    folder.join(format!(
        "file-{}",
        short_hash(target.as_os_str().as_encoded_bytes())
    ))
}

/// The files among the system's and the toolchains' that the sandbox has in place of the host's, each with its contents.
fn system_files(spec: &Spec) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |file: &str| fs::read_to_string(file).unwrap_or_default();
    let (User(user, group), mut files) = (spec.user, Vec::new());
    // A user from a directory service is in neither file, and no service answers inside.
    let name = match is_real_root() {
        false => spec
            .variables
            .get("USER")
            .filter(|name| !name.contains([':', '\n'])),
        true => None,
    };
    let (name, home) = (
        name.map_or("sandbox", String::as_str),
        spec.home.target.text().replace([':', '\n'], "_"),
    );
    for (file, id, details) in [
        ("/etc/passwd", user, format!("{group}::{home}:/bin/sh")),
        ("/etc/group", group, String::new()),
    ] {
        let (text, id) = (read(file), id.to_string());
        if !text.lines().any(|line| line.split(':').nth(2) == Some(&id)) {
            files.push((
                file,
                format!("{}\n{name}:x:{id}:{details}\n", text.trim_end()),
            ));
        }
    }
    // `/etc/profile` may reset the PATH, and the user's own profile is not there to put it back.
    if let Some(path) = spec
        .variables
        .get("PATH")
        .and_then(|path| shlex::try_quote(path).ok())
    {
        files.push((
            "/etc/profile.d/zz-ai-sandbox-path.sh",
            format!("export PATH={path}\n"),
        ));
    }
    if spec.config.network == Network::Host {
        // This one is often a link into `/run`.
        files.push(("/etc/resolv.conf", read("/etc/resolv.conf")));
        let addresses = spec.config.gateway.allowlist.addresses.iter();
        let lines =
            String::from_iter(addresses.map(|(name, address)| format!("{address} {name}\n")));
        files.push(("/etc/hosts", lines + &read("/etc/hosts")));
    }
    if spec.config.network == Network::Allowlist {
        files.push(("/etc/hosts", own_hosts(&read("/etc/hosts"))));
    }
    let mut all = spec.toolchains.stand_ins.clone();
    all.extend(
        files
            .into_iter()
            .map(|(path, text)| (path.into(), text.into())),
    );
    all
}

/// The table of hosts for a sandbox that has only loopback, in which any other address would hide the name server's.
fn own_hosts(hosts: &str) -> String {
    let is_loopback = |line: &&str| {
        let address = line.split_whitespace().next().unwrap_or_default();
        address
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let kept = Vec::from_iter(hosts.lines().filter(is_loopback)).join("\n");
    let system = rustix::system::uname();
    format!(
        "{kept}\n127.0.0.1 localhost {}\n",
        system.nodename().to_string_lossy()
    )
}

/// The trust stores that the sandbox sees and the user can read, if it has certificates to add to them.
fn trust_stores(spec: &Spec) -> BTreeSet<PathBuf> {
    if !spec.config.has_own_certificates() {
        return BTreeSet::new();
    }
    let mut stores = trust_stores::find();
    stores.retain(|store| {
        let is_seen = SYSTEM.iter().any(|folder| store.starts_with(folder))
            || spec
                .toolchains
                .mounts
                .iter()
                .any(|mount| store.starts_with(&mount.target));
        is_seen && fs::File::open(store).is_ok()
    });
    stores
}
