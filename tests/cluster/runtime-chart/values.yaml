# The nginx file. The tests give it.
nginxFile: ""

# These have the names and the defaults that they have in the gitops-runtime chart.
internal-router:
  fullnameOverride: internal-router
  replicaCount: 1
  image:
    repository: registry.example.com/nginx
    tag: test
  env: {}
  podSecurityContext: {}

  # That chart has no values for these, so they would take a patch.
  lifecycle: {}
  dnsConfig: {}
