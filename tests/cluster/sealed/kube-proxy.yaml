apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
clusterCIDR: 10.244.0.0/22,fd00:244::/112
clientConnection: {kubeconfig: /run/cluster/kubeconfig}
oomScoreAdj: 0
# The size of the connection table is a setting of the whole machine, which this leaves alone.
conntrack: {maxPerCore: 0}
