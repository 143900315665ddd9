# Down to `clusterDomain`, these are the names that the gitops-runtime chart has under `internal-router`.

replicaCount: 2
image:
  # With the registry's host. A released chart names the released image; in a checkout, name your own.
  repository: registry.example.com/internal-router
  # The default is the chart's appVersion.
  tag: ""
  # sha256:…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# [{name: my-registry}]
imagePullSecrets: []
nameOverride: ""
# Beside a runtime this must not be `internal-router`, which its own router has.
fullnameOverride: ""

ipv6:
  # Gives the Services both address families, where the cluster has them. The pod always listens on both.
  enabled: false

# The router never calls the Kubernetes API: the account has no roles, and the pod gets no token.
serviceAccount:
  create: true
  annotations: {}
  name: ""

podAnnotations: {}
podLabels: {}
# No uid or group is pinned, so that OpenShift can assign its own. Elsewhere, `spool.enabled` adds `fsGroup: 101`.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# NAME: text, or NAME: {valueFrom: …}. The router reads ROUTER_* and OTEL_*.
env: {}

service:
  type: ClusterIP
  port: 80
  # Published when `tls.secretNames` is set.
  httpsPort: 443
  annotations: {}
  # SingleStack, PreferDualStack or RequireDualStack. The default follows `ipv6.enabled`.
  ipFamilyPolicy: ""
  ipFamilies: []
  # `Local` keeps the client's address on a NodePort or LoadBalancer Service, which `allowFrom` needs.
  externalTrafficPolicy: ""
  # These two need `type: LoadBalancer`. Kubernetes refuses to change the class of a load balancer that exists.
  loadBalancerClass: ""
  # The networks that may connect, such as [192.0.2.0/24]. Empty means everyone.
  loadBalancerSourceRanges: []

# The number of workers follows the CPU limit.
resources:
  limits:
    cpu: "1"
    memory: 256Mi
  requests:
    cpu: 200m
    memory: 128Mi

# These two default to global.nodeSelector and global.tolerations.
nodeSelector: {}
tolerations: []
affinity: {}
# A constraint without a labelSelector gets this release's.
topologySpreadConstraints: []
#  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}

pdb:
  enabled: false
  minAvailable: 1
  # If set, it is used instead of minAvailable.
  maxUnavailable: ""

# The built-in routes. Short names resolve in the release's namespace.
routing:
  app-proxy:
    enabled: true
    # A path in this URL replaces /app-proxy. An https URL here, or for Workflows, is not verified unless `routes`
    # gives the route a `tls.ca`.
    internalUrl: http://cap-app-proxy:3017
  # Left empty, this leads to http://argo-server:2746. As in a runtime, an `internalUrl` needs `enabled: true` beside
  # it, and its path is ignored.
  workflows: {}
  events:
    enabled: true
  argocd:
    enabled: false
    # The path is Argo CD's rootpath. Without one, it gets every path that no other route takes.
    internalUrl: http://argo-cd-server/argocd

# OpenShift has dns-default in openshift-dns.
dnsService: kube-dns
dnsNamespace: kube-system
# The DNS server's whole name, or its address, instead of those two.
resolver: ""
clusterDomain: cluster.local

# Routes as in the native file. One with the name of a built-in route is merged over it.
routes: []
#  - {name: workflows, denyPaths: [/workflows/metrics]}
#  - {name: docs, prefix: /docs, upstream: "http://docs:8000"}

# The native file's other keys: trustedProxies, limits, timeouts, compression, log, workers and so on.
config: {}

# Running pods pick up changed routes by themselves, and keep their streams. With `true` a change also replaces
# the pods, so that a bad configuration fails the rollout.
rollOnConfigChange: false

# Store the webhooks that an event source does not take, and deliver them when it is back. The pods become a StatefulSet,
# with a volume for each replica that outlasts scaling down and uninstalling. `config.spool` has the other settings.
spool:
  enabled: false
  # Of each volume, in Mi or Gi. Webhooks may fill two thirds of it.
  size: 2Gi
  # The default is the cluster's. Choose block storage: the store needs file locks, and must not be on NFS.
  storageClassName: ""

tls:
  # Secrets of type kubernetes.io/tls. With any, the router also serves https, and picks one by the client's server name.
  secretNames: []
  # A Secret whose ca.crt signs the certificates that clients must then present.
  clientCaSecretName: ""
  # Answer the plain port with a redirect to service.httpsPort.
  redirect: false

# Further Secrets to mount at /etc/internal-router/secrets/NAME/, for a route's `tls.ca` or `tls.clientCertificate`.
secretMounts: []

# These four go into the pod as they are written. Mounts and variables are for the router's container.
envFrom: []
#  - secretRef: {name: otel-credentials}
extraVolumes: []
#  - {name: pages, configMap: {name: pages}}
extraVolumeMounts: []
#  - {name: pages, mountPath: /srv/pages, readOnly: true}
extraContainers: []

# Further objects of the release, as mappings or as text. Each is a Helm template.
extraObjects: []

# Metrics and the status page, on a ClusterIP Service of their own.
admin:
  enabled: true
  port: 9901

# Both count from SIGTERM. The pod's grace period is the deadline plus 5 s.
shutdown:
  # Keep accepting, while Kubernetes and load balancers remove the pod.
  delaySeconds: 5
  deadlineSeconds: 25

priorityClassName: ""

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Of the CPU request.
  targetCPUUtilizationPercentage: 200
  # With the spool, replicas are added and never removed, unless this has a `scaleDown`.
  behavior: {}

networkPolicy:
  enabled: false
  # Peers that may reach the traffic ports. Empty means everyone.
  from: []
  # Peers that may reach the admin port. The default is the release's namespace; add that of Prometheus.
  adminFrom:
    - podSelector: {}
  # Egress rules. With any, everything else but DNS is denied.
  egress: []

# These two need the Prometheus operator. Use `labels` to match its selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # A PrometheusRule with the router's alerts.
  alerts: true

ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  paths: [/]
  # [{hosts: [runtime.example.com], secretName: runtime-tls}]
  tls: []

# For the Gateway API.
httpRoute:
  enabled: false
  # [{name: gateway, namespace: gateway-system}]
  parentRefs: []
  # The default is every host of the Gateway's listener.
  hostnames: []
  paths: [/]
  # Some gateways cut a watch or a log stream at their own default. {request: 0s} turns that limit off.
  timeouts: {}
  labels: {}
  annotations: {}

openshiftRoute:
  enabled: false
  # Without one, OpenShift makes one up.
  host: ""
  # The default is every path.
  path: ""
  annotations:
    # A watch may be silent for longer than OpenShift waits by default.
    haproxy.router.openshift.io/timeout: 1h
  # The Route's own spec.tls. `reencrypt` and `passthrough` go to the https port.
  tls:
    termination: edge
    insecureEdgeTerminationPolicy: Redirect

global: {}
