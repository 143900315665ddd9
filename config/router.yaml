# yaml-language-server: $schema=router.schema.json
#
# The built-in configuration: a GitOps Runtime with the chart's default Service names, and Argo CD under /argocd.
listen: [":8080"]

dns:
  # OpenShift has dns-default.openshift-dns.svc.cluster.local. Without the Service, resolv.conf's servers are asked.
  service: kube-dns.kube-system.svc.cluster.local

routes:
  - name: app-proxy
    prefix: /app-proxy
    upstream: http://cap-app-proxy:3017
    # While app-proxy is down, the Codefresh UI should see the 502 and not a CORS error.
    corsOnError:
      origins: [https://g.codefresh.io]

  - name: workflows
    prefix: /workflows/
    stripPrefix: true
    upstream: http://argo-server:2746

  - name: events
    prefix: /webhooks/{namespace}/{source}
    upstream: http://{source}-eventsource-svc.{namespace}.svc.{clusterDomain}

  - name: argocd
    prefix: /argocd
    final: true
    # The CLI's native gRPC ignores the rootpath.
    grpcPackages: [account, application, applicationset, certificate, cluster, gpgkey, notification, project,
                   repocreds, repository, session, version, grpc.reflection, grpc.health]
    upstream: http://argo-cd-server
    # SSO builds its redirects from the Host that the browser used.
    preserveHost: true
    timeouts:
      # A watch may send nothing until its first event.
      response: 1h
