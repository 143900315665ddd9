# Further values for the `webhooks` release, beside a runtime that has an Ingress.
# Use the class, host and TLS secret of global.runtime.ingress.
ingress:
  enabled: true
  className: nginx
  hosts: [runtime.example.com]
  tls: [{hosts: [runtime.example.com], secretName: runtime-tls}]
  # The runtime's own Ingress has /webhooks, and a longer path wins. List each namespace that has event sources.
  paths: [/webhooks/runtime]
