image:
  # The name in pullprobe-image.tar. No public registry can answer to it.
  repository: localhost/pullprobe
  # By default, the chart's appVersion.
  tag: ""
  # A node that cannot pull must still start the agent.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's config.toml. A change reaches the running agents with no restart.
config:
  # Probed in every round. The node's sandbox image is always watched.
  images: []
  interval: 5m
  depth: sample
  # Whether to run kubelet's credential plugins, which get the node's cloud identity.
  # It adds SYS_CHROOT, so that they see the node's files, and so restarts the agents.
  credential_providers: false
  # Bytes an hour for downloading stuck pods' whole layers; 0 for never.
  # Unset, it is 2GiB, of which one namespace gets half.
  # full_depth_budget: 2GiB
  # Whether to check that a fresh node could pull what the pods run now.
  # It lets the agents share that work through Leases in their namespace, and restarts them.
  # watch_running_images: true
  # Whether metrics may name those images, their workloads and their hosts.
  # name_running_images: true

# The pull secrets that the agent may read, by namespace. It can read no other secret.
#   allowedSecrets:
#     shop: [regcred]
allowedSecrets: {}

# Adds SYS_ADMIN and SYS_CHROOT, so that the agent can test the unmount with a real mount beside a
# virus scanner, and detach it afterwards. Without them it tests with a plain directory.
detachMounts: false

metrics:
  # The pod is in the node's network: 0.0.0.0 or :: lets anything that reaches the node read them.
  address: 127.0.0.1
  # Not 9742, which the agent of the .deb and the rpm takes on the same node.
  port: 9743

monitoring:
  # For the Prometheus Operator. It opens the metrics port: a loopback address becomes 0.0.0.0 or ::.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For those three, such as the `release` label that kube-prometheus-stack selects by.
  labels: {}
  # Where your copy of pullprobe's docs/ can be read. The alerts' links start with it.
  docsUrl: ""

# text or json.
logFormat: text

# Renders the Namespace too, for `helm template`. `helm install` needs it to exist beforehand.
createNamespace: false

extraArgs: []
extraEnv: []
podAnnotations: {}
podLabels: {}

resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    cpu: 500m
    memory: 256Mi

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
# Under disk pressure kubelet admits and keeps only critical pods.
priorityClassName: system-node-critical
# GKE admits pods of a system class only where a ResourceQuota covers it.
priorityQuota: true

# Where SELinux is enforced, the ordinary container type may not use containerd's socket.
seLinuxOptions:
  type: spc_t
