{{- $router := index .Values "internal-router" }}
{{- $name := $router.fullnameOverride }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-config}
data:
  default.conf.template: {{ quote .Values.nginxFile }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec:
  selector: {app: {{ $name }}}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {app: {{ $name }}}
spec:
  replicas: {{ $router.replicaCount }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      securityContext: {{ toJson $router.podSecurityContext }}
      {{- with $router.dnsConfig }}
      dnsPolicy: None
      dnsConfig: {{ toJson . }}
      {{- end }}
      containers:
        - name: internal-router
          image: {{ $router.image.repository }}:{{ $router.image.tag }}
          env:
            {{- range $variable, $value := $router.env }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
          lifecycle: {{ toJson $router.lifecycle }}
          ports: [{name: http, containerPort: 8080}]
          # The runtime first asks after 10 s, and takes a pod out after three failures 10 s apart. Here a pod is ready
          # sooner, and takes as long to be found unready.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 30
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 10
            timeoutSeconds: 10
          resources:
            limits: {cpu: "1", memory: 256Mi}
            # The runtime asks for 200m, of which a small node has too few for all the tests' routers.
            requests: {cpu: 20m, memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/nginx/templates}
            - {name: log, mountPath: /var/log/nginx}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-config}}
        - {name: log, emptyDir: {}}
