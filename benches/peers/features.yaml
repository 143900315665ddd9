# The routes of features.conf, as a native file. The benchmark adds the listener, the folder and the log line.
maps:
  track: {from: "{cookie.track}", values: {canary: canary, beta: beta}, default: stable}
  kind:
    from: "{header.User-Agent}"
    patterns: [{regex: "(?i)bot|crawler", value: robot}, {regex: "^(curl|kubectl)/", value: tool}]
    default: browser

routes:
  - name: static
    prefix: /static/
    stripPrefix: true
    files: {root: .}

  - name: signed-in
    prefix: /signed-in/
    stripPrefix: true
    upstream: http://cap-app-proxy:3017
    forwardAuth: {url: "http://argo-server:2746/auth", copyHeaders: [X-User]}

  - name: limited
    prefix: /limited/
    stripPrefix: true
    upstream: http://cap-app-proxy:3017
    rateLimit: {rate: 1000000/s}

  - name: scripted
    prefix: /scripted/
    upstream: http://cap-app-proxy:3017
    steps:
      - {if: {value: "{var.kind}", equals: robot}, respond: {status: 403}}
      - set: {audience: "{var.track}-{var.kind}"}
      - {rewrite: {regex: '^/scripted/v(\d+)/(.*)$', to: "/{2}?version={1}"}, then: stay}
    setHeaders: {X-Audience: "{var.audience}"}

  - name: plain
    prefix: /plain/
    stripPrefix: true
    upstream: http://cap-app-proxy:3017
