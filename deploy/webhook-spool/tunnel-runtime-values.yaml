# Values for the gitops-runtime chart, to give after ../gitops-runtime-values.yaml. The runtime's own router then
# passes every webhook on to the `webhooks` release, whether it came through the tunnel or through an ingress.
# If you set ROUTER_OVERRIDES already, add this route to yours: Helm replaces the whole string.
internal-router:
  env:
    ROUTER_OVERRIDES: |
      routes:
        - name: events
          upstream: http://webhooks-internal-router
