//! The Job and the Deployment, whose pods both meet the `restricted` Pod Security Standard.

use ai_sandbox_gateway::UPSTREAM_VARIABLE;
use ai_sandbox_gateway::state::PROXY_VARIABLES;
use serde_json::{Value, json};

use super::{AGENT, Fleet, GATEWAY, Names, network};
use crate::gateway::{self, CLIENT, POD_VARIABLE, PORT, PROBE_PORT, SERVICE_VARIABLE};
use crate::mount::Mount;
use crate::sandbox::Sandbox;
use crate::spec::{AgentContainer, CLUSTER, Container, LIMITS, NETWORK};
use crate::yaml::{escape, merge};
use crate::{LaunchError, Result};

/// The volumes that are no `emptyDir`: the gateway's claim, and the ConfigMap.
pub(super) const STATE: &str = "state";
pub(super) const FILES: &str = "files";
/// In seconds: for the command to end, and then for its work to be pushed.
const GRACE_PERIOD: u32 = 300;
/// For the workspace and the home folder. Some clusters evict a pod that uses more than it has requested.
const DISK: &str = "10Gi";

pub(super) struct Pods<'a> {
    pub names: &'a Names<'a>,
    pub sandbox: &'a Sandbox<'a>,
    pub image: &'a str,
}

impl Pods<'_> {
    pub fn job(&self, agent: AgentContainer, fleet: &Fleet) -> Result<Value> {
        let AgentContainer {
            mut container,
            working_dir,
            runtime,
            network_mode: _,
            dns,
        } = agent;
        container.args = vec![
            "pod".to_owned(),
            format!("--repository={}", fleet.repository),
        ];
        container.args.extend(
            fleet
                .allows_open_network
                .then(|| "--allow-open-network".to_owned()),
        );
        container
            .args
            .extend(["--".to_owned()].into_iter().chain(fleet.command.clone()));
        // The pod learns the proxy's URL at its start, and only engines need the empty variables.
        container.environment.retain(|name, value| {
            !value.is_empty() && name != LIMITS && !PROXY_VARIABLES.contains(&name.as_str())
        });
        container
            .environment
            .insert(NETWORK.to_owned(), CLUSTER.to_owned());
        for (name, value) in &self.sandbox.variables {
            container
                .environment
                .entry(name.clone())
                .or_insert(value.clone());
        }
        container.cpus = self.sandbox.options.cpus.unwrap_or(4.0);
        // The pod's first process fills the folder for clients itself.
        container
            .mounts
            .iter_mut()
            .for_each(|mount| mount.is_read_only &= !mount.is_volume);
        let variables = [
            json!({ "name": POD_VARIABLE, "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } }),
            json!({ "name": SERVICE_VARIABLE, "value": format!("$({})", network::address_variable(self.names)) }),
        ];
        let size = quantity("--tmp-size", &self.sandbox.options.tmp_size)?;
        let mut template = self.template(AGENT, &container, &variables, &size)?;
        template["spec"]["containers"][0]["workingDir"] = json!(working_dir);
        template["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] =
            json!(DISK);
        merge(
            &mut template["spec"],
            json!({
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": GRACE_PERIOD,
                "runtimeClassName": runtime,
                "enableServiceLinks": true,
                "dnsPolicy": "None",
                "dnsConfig": { "nameservers": [dns] },
            }),
        );
        // An agent's run is not repeated unasked, and one that fails does not stop the others.
        let spec = json!({
            "completionMode": "Indexed",
            "completions": fleet.count,
            "parallelism": fleet.count,
            "backoffLimitPerIndex": 0,
            "template": template,
        });
        Ok(self.names.object("batch/v1", "Job", AGENT, spec))
    }

    pub fn deployment(&self, mut container: Container) -> Result<Value> {
        container.args.push(format!("--fleet=0.0.0.0:{PROBE_PORT}"));
        container.mounts.retain(|mount| mount.target != CLIENT);
        let from_secret = |name: &str, is_optional: bool| {
            let key =
                json!({ "name": self.names.of(GATEWAY), "key": name, "optional": is_optional });
            json!({ "name": name, "valueFrom": { "secretKeyRef": key } })
        };
        let secrets = &self.sandbox.gateway.allowlist.secrets;
        let mut variables = Vec::from_iter(
            secrets
                .iter()
                .map(|secret| from_secret(&secret.name, false)),
        );
        match gateway::upstream_for_file(self.sandbox.options)? {
            Some(url) => {
                _ = container
                    .environment
                    .insert(UPSTREAM_VARIABLE.to_owned(), url.to_owned())
            }
            None => variables.push(from_secret(UPSTREAM_VARIABLE, true)),
        }
        let mut template = self.template(GATEWAY, &container, &variables, "16Mi")?;
        let probe = |period: u32| json!({ "httpGet": { "path": "/", "port": "probe" }, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6 });
        merge(
            &mut template["spec"]["containers"][0],
            json!({
                "ports": [{ "name": "proxy", "containerPort": PORT }, { "name": "probe", "containerPort": PROBE_PORT }],
                "readinessProbe": probe(2),
                "livenessProbe": probe(10),
            }),
        );
        // Only one gateway at a time can use the state.
        let spec = json!({
            "replicas": 1,
            "strategy": { "type": "Recreate" },
            "selector": { "matchLabels": self.names.labels(GATEWAY) },
            "template": template,
        });
        Ok(self.names.object("apps/v1", "Deployment", GATEWAY, spec))
    }

    /// `variables` are those that the cluster fills in.
    fn template(
        &self,
        role: &str,
        container: &Container,
        variables: &[Value],
        tmp_size: &str,
    ) -> Result<Value> {
        let mut volumes = vec![
            json!({ "name": "tmp", "emptyDir": { "medium": "Memory", "sizeLimit": tmp_size } }),
            json!({ "name": FILES, "configMap": { "name": self.names.of(FILES) } }),
        ];
        let mut mounts = vec![json!({ "name": "tmp", "mountPath": "/tmp" })];
        for Mount {
            source,
            is_volume,
            target,
            is_read_only,
        } in &container.mounts
        {
            mounts.push(match is_volume {
                true => json!({ "name": source, "mountPath": target }),
                false => json!({ "name": FILES, "subPath": source, "mountPath": target, "readOnly": is_read_only }),
            });
            volumes.extend(is_volume.then(|| match source.as_str() {
                STATE => json!({ "name": source, "persistentVolumeClaim": { "claimName": self.names.of(GATEWAY) } }),
                _ => json!({ "name": source, "emptyDir": {} }),
            }));
        }
        let fixed = container
            .environment
            .iter()
            .map(|(name, value)| json!({ "name": name, "value": escape(value) }));
        let (memory, (user, group)) = (quantity("--memory", &container.memory)?, self.sandbox.user);
        if !(0.001..1e6).contains(&container.cpus) {
            return Err(LaunchError::bad_option(
                "--cpus",
                container.cpus,
                "expected a number such as 0.5 or 4",
            ));
        }
        Ok(json!({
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
                    "env": Vec::from_iter(fixed.chain(variables.iter().cloned())),
                    "securityContext": {
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": { "drop": ["ALL"] },
                    },
                    // A pod that uses more memory than it has requested is the first to be evicted.
                    "resources": {
                        "requests": { "cpu": container.cpus.min(0.1).to_string(), "memory": memory },
                        "limits": { "cpu": container.cpus.to_string(), "memory": memory },
                    },
                    "volumeMounts": mounts,
                }],
                "volumes": volumes,
            },
        }))
    }
}

/// Holds the gateway's certificate authority, records, approvals and log, so that the agents outlive its pod.
pub(super) fn claim(names: &Names) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "2Gi" } } });
    names.object("v1", "PersistentVolumeClaim", GATEWAY, spec)
}

/// Turns an engine's size into a Kubernetes quantity, in which `m` would mean a thousandth of a byte.
fn quantity(option: &'static str, size: &str) -> Result<String> {
    let lower = size.to_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic);
    let unit = match lower[number.len()..]
        .trim_end_matches('b')
        .trim_end_matches('i')
    {
        "" => Some(""),
        "k" => Some("Ki"),
        "m" => Some("Mi"),
        "g" => Some("Gi"),
        _ => None,
    };
    let amount = number
        .parse::<f64>()
        .ok()
        .filter(|amount| amount.is_normal() && *amount > 0.0);
    let quantity = amount
        .zip(unit)
        .map(|(amount, unit)| format!("{amount}{unit}"));
    quantity
        .ok_or_else(|| LaunchError::bad_option(option, size, "expected a size such as 512m or 4g"))
}
