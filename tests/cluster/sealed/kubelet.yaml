apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /run/cluster/plugins
clusterDomain: cluster.local
clusterDNS: [10.96.0.10]
# Pods inherit nothing from the machine's resolv.conf.
resolvConf: ""

# Only the sealed network reaches this kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# It takes the machine as it is, and changes none of its settings.
protectKernelDefaults: true
oomScoreAdj: 0
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false

# A full disk must neither evict pods nor remove images, since none can be pulled.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
