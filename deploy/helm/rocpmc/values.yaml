# The image that you built from deploy/Containerfile. With no tag it is the chart's appVersion.
image:
  repository: rocpmc
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Simulated GPUs, such as mi300x:8. The daemon is then not privileged.
mock: ""

# A ROCm install on the nodes, to use in place of the image's.
hostRocmPath: ""

kubeletRoot: /var/lib/kubelet

# Sample at all times, for Prometheus. That is reported to slow jobs; `rocpmc overhead` measures by how much.
monitor:
  enabled: false
  # Count for only this long in each period, such as 5s and 1m.
  countFor: ""
  period: ""

# More of rocpmc.toml. The chart itself sets listen, mock, rocm_path, state_dir, [tls] and [metrics]. For other keys of
# [monitor], write that whole section here, and leave monitor.enabled off.
config: ""

# /metrics shows what every pod runs, so it needs either tls.secretName or allowUnauthenticated.
metrics:
  enabled: true
  port: 9464
  allowUnauthenticated: false
  # For the Prometheus operator.
  podMonitor:
    enabled: false
    labels: {}
    interval: 30s
    tlsConfig: {}
  # The recording rules and the alerts, for the same operator.
  prometheusRule:
    enabled: false
    labels: {}

tls:
  # A secret with tls.crt and tls.key, and with ca.crt, whose clients may read and nothing else.
  secretName: ""
  # Also serve gRPC on this port of each node, for `rocpmc --server`.
  hostPort: 0

resources:
  # Each card that is being sampled takes 0.5 GiB, most of it for the runtime's queues. The limit has room for eight
  # cards with 64 partitions.
  daemon:
    requests: { cpu: 50m, memory: 4Gi }
    limits: { memory: 8Gi }
  follower:
    requests: { cpu: 5m, memory: 16Mi }
    limits: { memory: 256Mi }

updateStrategy:
  type: RollingUpdate
  # Two daemons cannot share a node, so maxSurge must stay 0.
  rollingUpdate: { maxUnavailable: 10% }

# With AMD's GPU operator, select feature.node.kubernetes.io/amd-gpu: "true".
nodeSelector: {}
affinity: {}
# Tolerate neither amd-gpu-driver-upgrade nor amd-dcm. With those taints that operator clears a node, to replace its
# driver or to repartition its GPUs, and a daemon that samples would block both.
tolerations:
  - { key: amd.com/gpu, operator: Exists, effect: NoSchedule }
priorityClassName: ""
podLabels: {}
podAnnotations: {}
