#!/bin/bash
# Runs a Kubernetes cluster of one node, with its files in the current folder, and loads image.tar into it.
# It must be the first process of new PID and mount namespaces, in a network namespace that leads nowhere.
set -eu
node=$1 image=$2

mount --make-rprivate /
mkdir upper work lib log volume cni
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$PWD/upper,workdir=$PWD/work" /etc
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /opt
mount -t tmpfs tmpfs /usr/libexec
mount --bind lib /var/lib
mount --bind log /var/log
# The kubelet would otherwise change these for the whole machine.
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  file=$(mktemp -p .)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
chmod 777 volume
ip route add default dev uplink
echo 1 >/proc/sys/net/ipv4/ip_forward

start() { "$@" >"$1.log" 2>&1 & }

echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}' >cni/pods.conflist
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
sandbox_image = "$image"
cni = { bin_dir = "$CNI_PLUGINS", conf_dir = "$PWD/cni" }
END
start containerd --config containerd.toml
(
  until ctr version >/dev/null 2>&1; do sleep 0.2; done
  ctr -n k8s.io images import image.tar >/dev/null
  touch imported
) &

openssl genrsa -out accounts.key 2048 2>/dev/null
echo 'made-up-token,admin,1,system:masters' >tokens
echo '{"apiVersion": "v1", "kind": "Config", "current-context": "test",
  "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
  "users": [{"name": "test", "user": {"token": "made-up-token"}}],
  "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}' >kubeconfig
export KUBECONFIG=$PWD/kubeconfig
start etcd --data-dir etcd
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certificates --token-auth-file=tokens \
  --authorization-mode=RBAC --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
  --service-account-issuer=https://cluster.test --service-cluster-ip-range=10.96.0.0/24 --advertise-address="$node" \
  --kubelet-preferred-address-types=InternalIP
until kubectl get --raw /readyz >/dev/null 2>&1 && [ -e imported ]; do sleep 1; done

start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --service-account-private-key-file=accounts.key
start kube-scheduler --kubeconfig kubeconfig --leader-elect=false
echo '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "protectKernelDefaults": true,
  "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "oomScoreAdj": 0, "failSwapOn": false,
  "evictionHard": {"memory.available": "1Mi", "nodefs.available": "1Mi", "imagefs.available": "1Mi"},
  "imageGCHighThresholdPercent": 100, "resolvConf": "",
  "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}' >kubelet.json
start kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip "$node" --hostname-override node
# With a limit of 0, it leaves the machine's table of connections alone.
start kube-proxy --kubeconfig kubeconfig --hostname-override node --conntrack-max-per-core=0 --oom-score-adj=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0

kubectl label namespace default pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted
kubectl create -f - <<END
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "volume"},
  "spec": {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "$PWD/volume"}}}
END
until kubectl wait --for=condition=Ready node/node >/dev/null 2>&1 && kubectl get serviceaccount default >/dev/null 2>&1; do sleep 1; done
touch ready
wait
