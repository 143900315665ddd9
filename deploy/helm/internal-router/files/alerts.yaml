# Prometheus alert rules for the router. deploy/monitoring/alerts.test.yaml tests them.
#
# Sums keep `namespace` and `job`, so one set of rules serves every runtime that a Prometheus scrapes.
groups:
  - name: internal-router
    rules:
      - alert: InternalRouterDown
        # Only a target that has been a router lately, so no job name is assumed.
        expr: up == 0 and on (job, instance) last_over_time(internal_router_build_info[1d])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The router at {{ $labels.instance }} does not answer scrapes.
          description: Look at the pod's events and its last log lines.

      - alert: InternalRouterUpstreamFailing
        # Strangers can call webhooks that do not exist, which says nothing about the runtime.
        # Only the routes that take webhooks have a count of lost ones.
        expr: |
          sum by (namespace, job, route, cause) (
            rate(internal_router_upstream_failures_total{cause!="injected"}[5m])
            unless (
              internal_router_upstream_failures_total{cause="dns_not_found"}
              and on (namespace, job, route) internal_router_webhooks_lost_total
            )
          )
          / on (namespace, job, route) group_left
          sum by (namespace, job, route) (rate(internal_router_requests_total[5m]))
          > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.route }} fail with {{ $labels.cause }}."
          description: The status page and the log name the address and the error.

      - alert: InternalRouterUpstreamErrors
        # The 5xx replies that the router did not make itself.
        expr: |
          (
            sum by (namespace, job, route) (rate(internal_router_requests_total{class="5xx"}[5m]))
            - sum by (namespace, job, route) (rate(internal_router_upstream_failures_total[5m]))
          )
          / sum by (namespace, job, route) (rate(internal_router_requests_total[5m]))
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The service behind {{ $labels.route }} answers {{ $value | humanizePercentage }} of requests with 5xx."
          description: The router passes these replies through. The cause is in the service's own log.

      - alert: InternalRouterRouteHung
        # The state lasts until the upstream answers again, so it counts only while somebody is asking.
        expr: |
          count by (namespace, job, route) (
            internal_router_route_health{state="hung"} == 1
            and on (job, instance, route)
            (internal_router_open_requests > 0 or rate(internal_router_requests_total[5m]) > 0)
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The service behind {{ $labels.route }} takes requests and does not answer them.
          description: The status page shows which upstream, and how long its requests have waited.

      - alert: InternalRouterUpstreamUnhealthy
        # One event source or one canary can fail wholly, and still be under 5% of its route.
        expr: |
          sum by (namespace, job, route, upstream) (
            rate(internal_router_upstream_outcomes_total{outcome=~"error|failed"}[5m])
          )
          / sum by (namespace, job, route, upstream) (rate(internal_router_upstream_outcomes_total[5m]))
          > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.upstream }} fails {{ $value | humanizePercentage }} of its requests on {{ $labels.route }}."
          description: The status page shows its last error.

      - alert: InternalRouterAddressesOut
        expr: |
          max by (namespace, job, route, upstream) (
            sum without (state) (internal_router_upstream_addresses{state!="up"})
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.route }} has lost {{ $value }} of the addresses of {{ $labels.upstream }}."
          description: The other addresses take its requests. The status page marks each one that is out.

      - alert: InternalRouterRateLimiting
        expr: |
          sum by (namespace, job, route) (rate(internal_router_client_failures_total{cause="rate_limited"}[5m]))
          / sum by (namespace, job, route) (rate(internal_router_requests_total[5m]))
          > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The rate limit of {{ $labels.route }} refuses {{ $value | humanizePercentage }} of its requests."
          description: The log names the clients. If all have one address, set trustedProxies.

      - alert: InternalRouterSlow
        # Argo CD is left out: its watches send no head until their first event.
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, route, le) (
            rate(internal_router_request_duration_seconds_bucket{route!~"argocd.*"}[5m])
          )) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One in twenty requests to {{ $labels.route }} waits over 5 s for its reply to begin.
          description: Compare connect_ms and response_ms in the log.

      - alert: InternalRouterConfigInvalid
        expr: internal_router_config_valid == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The router at {{ $labels.instance }} would not survive a restart.
          description: Its files no longer load, and it serves the last good ones. The status page shows the error.

      - alert: InternalRouterDnsStale
        expr: internal_router_dns_staleness_seconds > 60
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The router at {{ $labels.instance }} gets no answers from DNS.
          description: It uses expired addresses, so a Service that is recreated now will not be found.

      - alert: InternalRouterLogsDropped
        expr: increase(internal_router_log_lines_dropped_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The router at {{ $labels.instance }} drops log lines.
          description: Whatever reads its standard output is stuck or too slow. Traffic is not affected.

      - alert: InternalRouterOutOfDescriptors
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) internal_router_build_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The router at {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          description: At the limit it stops accepting connections. Add replicas, or raise the limit.

      - alert: InternalRouterShortOfMemory
        # From step 3 on the router closes connections, and that takes it back to a lower step for a moment.
        expr: max_over_time(internal_router_memory_pressure[2m]) >= 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The router at {{ $labels.instance }} closes connections to stay within its memory.
          description: At the next step it refuses requests. Add replicas, or raise the memory limit.

      - alert: InternalRouterCertificateExpiring
        expr: |
          min by (namespace, job, file, role) (internal_router_certificate_expiry_timestamp_seconds) - time()
          > 0 < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.file }} expires in {{ $value | humanizeDuration }}."
          description: Renew it. The router loads the new file by itself.

      - alert: InternalRouterCertificateExpired
        expr: min by (namespace, job, file, role) (internal_router_certificate_expiry_timestamp_seconds) <= time()
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.file }} has expired."
          description: Handshakes that depend on it fail. Renew it, and the router loads the new file by itself.

  - name: internal-router-webhooks
    rules:
      - alert: InternalRouterWebhooksLost
        # GitHub never redelivers by itself, so a single one matters. A source's series begins with its first loss,
        # which `increase` cannot see. So the second part finds series that are new, and the third those of a new router.
        expr: |
          sum by (namespace, job, route, source) (
            increase(internal_router_webhooks_lost_total[10m]) > 0
            or (
              internal_router_webhooks_lost_total > 0
              unless internal_router_webhooks_lost_total offset 10m
              and on (job, instance) internal_router_build_info offset 10m
            )
            or (
              internal_router_webhooks_lost_total > 0
              and on (job, instance) time() - process_start_time_seconds < 11 * 60
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Webhooks for {{ or $labels.source $labels.route }} were lost.
          description: The status page and the log have their delivery ids. Redeliver them from the sender.

      - alert: InternalRouterWebhooksUncertain
        # The second part finds those of a new router, which `increase` misses if they come before its first scrape.
        expr: |
          sum by (namespace, job, route) (
            increase(internal_router_webhooks_total{fate="uncertain"}[10m]) > 0
            or (
              internal_router_webhooks_total{fate="uncertain"} > 0
              and on (job, instance) time() - process_start_time_seconds < 11 * 60
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Webhooks on {{ $labels.route }} were sent, and got no answer.
          description: The status page and the log have their delivery ids. Redeliver only those whose pipelines did not run.

      - alert: InternalRouterSpoolUnavailable
        expr: internal_router_spool_available == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The router at {{ $labels.instance }} cannot use its spool.
          description: Webhooks for a source that is down are lost. The status page shows the error.

      - alert: InternalRouterSpoolFilling
        # A source is refused when its own share is full, which is long before the spool is.
        expr: |
          internal_router_spool_bytes / internal_router_spool_limit_bytes > 0.8
          or internal_router_spool_source_bytes / ignoring (source) group_left internal_router_spool_source_limit_bytes > 0.8
        labels:
          severity: critical
        annotations:
          summary: >-
            The spool at {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its room
            {{- with $labels.source }} for {{ . }}{{ end }}.
          description: When it is full, webhooks are lost. Repair the event source, or drop webhooks that have failed.

      - alert: InternalRouterSpoolBacklogOld
        expr: max by (namespace, job, source) (internal_router_spool_oldest_age_seconds) > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: Webhooks for {{ $labels.source }} have waited for {{ $value | humanizeDuration }}.
          description: They are safe until the spool's maxAge. Repair the event source.

      - alert: InternalRouterSpoolBacklogLarge
        # At the default pace, this many take over three minutes to deliver, and each new webhook waits behind them.
        expr: max by (namespace, job, source) (internal_router_spool_backlog) > 10000
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} webhooks for {{ $labels.source }} wait in one spool."
          description: If they are a flood, drop them before the event source is back, and give the route a rateLimit.

      - alert: InternalRouterSpoolNeedsDecision
        expr: internal_router_spool_webhooks{state=~"uncertain|failed"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The spool at {{ $labels.instance }} holds {{ $value }} {{ $labels.state }} webhooks.
          description: They are never sent again by themselves. See `spool list`, and then retry or drop them.

      - alert: InternalRouterSpoolLeftBehind
        # A pod keeps its name and its volume through a restart, but not its `instance`.
        expr: |
          last_over_time(sum by (namespace, job, pod) (internal_router_spool_webhooks)[1d:1m]) > 0
          unless on (namespace, job, pod) internal_router_spool_available
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The pod {{ $labels.pod }} is gone, and its spool last held {{ $value }} webhooks.
          description: Nobody delivers them. Bring the pod back until its spool is empty.
