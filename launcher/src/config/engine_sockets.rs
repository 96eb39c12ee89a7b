//! The sockets of container engines. Whoever can use one can start a container that has all of the machine.

use std::env;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::host;

/// The sockets' paths from each of the folders in which engines keep them.
const PLACES: [&str; 6] = [
    "buildkit/buildkitd.sock",
    "containerd/containerd.sock",
    "crio/crio.sock",
    "docker.sock",
    "k3s/containerd/containerd.sock",
    "podman/podman.sock",
];
/// Those folders in the user's home.
const IN_HOME: [&str; 5] = [
    ".colima/default",
    ".docker/desktop",
    ".docker/run",
    ".orbstack/run",
    ".rd",
];

/// Whether a real path is an engine's socket, or a folder that holds one.
pub(super) fn is_at_or_below(path: &Path) -> bool {
    let mut folders = vec![path.to_owned(), "/run".into(), "/var/run".into()];
    folders.extend(host::folder("XDG_RUNTIME_DIR"));
    if let Some(home) = host::folder("HOME") {
        folders.extend(IN_HOME.map(|below| home.join(below)));
    }
    let mut sockets = Vec::new();
    for place in PLACES.map(Path::new) {
        sockets.extend(folders.iter().map(|folder| folder.join(place)));
        sockets.extend((place.file_name() == path.file_name()).then(|| path.to_owned()));
    }
    for variable in ["CONTAINER_HOST", "DOCKER_HOST"] {
        let url = env::var(variable).unwrap_or_default();
        sockets.extend(url.strip_prefix("unix://").map(PathBuf::from));
    }
    let mut real = sockets.iter().flat_map(|socket| socket.canonicalize());
    real.any(|socket| {
        socket.starts_with(path) && socket.metadata().is_ok_and(|it| it.file_type().is_socket())
    })
}
