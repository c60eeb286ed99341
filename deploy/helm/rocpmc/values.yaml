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

# More of rocpmc.toml. The chart itself sets listen, mock, rocm_path, state_dir, [tls] and [metrics].
config: |
  [monitor]

# /metrics shows what every pod runs, so it needs either tls.secretName or allowUnauthenticated.
metrics:
  enabled: true
  port: 9464
  allowUnauthenticated: false
  # For the Prometheus operator.
  podMonitor:
    enabled: false
    labels: {}
    tlsConfig: {}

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

nodeSelector: {}
tolerations:
  - { key: amd.com/gpu, operator: Exists, effect: NoSchedule }
priorityClassName: ""
