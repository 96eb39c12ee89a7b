//! The Job and the Deployment, whose pods both meet the `restricted` Pod Security Standard.

use std::path::Path;

use ai_sandbox_gateway::UPSTREAM_VARIABLE;
use ai_sandbox_gateway::state::PROXY_VARIABLES;
use serde_json::{Value, json};

use super::{AGENT, Fleet, GATEWAY, Names, network};
use crate::backends::container::{Container, NAME_SERVER};
use crate::backends::yaml::{escape, merge};
use crate::config::mount::Kind;
use crate::config::values::{Size, User};
use crate::config::{Image, Spec};
use crate::inside::{
    CLIENT_FOLDER, CLUSTER, LIMITS_VARIABLE, NETWORK_VARIABLE, POD_VARIABLE, PROBE_PORT,
    PROXY_PORT, SERVICE_VARIABLE,
};
use crate::{LaunchError, Result};

/// The volumes that are no `emptyDir`: the gateway's claim, and the ConfigMap.
pub(super) const STATE: &str = "state";
pub(super) const FILES: &str = "files";
/// The seconds that a pod has for its command to end, and then for its work to be pushed.
const GRACE_PERIOD: u32 = 300;
/// The disk space for the workspace and the home folder. Some clusters evict a pod that uses more than it requested.
const DISK: &str = "10Gi";

pub(super) struct Pods<'a> {
    names: &'a Names,
    spec: &'a Spec,
    image: &'a str,
}

impl<'a> Pods<'a> {
    pub fn new(names: &'a Names, spec: &'a Spec) -> Result<Self> {
        let Image::Own(image) = &spec.config.image else {
            return Err(LaunchError::Unusable(
                "--kubernetes needs --image, with an image that has the gate installed and that the cluster can pull",
            ));
        };
        Ok(Self { names, spec, image })
    }

    pub fn job(&self, mut agent: Container, fleet: &Fleet) -> Value {
        agent.args = vec!["pod".into(), format!("--repository={}", fleet.repository)];
        if fleet.allows_open_network {
            agent.args.push("--allow-open-network".to_owned());
        }
        agent.args.push("--".to_owned());
        agent.args.extend(fleet.command.clone());
        // The pod learns the proxy's URL at its start, and only engines need the empty variables.
        agent.environment.retain(|name, value| {
            !value.is_empty()
                && name != LIMITS_VARIABLE
                && !PROXY_VARIABLES.contains(&name.as_str())
        });
        agent.set(NETWORK_VARIABLE, CLUSTER);
        for (name, value) in self.spec.config.variables.clone() {
            agent.environment.entry(name).or_insert(value);
        }
        let own_name = json!({ "fieldRef": { "fieldPath": "metadata.name" } });
        let address = format!("$({})", network::address_variable(self.names));
        let variables = vec![
            json!({ "name": POD_VARIABLE, "valueFrom": own_name }),
            json!({ "name": SERVICE_VARIABLE, "value": address }),
        ];
        let mut template = self.template(AGENT, &agent, variables);
        let container = &mut template["spec"]["containers"][0];
        container["workingDir"] = json!(self.spec.working_dir());
        container["resources"]["requests"]["ephemeral-storage"] = json!(DISK);
        let settings = json!({
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE_PERIOD,
            "runtimeClassName": self.spec.config.runtime,
            "enableServiceLinks": true,
            "dnsPolicy": "None",
            "dnsConfig": { "nameservers": [NAME_SERVER] },
        });
        merge(&mut template["spec"], settings);
        // An agent's run is not repeated unasked, and one that fails does not stop the others.
        let spec = json!({
            "completionMode": "Indexed",
            "completions": fleet.count,
            "parallelism": fleet.count,
            "backoffLimitPerIndex": 0,
            "template": template,
        });
        self.names.object("batch/v1", "Job", AGENT, spec)
    }

    pub fn deployment(&self, mut container: Container) -> Result<Value> {
        let gateway = &self.spec.config.gateway;
        container.args.push(format!("--fleet=0.0.0.0:{PROBE_PORT}"));
        (container.mounts).retain(|mount| mount.target != Path::new(CLIENT_FOLDER));
        let from_secret = |name: &str| {
            let is_optional = name == UPSTREAM_VARIABLE;
            let key =
                json!({ "name": self.names.of(GATEWAY), "key": name, "optional": is_optional });
            json!({ "name": name, "valueFrom": { "secretKeyRef": key } })
        };
        let secrets = gateway.allowlist.secrets.iter();
        let mut variables = Vec::from_iter(secrets.map(|secret| from_secret(&secret.name)));
        match gateway.upstream_for_file()? {
            Some(url) => container.set(UPSTREAM_VARIABLE, url),
            None => variables.push(from_secret(UPSTREAM_VARIABLE)),
        }
        let mut template = self.template(GATEWAY, &container, variables);
        let probe = |period: u32| {
            json!({
                "httpGet": { "path": "/", "port": "probe" },
                "periodSeconds": period,
                "timeoutSeconds": 5,
                "failureThreshold": 6,
            })
        };
        let settings = json!({
            "ports": [
                { "name": "proxy", "containerPort": PROXY_PORT },
                { "name": "probe", "containerPort": PROBE_PORT },
            ],
            "readinessProbe": probe(2),
            "livenessProbe": probe(10),
        });
        merge(&mut template["spec"]["containers"][0], settings);
        // Only one gateway at a time can use the state.
        let spec = json!({
            "replicas": 1,
            "strategy": { "type": "Recreate" },
            "selector": { "matchLabels": self.names.labels(GATEWAY) },
            "template": template,
        });
        Ok(self.names.object("apps/v1", "Deployment", GATEWAY, spec))
    }

    /// The template of a pod. `filled_in` are the variables whose values the cluster provides.
    fn template(&self, role: &str, container: &Container, filled_in: Vec<Value>) -> Value {
        let (mounts, volumes) = self.storage(container);
        let mut variables = Vec::new();
        for (name, value) in &container.environment {
            variables.push(json!({ "name": name, "value": escape(value) }));
        }
        variables.extend(filled_in);
        let (memory, cpus) = (quantity(container.limits.memory), container.limits.cpus.0);
        let User(user, group) = container.user;
        json!({
            "metadata": { "labels": self.names.labels(role) },
            "spec": {
                "automountServiceAccountToken": false,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": user,
                    "runAsGroup": group,
                    "fsGroup": group,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "containers": [{
                    "name": role,
                    "image": self.image,
                    "command": [container.entrypoint],
                    "args": Vec::from_iter(container.args.iter().map(|arg| escape(arg))),
                    "env": variables,
                    "securityContext": {
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": { "drop": ["ALL"] },
                    },
                    // A pod that uses more memory than it has requested is the first to be evicted.
                    "resources": {
                        "requests": { "cpu": cpus.min(0.1).to_string(), "memory": memory },
                        "limits": { "cpu": cpus.to_string(), "memory": memory },
                    },
                    "volumeMounts": mounts,
                }],
                "volumes": volumes,
            },
        })
    }

    /// A container's mounts, and the volumes that its pod needs for them. Each volume is writable, since a pod's first
    /// process fills the folder for clients itself.
    fn storage(&self, container: &Container) -> (Vec<Value>, Vec<Value>) {
        let tmp = json!({ "medium": "Memory", "sizeLimit": quantity(container.limits.tmp) });
        let mut mounts = vec![json!({ "name": "tmp", "mountPath": "/tmp" })];
        let mut volumes = vec![
            json!({ "name": "tmp", "emptyDir": tmp }),
            json!({ "name": FILES, "configMap": { "name": self.names.of(FILES) } }),
        ];
        for mount in &container.mounts {
            let (source, target) = (&mount.source, &mount.target);
            if mount.kind == Kind::Bind {
                mounts.push(json!({ "name": FILES, "subPath": source, "mountPath": target, "readOnly": true }));
                continue;
            }
            mounts.push(json!({ "name": source, "mountPath": target }));
            if source == Path::new(STATE) {
                let claim = json!({ "claimName": self.names.of(GATEWAY) });
                volumes.push(json!({ "name": source, "persistentVolumeClaim": claim }));
            } else {
                volumes.push(json!({ "name": source, "emptyDir": {} }));
            }
        }
        (mounts, volumes)
    }
}

/// The claim that holds the gateway's authority, records, approvals and log, so that the agents outlive its pod.
pub(super) fn claim(names: &Names) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "2Gi" } } });
    names.object("v1", "PersistentVolumeClaim", GATEWAY, spec)
}

/// A size as a Kubernetes quantity, in which `m` would mean a thousandth of a byte.
fn quantity(size: Size) -> String {
    size.in_units(["Ki", "Mi", "Gi"])
}
