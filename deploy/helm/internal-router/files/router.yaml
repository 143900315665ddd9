# Copied from config/router.yaml by scripts/generate-manifests. The chart takes its routes from here.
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
