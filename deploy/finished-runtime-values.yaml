# Values for the gitops-runtime chart: this router in place of nginx, with Argo CD, sign-in for Workflows, a rate limit
# and a spool. They work behind an Ingress and behind Codefresh's tunnel. docs/runtime.md goes through them.
# Put in your image and your host, and give this file last, in place of gitops-runtime-values.yaml.
internal-router:
  image:
    repository: registry.example.com/internal-router
    tag: 0.1.0
  env:
    # Behind the tunnel this makes Argo CD public. Behind an Ingress it also needs argocd-rootpath/ingress.yaml.
    ROUTER_ARGOCD: http://argo-cd-server/argocd
    # The folder is on the pod's emptyDir, so it outlasts a restart of the container, and goes with the pod.
    ROUTER_SPOOL: /var/log/nginx/spool
    # Metrics and the status page, on a port that the chart's Service does not publish.
    ROUTER_ADMIN: ":9901"
    # Helm replaces this string whole, so keep all your overrides in it.
    ROUTER_OVERRIDES: |
      # Behind an Ingress, name the network of the controller's pods.
      # trustedProxies: [10.1.0.0/16]
      routes:
        # Each event source has its own allowance, since behind the tunnel all senders have one address.
        - name: events
          rateLimit: {rate: 50/s, burst: 200, per: upstream}
        # This is under /workflows because the chart's Ingress does not forward /oauth2.
        - name: oauth2
          prefix: /workflows/oauth2/
          upstream: http://oauth2-proxy:4180
          preserveHost: true
        - name: workflows
          forwardAuth:
            url: http://oauth2-proxy:4180/workflows/oauth2/auth
            copyHeaders: [X-Auth-Request-User, X-Auth-Request-Email]
            signIn: /workflows/oauth2/start?rd={requestUri}

argo-cd:
  configs:
    cm:
      # Logout and SSO redirect to this URL.
      url: https://runtime.example.com/argocd
    params:
      server.rootpath: /argocd
      server.basehref: /argocd/
