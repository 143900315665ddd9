## Values for the gitops-runtime chart that replace its nginx with this router. As it stands, only the image changes.
## Give this file last, after your own values and those of the chart's private-registry utility.
## To switch an option on, remove the single `# ` from its lines, and from the `env:` line above them.
internal-router:
  image:
    repository: registry.example.com/internal-router
    tag: 0.1.0

  # env:
    ## Store the webhooks that an event source does not take, and deliver them when it is back. The folder is on the
    ## pod's emptyDir, so it outlasts a restart of the container, and goes with the pod.
    # ROUTER_SPOOL: /var/log/nginx/spool

    ## Metrics and the status page, on a port that the chart's Service does not publish.
    # ROUTER_ADMIN: ":9901"

    ## Argo CD under its rootpath; see the end of this file. Behind Codefresh's tunnel this makes Argo CD public.
    ## Behind an ingress it also needs one of the files in argocd-rootpath/.
    # ROUTER_ARGOCD: http://argo-cd-server/argocd

    ## Any other setting, as native YAML in one string. It is merged over the chart's nginx file.
    # ROUTER_OVERRIDES: |
    #   log:
    #     access: json
    #   routes:
    #     - name: workflows
    #       denyPaths: [/workflows/metrics]

  ## For a Prometheus that finds pods by their annotations. These need ROUTER_ADMIN.
  # podAnnotations:
  #   prometheus.io/scrape: "true"
  #   prometheus.io/port: "9901"
  #   prometheus.io/path: /metrics

## The bundled Argo CD must expect the path that ROUTER_ARGOCD names.
# argo-cd:
#   configs:
#     cm:
        ## Logout and SSO redirect to this URL. Put in the host that your users open.
#       url: https://runtime.example.com/argocd
#     params:
#       server.rootpath: /argocd
#       server.basehref: /argocd
