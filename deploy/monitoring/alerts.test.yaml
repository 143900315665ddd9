# promtool test rules deploy/monitoring/alerts.test.yaml
#
# Each rule has a case that fires it, and a near miss that must not. Samples are a minute apart.
rule_files:
  - ../helm/internal-router/files/alerts.yaml

tests:
  - name: a router that stops answering, beside a healthy one and a dead target that is no router
    interval: 1m
    input_series:
      - {series: 'up{job="router", instance="a"}', values: 1x4 0x60}
      - {series: 'internal_router_build_info{job="router", instance="a", version="1"}', values: 1x4 stale}
      - {series: 'up{job="router", instance="b"}', values: 1x65}
      - {series: 'internal_router_build_info{job="router", instance="b", version="1"}', values: 1x65}
      - {series: 'up{job="other", instance="c"}', values: 0x65}
    alert_rule_test:
      - {alertname: InternalRouterDown, eval_time: 6m}
      - alertname: InternalRouterDown
        eval_time: 7m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: router, instance: a}
            exp_annotations:
              summary: The router at a does not answer scrapes.
              description: Look at the pod's events and its last log lines.
      - {alertname: InternalRouterDown, eval_time: 60m, exp_alerts: *down}

  - name: a tenth of one route's requests are refused, and a twenty-fifth of another's
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{route="app-proxy", class="2xx"}', values: 0+90x20}
      - {series: 'internal_router_requests_total{route="app-proxy", class="5xx"}', values: 0+10x20}
      - series: internal_router_upstream_failures_total{route="app-proxy", cause="connection_refused"}
        values: 0+10x20
      - {series: 'internal_router_requests_total{route="workflows", class="2xx"}', values: 0+96x20}
      - {series: 'internal_router_requests_total{route="workflows", class="5xx"}', values: 0+4x20}
      - {series: 'internal_router_upstream_failures_total{route="workflows", cause="tls_failed"}', values: 0+4x20}
    alert_rule_test:
      - {alertname: InternalRouterUpstreamFailing, eval_time: 4m}
      - alertname: InternalRouterUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, route: app-proxy, cause: connection_refused}
            exp_annotations:
              summary: 10% of requests to app-proxy fail with connection_refused.
              description: The status page and the log name the address and the error.
      - {alertname: InternalRouterUpstreamErrors, eval_time: 15m}
      - {alertname: InternalRouterWebhooksLost, eval_time: 15m}

  - name: a healthy runtime does not hide a broken one in another namespace
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{namespace="big", route="argocd", class="2xx"}', values: 0+9000x20}
      - {series: 'internal_router_requests_total{namespace="small", route="argocd", class="5xx"}', values: 0+10x20}
      - series: internal_router_upstream_failures_total{namespace="small", route="argocd", cause="dns_not_found"}
        values: 0+10x20
    alert_rule_test:
      - alertname: InternalRouterUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: small, route: argocd, cause: dns_not_found}
            exp_annotations:
              summary: 100% of requests to argocd fail with dns_not_found.
              description: The status page and the log name the address and the error.

  - name: made-up webhook names and injected errors wake nobody
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{route="events", class="5xx"}', values: 0+100x20}
      - {series: 'internal_router_upstream_failures_total{route="events", cause="dns_not_found"}', values: 0+50x20}
      - {series: 'internal_router_upstream_failures_total{route="events", cause="injected"}', values: 0+50x20}
      - {series: 'internal_router_webhooks_lost_total{route="events"}', values: 0x20}
    alert_rule_test:
      - {alertname: InternalRouterUpstreamFailing, eval_time: 15m}
      - {alertname: InternalRouterUpstreamErrors, eval_time: 15m}
      - {alertname: InternalRouterWebhooksLost, eval_time: 15m}

  - name: a route that takes no webhooks is not excused by its name
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{route="events-api", class="5xx"}', values: 0+10x20}
      - {series: 'internal_router_upstream_failures_total{route="events-api", cause="dns_not_found"}', values: 0+10x20}
      - {series: 'internal_router_webhooks_lost_total{route="events"}', values: 0x20}
    alert_rule_test:
      - alertname: InternalRouterUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, route: events-api, cause: dns_not_found}
            exp_annotations:
              summary: 100% of requests to events-api fail with dns_not_found.
              description: The status page and the log name the address and the error.

  - name: a service answers 5xx by itself
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{route="workflows", class="2xx"}', values: 0+80x20}
      - {series: 'internal_router_requests_total{route="workflows", class="5xx"}', values: 0+20x20}
      - {series: 'internal_router_upstream_failures_total{route="workflows", cause="tls_failed"}', values: 0x20}
    alert_rule_test:
      - {alertname: InternalRouterUpstreamErrors, eval_time: 9m}
      - alertname: InternalRouterUpstreamErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, route: workflows}
            exp_annotations:
              summary: The service behind workflows answers 20% of requests with 5xx.
              description: The router passes these replies through. The cause is in the service's own log.
      - {alertname: InternalRouterUpstreamFailing, eval_time: 15m}

  - name: a tenth of one route's replies are slow, a hundredth of another's, and all of Argo CD's
    interval: 1m
    input_series:
      - {series: 'internal_router_request_duration_seconds_bucket{route="app-proxy", le="5"}', values: 0+90x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="app-proxy", le="10"}', values: 0+100x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="app-proxy", le="+Inf"}', values: 0+100x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="workflows", le="5"}', values: 0+99x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="workflows", le="10"}', values: 0+100x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="workflows", le="+Inf"}', values: 0+100x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="argocd", le="5"}', values: 0x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="argocd", le="10"}', values: 0+100x25}
      - {series: 'internal_router_request_duration_seconds_bucket{route="argocd", le="+Inf"}', values: 0+100x25}
    alert_rule_test:
      - {alertname: InternalRouterSlow, eval_time: 14m}
      - alertname: InternalRouterSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: app-proxy}
            exp_annotations:
              summary: One in twenty requests to app-proxy waits over 5 s for its reply to begin.
              description: Compare connect_ms and response_ms in the log.

  - name: one file stays broken, and another is repaired within a minute
    interval: 1m
    input_series:
      - {series: 'internal_router_config_valid{instance="a"}', values: 1 0x10}
      - {series: 'internal_router_config_valid{instance="b"}', values: 1 1 1 0 1x7}
    alert_rule_test:
      - {alertname: InternalRouterConfigInvalid, eval_time: 2m}
      - alertname: InternalRouterConfigInvalid
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The router at a would not survive a restart.
              description: Its files no longer load, and it serves the last good ones. The status page shows the error.

  - name: DNS stays down for one router, and stutters for another
    interval: 1m
    input_series:
      - {series: 'internal_router_dns_staleness_seconds{instance="a"}', values: 0+60x10}
      - {series: 'internal_router_dns_staleness_seconds{instance="b"}', values: 30x10}
    alert_rule_test:
      - {alertname: InternalRouterDnsStale, eval_time: 3m}
      - alertname: InternalRouterDnsStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The router at a gets no answers from DNS.
              description: It uses expired addresses, so a Service that is recreated now will not be found.

  - name: log lines are dropped once
    interval: 1m
    input_series:
      - {series: 'internal_router_log_lines_dropped_total{instance="a"}', values: 0x4 300x20}
    alert_rule_test:
      - {alertname: InternalRouterLogsDropped, eval_time: 4m}
      - alertname: InternalRouterLogsDropped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The router at a drops log lines.
              description: Whatever reads its standard output is stuck or too slow. Traffic is not affected.
      - {alertname: InternalRouterLogsDropped, eval_time: 20m}

  - name: a router is short of descriptors, beside one that is not and a process that is no router
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="router", instance="a"}', values: 900x10}
      - {series: 'process_max_fds{job="router", instance="a"}', values: 1000x10}
      - {series: 'internal_router_build_info{job="router", instance="a", version="1"}', values: 1x10}
      - {series: 'process_open_fds{job="router", instance="b"}', values: 800x10}
      - {series: 'process_max_fds{job="router", instance="b"}', values: 1000x10}
      - {series: 'internal_router_build_info{job="router", instance="b", version="1"}', values: 1x10}
      - {series: 'process_open_fds{job="other", instance="c"}', values: 999x10}
      - {series: 'process_max_fds{job="other", instance="c"}', values: 1000x10}
    alert_rule_test:
      - {alertname: InternalRouterOutOfDescriptors, eval_time: 4m}
      - alertname: InternalRouterOutOfDescriptors
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: router, instance: a}
            exp_annotations:
              summary: The router at a uses 90% of its file descriptors.
              description: At the limit it stops accepting connections. Add replicas, or raise the limit.

  - name: one route hangs under its clients, one has hung and is no longer asked, and one is well
    interval: 1m
    input_series:
      - {series: 'internal_router_route_health{instance="a", route="app-proxy", state="hung"}', values: 1x10}
      - {series: 'internal_router_open_requests{instance="a", route="app-proxy"}', values: 3x10}
      - {series: 'internal_router_route_health{instance="a", route="workflows", state="hung"}', values: 1x10}
      - {series: 'internal_router_open_requests{instance="a", route="workflows"}', values: 0x10}
      - {series: 'internal_router_requests_total{instance="a", route="workflows", class="5xx"}', values: 7x10}
      - {series: 'internal_router_route_health{instance="a", route="argocd", state="hung"}', values: 0x10}
      - {series: 'internal_router_open_requests{instance="a", route="argocd"}', values: 50x10}
    alert_rule_test:
      - {alertname: InternalRouterRouteHung, eval_time: 4m}
      - alertname: InternalRouterRouteHung
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, route: app-proxy}
            exp_annotations:
              summary: The service behind app-proxy takes requests and does not answer them.
              description: The status page shows which upstream, and how long its requests have waited.

  - name: a small canary mostly fails, beside a main upstream whose clients often leave
    interval: 1m
    input_series:
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="main:80", outcome="answered"}', values: 0+400x20}
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="main:80", outcome="abandoned"}', values: 0+600x20}
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="main:80", outcome="failed"}', values: 0+5x20}
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="canary:80", outcome="answered"}', values: 0+2x20}
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="canary:80", outcome="error"}', values: 0+4x20}
      - {series: 'internal_router_upstream_outcomes_total{route="app", upstream="canary:80", outcome="failed"}', values: 0+4x20}
    alert_rule_test:
      - {alertname: InternalRouterUpstreamUnhealthy, eval_time: 9m}
      - alertname: InternalRouterUpstreamUnhealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, route: app, upstream: "canary:80"}
            exp_annotations:
              summary: canary:80 fails 80% of its requests on app.
              description: The status page shows its last error.

  - name: an address stays out in changing states for two routers, and another is out during a rollout
    interval: 1m
    input_series:
      - {series: 'internal_router_upstream_addresses{instance="a", route="argocd", upstream="pods:8080", state="up"}', values: 2x20}
      - {series: 'internal_router_upstream_addresses{instance="a", route="argocd", upstream="pods:8080", state="set_aside"}', values: 1x9 0x10}
      - {series: 'internal_router_upstream_addresses{instance="a", route="argocd", upstream="pods:8080", state="down"}', values: 0x9 1x10}
      - {series: 'internal_router_upstream_addresses{instance="b", route="argocd", upstream="pods:8080", state="down"}', values: 0x9 1x10}
      - {series: 'internal_router_upstream_addresses{instance="a", route="app", upstream="app:80", state="down"}', values: 1x3 0x16}
    alert_rule_test:
      - {alertname: InternalRouterAddressesOut, eval_time: 14m}
      - alertname: InternalRouterAddressesOut
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, route: argocd, upstream: "pods:8080"}
            exp_annotations:
              summary: argocd has lost 1 of the addresses of pods:8080.
              description: The other addresses take its requests. The status page marks each one that is out.

  - name: a rate limit refuses a fifth of one route's requests, and a fiftieth of another's
    interval: 1m
    input_series:
      - {series: 'internal_router_requests_total{route="events", class="2xx"}', values: 0+80x25}
      - {series: 'internal_router_requests_total{route="events", class="4xx"}', values: 0+20x25}
      - {series: 'internal_router_client_failures_total{route="events", cause="rate_limited"}', values: 0+20x25}
      - {series: 'internal_router_requests_total{route="argocd", class="4xx"}', values: 0+100x25}
      - {series: 'internal_router_client_failures_total{route="argocd", cause="rate_limited"}', values: 0+2x25}
      - {series: 'internal_router_client_failures_total{route="argocd", cause="path_denied"}', values: 0+98x25}
    alert_rule_test:
      - {alertname: InternalRouterRateLimiting, eval_time: 14m}
      - alertname: InternalRouterRateLimiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: events}
            exp_annotations:
              summary: The rate limit of events refuses 20% of its requests.
              description: The log names the clients. If all have one address, set trustedProxies.

  - name: one router keeps running out of memory, one does so once, and one only stops compressing
    interval: 1m
    input_series:
      - {series: 'internal_router_memory_pressure{instance="a"}', values: 3 2 3 2 4 2 3}
      - {series: 'internal_router_memory_pressure{instance="b"}', values: 5 0x5}
      - {series: 'internal_router_memory_pressure{instance="c"}', values: 2x6}
    alert_rule_test:
      - {alertname: InternalRouterShortOfMemory, eval_time: 4m}
      - alertname: InternalRouterShortOfMemory
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The router at a closes connections to stay within its memory.
              description: At the next step it refuses requests. Add replicas, or raise the memory limit.

  - name: one certificate expires after an hour at two routers, and another after eight days
    interval: 1m
    input_series:
      - {series: 'internal_router_certificate_expiry_timestamp_seconds{instance="a", file="tls.crt", role="listener"}', values: 3600x90}
      - {series: 'internal_router_certificate_expiry_timestamp_seconds{instance="b", file="tls.crt", role="listener"}', values: 3600x90}
      - {series: 'internal_router_certificate_expiry_timestamp_seconds{instance="a", file="ca.crt", role="client_ca"}', values: 691200x90}
    alert_rule_test:
      - alertname: InternalRouterCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, file: tls.crt, role: listener}
            exp_annotations:
              summary: tls.crt expires in 30m 0s.
              description: Renew it. The router loads the new file by itself.
      - {alertname: InternalRouterCertificateExpired, eval_time: 59m}
      - alertname: InternalRouterCertificateExpired
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, file: tls.crt, role: listener}
            exp_annotations:
              summary: tls.crt has expired.
              description: Handshakes that depend on it fail. Renew it, and the router loads the new file by itself.
      - {alertname: InternalRouterCertificateExpiring, eval_time: 60m}

  - name: a source loses its first webhook, which begins its series, and much later a second
    interval: 1m
    input_series:
      - {series: 'internal_router_build_info{instance="a"}', values: 1x70}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x70}
      - {series: 'internal_router_webhooks_lost_total{instance="a", route="events"}', values: 0x70}
      - {series: 'internal_router_webhooks_lost_total{instance="a", route="events", source="github:80"}', values: _x20 1x29 2x20}
    alert_rule_test:
      - {alertname: InternalRouterWebhooksLost, eval_time: 19m}
      - alertname: InternalRouterWebhooksLost
        eval_time: 20m
        exp_alerts: &lost
          - exp_labels: {severity: warning, route: events, source: "github:80"}
            exp_annotations:
              summary: Webhooks for github:80 were lost.
              description: The status page and the log have their delivery ids. Redeliver them from the sender.
      - {alertname: InternalRouterWebhooksLost, eval_time: 29m, exp_alerts: *lost}
      - {alertname: InternalRouterWebhooksLost, eval_time: 31m}
      - {alertname: InternalRouterWebhooksLost, eval_time: 50m, exp_alerts: *lost}
      - {alertname: InternalRouterWebhooksLost, eval_time: 61m}

  - name: a webhook goes unanswered in an old router, and later one before a new router's first scrape
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x39 2400x20}
      - {series: 'internal_router_webhooks_total{instance="a", route="events", fate="delivered"}', values: 0+5x60}
      - {series: 'internal_router_webhooks_total{instance="a", route="events", fate="uncertain"}', values: 0x19 1x40}
    alert_rule_test:
      - {alertname: InternalRouterWebhooksUncertain, eval_time: 19m}
      - alertname: InternalRouterWebhooksUncertain
        eval_time: 20m
        exp_alerts: &uncertain
          - exp_labels: {severity: warning, route: events}
            exp_annotations:
              summary: Webhooks on events were sent, and got no answer.
              description: The status page and the log have their delivery ids. Redeliver only those whose pipelines did not run.
      - {alertname: InternalRouterWebhooksUncertain, eval_time: 31m}
      - {alertname: InternalRouterWebhooksUncertain, eval_time: 40m, exp_alerts: *uncertain}
      - {alertname: InternalRouterWebhooksUncertain, eval_time: 52m}

  - name: a router restarts and loses one before its first scrape, so that its count is what it was
    interval: 1m
    input_series:
      - {series: 'internal_router_build_info{instance="a"}', values: 1x60}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x29 1800x30}
      - {series: 'internal_router_webhooks_lost_total{instance="a", route="events", source="github:80"}', values: 1x60}
    alert_rule_test:
      - {alertname: InternalRouterWebhooksLost, eval_time: 29m}
      - {alertname: InternalRouterWebhooksLost, eval_time: 30m, exp_alerts: *lost}
      - {alertname: InternalRouterWebhooksLost, eval_time: 42m}

  - name: Prometheus begins to scrape a router that lost a webhook long ago
    interval: 1m
    input_series:
      - {series: 'internal_router_build_info{instance="a"}', values: _x30 1x20}
      - {series: 'process_start_time_seconds{instance="a"}', values: _x30 0x20}
      - {series: 'internal_router_webhooks_lost_total{instance="a", route="events", source="github:80"}', values: _x30 1x20}
    alert_rule_test:
      - {alertname: InternalRouterWebhooksLost, eval_time: 30m}
      - {alertname: InternalRouterWebhooksLost, eval_time: 40m}

  - name: one spool stays unavailable, and another recovers within a minute
    interval: 1m
    input_series:
      - {series: 'internal_router_spool_available{instance="a"}', values: 1 0x10}
      - {series: 'internal_router_spool_available{instance="b"}', values: 1 1 1 0 1x7}
    alert_rule_test:
      - {alertname: InternalRouterSpoolUnavailable, eval_time: 2m}
      - alertname: InternalRouterSpoolUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The router at a cannot use its spool.
              description: Webhooks for a source that is down are lost. The status page shows the error.

  - name: one spool fills as a whole, and in a nearly empty one a source fills its share
    interval: 1m
    input_series:
      - {series: 'internal_router_spool_limit_bytes{instance="a"}', values: 1000 1000}
      - {series: 'internal_router_spool_bytes{instance="a"}', values: 800 900}
      - {series: 'internal_router_spool_limit_bytes{instance="b"}', values: 1000 1000}
      - {series: 'internal_router_spool_bytes{instance="b"}', values: 210 235}
      - {series: 'internal_router_spool_source_limit_bytes{instance="b"}', values: 250 250}
      - {series: 'internal_router_spool_source_bytes{instance="b", source="github:80"}', values: 200 225}
      - {series: 'internal_router_spool_source_bytes{instance="b", source="gitlab:80"}', values: 10 10}
    alert_rule_test:
      - {alertname: InternalRouterSpoolFilling, eval_time: 0m}
      - alertname: InternalRouterSpoolFilling
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The spool at a has used 90% of its room.
              description: &filling When it is full, webhooks are lost. Repair the event source, or drop webhooks that have failed.
          - exp_labels: {severity: critical, instance: b, source: "github:80"}
            exp_annotations:
              summary: The spool at b has used 90% of its room for github:80.
              description: *filling

  - name: one source stays down while its backlog grows, and another is back after five minutes
    interval: 1m
    input_series:
      - {series: 'internal_router_spool_oldest_age_seconds{instance="a", source="github:80"}', values: 0+60x20}
      - {series: 'internal_router_spool_backlog{instance="a", source="github:80"}', values: 0+1000x20}
      - {series: 'internal_router_spool_oldest_age_seconds{instance="a", source="gitlab:80"}', values: 0+60x5 0x15}
      - {series: 'internal_router_spool_backlog{instance="a", source="gitlab:80"}', values: 0+1000x5 0x15}
    alert_rule_test:
      - {alertname: InternalRouterSpoolBacklogLarge, eval_time: 10m}
      - alertname: InternalRouterSpoolBacklogLarge
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, source: "github:80"}
            exp_annotations:
              summary: 11000 webhooks for github:80 wait in one spool.
              description: If they are a flood, drop them before the event source is back, and give the route a rateLimit.
      - {alertname: InternalRouterSpoolBacklogOld, eval_time: 15m}
      - alertname: InternalRouterSpoolBacklogOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, source: "github:80"}
            exp_annotations:
              summary: Webhooks for github:80 have waited for 16m 0s.
              description: They are safe until the spool's maxAge. Repair the event source.

  - name: uncertain and failed webhooks wait beside pending ones, until the operator has dealt with them
    interval: 1m
    input_series:
      - {series: 'internal_router_spool_webhooks{instance="a", state="pending"}', values: 50x15}
      - {series: 'internal_router_spool_webhooks{instance="a", state="uncertain"}', values: 2x9 0x5}
      - {series: 'internal_router_spool_webhooks{instance="a", state="failed"}', values: 3x9 0x5}
    alert_rule_test:
      - alertname: InternalRouterSpoolNeedsDecision
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: uncertain}
            exp_annotations:
              summary: The spool at a holds 2 uncertain webhooks.
              description: &decide They are never sent again by themselves. See `spool list`, and then retry or drop them.
          - exp_labels: {severity: warning, instance: a, state: failed}
            exp_annotations:
              summary: The spool at a holds 3 failed webhooks.
              description: *decide
      - {alertname: InternalRouterSpoolNeedsDecision, eval_time: 10m}

  - name: one pod is removed with a backlog and comes back after an hour, and one restarts, delivers, and is removed
    interval: 1m
    input_series:
      - {series: 'internal_router_spool_webhooks{pod="router-2", instance="a", state="pending"}', values: 7x4 stale}
      - {series: 'internal_router_spool_available{pod="router-2", instance="a"}', values: 1x4 stale}
      - {series: 'internal_router_spool_webhooks{pod="router-2", instance="d", state="pending"}', values: _x60 7x5}
      - {series: 'internal_router_spool_available{pod="router-2", instance="d"}', values: _x60 1x5}
      - {series: 'internal_router_spool_webhooks{pod="router-1", instance="b", state="pending"}', values: 9x2 stale}
      - {series: 'internal_router_spool_available{pod="router-1", instance="b"}', values: 1x2 stale}
      - {series: 'internal_router_spool_webhooks{pod="router-1", instance="c", state="pending"}', values: _x4 0x3 stale}
      - {series: 'internal_router_spool_available{pod="router-1", instance="c"}', values: _x4 1x3 stale}
    alert_rule_test:
      - {alertname: InternalRouterSpoolLeftBehind, eval_time: 19m}
      - alertname: InternalRouterSpoolLeftBehind
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, pod: router-2}
            exp_annotations:
              summary: The pod router-2 is gone, and its spool last held 7 webhooks.
              description: Nobody delivers them. Bring the pod back until its spool is empty.
      - {alertname: InternalRouterSpoolLeftBehind, eval_time: 60m}
