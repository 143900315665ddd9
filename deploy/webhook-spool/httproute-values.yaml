# Further values for the `webhooks` release, beside a runtime that has an HTTPRoute.
# Use the parentRefs and hostnames of global.runtime.httpRoute.
httpRoute:
  enabled: true
  parentRefs: [{name: gateway, namespace: gateway-system}]
  hostnames: [runtime.example.com]
  # The runtime's own HTTPRoute has /webhooks, and a longer path wins. List each namespace that has event sources.
  paths: [/webhooks/runtime]
