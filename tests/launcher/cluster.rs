//! A real Kubernetes cluster of one node, in the calling thread's network namespace.
//!
//! Nothing in it enforces NetworkPolicies, so on request this does, with nftables.

use std::cell::Cell;
use std::fs::{self, File};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::common::containers::Podman;
use crate::common::{BINARY, Ran, installed, tools_folder};

/// The Debian base with the gate installed. It is the pods' pause image too.
pub const IMAGE: &str = "localhost/agent:test";
const NODE: &str = "198.51.100.1";

pub struct Cluster {
    namespaces: Child,
    folder: TempDir,
    is_enforcing: Cell<bool>,
}

impl Cluster {
    pub fn start(podman: &Podman) -> Self {
        let folder = TempDir::new().unwrap();
        fs::copy(BINARY, folder.path().join("ai-sandbox")).unwrap();
        let recipe =
            fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/image/Containerfile"))
                .unwrap();
        let file = folder.path().join("Containerfile");
        fs::write(&file, recipe + "CMD [\"sleep\", \"infinity\"]\n").unwrap();
        let image = podman.build(
            &file,
            folder.path(),
            &[&format!("BASE={}", podman.debian())],
        );
        Ran::of(podman.command().args(["tag", &image.name, IMAGE])).succeeded();
        Ran::of(
            podman
                .command()
                .args(["save", "--output=image.tar", IMAGE])
                .current_dir(&folder),
        )
        .succeeded();
        Ran::of(podman.command().args(["untag", &image.name, IMAGE])).succeeded();

        let path = ["kubernetes", "containerd"]
            .map(|name| installed(name).display().to_string())
            .join(":");
        let log = File::create(folder.path().join("cluster.log")).unwrap();
        let namespaces = Command::new("/usr/bin/unshare")
            .args([
                "--pid",
                "--mount-proc",
                "--kill-child",
                "bash",
                "-c",
                include_str!("cluster.sh"),
                "cluster",
                NODE,
                IMAGE,
            ])
            .env_clear()
            .env("PATH", format!("{path}:/usr/sbin:/usr/bin:/sbin:/bin"))
            .env("HOME", folder.path())
            .env("CNI_PLUGINS", tools_folder().join("containerd/usr/lib/cni"))
            .current_dir(&folder)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let cluster = Self {
            namespaces,
            folder,
            is_enforcing: Cell::new(false),
        };
        cluster.wait_until("the cluster is ready", || {
            cluster.folder.path().join("ready").exists()
        });
        cluster
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Ran {
        let mut kubectl = Command::new(installed("kubernetes").join("kubectl"));
        kubectl
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        Ran::of(kubectl.args(arguments))
    }

    pub fn get(&self, kinds: &str) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.kubectl(&["get", kinds, "--output=json"]).succeeded())
                .unwrap();
        items(&list["items"]).to_vec()
    }

    /// From now on, [`Self::wait_until`] keeps the node's firewall in step with the policies and the pods.
    pub fn enforce_policies(&self) {
        self.is_enforcing.set(true);
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, is_done: impl Fn() -> bool) {
        let start = Instant::now();
        loop {
            if self.is_enforcing.get() {
                let rules = firewall(&self.get("pods,networkpolicies"));
                Ran::of(Command::new("/usr/sbin/nft").arg(rules)).succeeded();
            }
            if is_done() {
                return;
            }
            if start.elapsed() > Duration::from_secs(240) {
                let mut logs = Command::new("sh");
                logs.args(["-c", "tail -n 8 ./*.log log/pods/*/*/*.log | cut -c -500"])
                    .current_dir(&self.folder);
                panic!(
                    "not so: {what}\n{}\n{}",
                    Ran::of(&mut logs).stdout,
                    self.kubectl(&["get", "pods,events"]).stdout
                );
            }
            sleep(Duration::from_secs(1));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.namespaces.kill().and_then(|()| self.namespaces.wait());
        // The kernel takes a moment to end the other processes, and a cgroup can be removed only once it is empty.
        sleep(Duration::from_secs(3));
        let _ = Command::new("sh")
            .args([
                "-c",
                "find /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io -depth -type d -delete",
            ])
            .output();
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The nftables rules for policies that select pods by labels. As in any cluster, the node can reach every pod.
fn firewall(objects: &[Value]) -> String {
    let addresses = |selector: &Value| {
        let wanted = selector["podSelector"]["matchLabels"].as_object().unwrap();
        let is_selected = |pod: &&Value| {
            wanted
                .iter()
                .all(|(name, value)| pod["metadata"]["labels"][name] == *value)
        };
        Vec::from_iter(
            objects
                .iter()
                .filter(is_selected)
                .filter_map(|pod| pod["status"]["podIP"].as_str()),
        )
    };
    let mut chains = String::new();
    for (kind, key, peers, own, other, hook) in [
        ("Egress", "egress", "to", "saddr", "daddr", "forward"),
        ("Egress", "egress", "to", "saddr", "daddr", "input"),
        ("Ingress", "ingress", "from", "daddr", "saddr", "forward"),
    ] {
        let (mut accepted, mut dropped) = (String::new(), String::new());
        let policies = objects
            .iter()
            .map(|object| &object["spec"])
            .filter(|spec| items(&spec["policyTypes"]).contains(&kind.into()));
        for (policy, pod) in
            policies.flat_map(|policy| addresses(policy).into_iter().map(move |pod| (policy, pod)))
        {
            dropped += &format!("ip {own} {pod} drop\n");
            for rule in items(&policy[key]) {
                for peer in items(&rule[peers]).iter().flat_map(addresses) {
                    for port in items(&rule["ports"]) {
                        accepted += &format!(
                            "ip {own} {pod} ip {other} {peer} tcp dport {} accept\n",
                            port["port"]
                        );
                    }
                }
            }
        }
        chains += &format!(
            "chain {key}_{hook} {{\ntype filter hook {hook} priority 0\nct state established accept\n{accepted}{dropped}}}\n"
        );
    }
    format!("add table ip policies\ndelete table ip policies\ntable ip policies {{\n{chains}}}")
}
