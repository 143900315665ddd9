# A release of deploy/helm/internal-router that takes only webhooks, and keeps those that must wait on volumes.
# Install it as `webhooks` in the runtime's namespace. One of the other files here then sends the webhooks to it.
spool:
  enabled: true
# While one pod is replaced or evicted, the other takes the webhooks.
replicaCount: 2
pdb:
  enabled: true
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
routing:
  app-proxy:
    enabled: false
  workflows:
    enabled: false
