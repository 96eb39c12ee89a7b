//! The gateway's Service, and the NetworkPolicies.

use serde_json::{Value, json};

use super::{AGENT, GATEWAY, Names};
use crate::inside::{PROBE_PORT, PROXY_PORT};

pub(super) fn service(names: &Names) -> Value {
    let ports = [("proxy", PROXY_PORT), ("probe", PROBE_PORT)]
        .map(|(name, port)| json!({ "name": name, "port": port }));
    let spec = json!({ "selector": names.labels(GATEWAY), "ports": ports });
    names.object("v1", "Service", GATEWAY, spec)
}

/// The variable in which the kubelet gives a pod the Service's address. The agents need no DNS this way, which would
/// be a way out.
pub(super) fn address_variable(names: &Names) -> String {
    names.of(GATEWAY).to_uppercase().replace('-', "_") + "_SERVICE_HOST"
}

/// The gateway admits the agents to its probe port, and only their own policy forbids it. So a pod that fails to
/// reach that port knows that its own policy is enforced.
pub(super) fn policies(names: &Names) -> [Value; 2] {
    let pods = |role| json!({ "matchLabels": names.labels(role) });
    let port = |port| json!({ "protocol": "TCP", "port": port });
    let agents = json!({
        "podSelector": pods(AGENT),
        "policyTypes": ["Ingress", "Egress"],
        "egress": [{ "to": [{ "podSelector": pods(GATEWAY) }], "ports": [port(PROXY_PORT)] }],
    });
    let gateway = json!({
        "podSelector": pods(GATEWAY),
        "policyTypes": ["Ingress"],
        "ingress": [{ "from": [{ "podSelector": pods(AGENT) }], "ports": [port(PROXY_PORT), port(PROBE_PORT)] }],
    });
    [(AGENT, agents), (GATEWAY, gateway)]
        .map(|(role, spec)| names.object("networking.k8s.io/v1", "NetworkPolicy", role, spec))
}
