image:
  # No image is published: build deploy/Dockerfile, push it, and name it here.
  repository: ritmo
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Accounts in the config. Those that you add at run time need nothing here.
# `tokenSecret` names an existing Secret; the other keys are those of [accounts.NAME].
#   shop:
#     provider: zapster
#     instance: xy9rexnkwobmgg3tehgvs
#     tokenSecret: {name: zapster, key: token}
accounts: {}

# Any other part of Ritmo's config file, laid over what the chart writes. It lands in a ConfigMap,
# so keep secrets out.
#   providers: {zapster: {limits: [5/1s]}}
#   outbox: {retention: 30d}
config: {}

auth:
  # A Secret with one entry for each name under `keys`. Without it the chart generates the keys
  # once and keeps them across upgrades, which `helm template` and Argo CD cannot do.
  existingSecret: ""
  # Each key's roles. To rotate one, add a name, move its users over, then set the old one to null.
  keys:
    admin: [admin]
    app: [permits, enqueue]
    metrics: [metrics]
    proxy: [permits]
    worker: [worker]

# The key that the tokens of stored accounts are sealed to. Only workers mount it.
sealing:
  # A Secret with one entry for each name under `keys`, each of 32 or more random characters. Without
  # it the chart generates them, and keeps them even when it is uninstalled. If `auth.existingSecret`
  # is set it generates nothing, since a key that was made anew on every sync would lose the tokens.
  existingSecret: ""
  # To rotate, put a new name first, run `ritmo accounts reseal`, then take the old name out. With an
  # empty list there are no stored accounts, and no workers unless `accounts` names some.
  keys: [first]

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it. Naming one turns on TLS
  # for gRPC and the proxy. It must cover RELEASE-coordinator.NAMESPACE.svc and RELEASE-proxy.NAMESPACE.svc.
  existingSecret: ""
  # Coordinators and the HTTP API also demand a client certificate signed by ca.crt. Ritmo's own pods show tls.crt.
  mutual: false

tracing:
  # An OTLP/gRPC collector, such as http://jaeger.observability:4317. Other OTEL_* go in `env`.
  endpoint: ""
  # Where a browser finds Jaeger, such as https://jaeger.example.com. The console links each message to its trace there.
  jaegerUrl: ""

# How long a stopping pod may take to finish its sends. Keep it above every provider's `timeout`
# (60s unless changed). The pod's grace period follows it.
shutdownSeconds: 70

# How long the cluster's DNS keeps an answer. A coordinator that is told to stop serves for this
# long and 10 seconds more, so that every client has learned of its successor. For the same
# reason, a new one waits this long and 5 seconds more before it upgrades older data.
dnsCacheSeconds: 30

# Added to every Ritmo pod.
env: []
volumes: []
volumeMounts: []

coordinator:
  # The key that `ritmo` commands show inside these pods and in `helm test`.
  apiKey: admin
  replicas: 2
  autoscaling: &autoscaling
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    # Percent of the CPU request.
    targetCPU: 70
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # The key that workers show to coordinators.
  apiKey: worker
  replicas: 2
  autoscaling: *autoscaling
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Its pods also serve the HTTP API.
proxy:
  enabled: true
  # The key that the proxy shows to coordinators.
  apiKey: proxy
  replicas: 2
  autoscaling: *autoscaling
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

redis:
  # Your own Redis, without its password. Empty runs the bundled one.
  #   rediss://ritmo@redis.example:6379
  #   redis+sentinel://ritmo@s1:26379,s2:26379,s3:26379/mymaster
  #   redis+cluster://ritmo@r1:6379,r2:6379
  url: ""
  # Entries of existing Secrets, each as {name: ..., key: ...}. Without `passwordSecret` the
  # bundled Redis gets a generated password.
  passwordSecret: {}
  sentinelPasswordSecret: {}
  caSecret: {}
  # The name in Redis's certificate, if it is not the host that Ritmo connects to.
  tlsServerName: ""
  # How many replicas must confirm a job. With null, Ritmo goes by the replicas that it finds.
  replicas: null
  # One pod that fsyncs every write. While it restarts nothing is sent and nothing is lost.
  bundled:
    image: redis:8.2-alpine
    # When full it refuses new jobs. Keep this under half of the memory limit, to leave room for
    # rewriting its file.
    maxmemory: 900mb
    storage: 8Gi
    storageClassName: ""
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    priorityClassName: ""
    nodeSelector: {}
    tolerations: []
    affinity: {}

# Set these to null where the cluster assigns ids, as OpenShift does.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

networkPolicy:
  enabled: true
  # Who may reach gRPC, the proxy and the HTTP API: by default, this namespace.
  clients:
    - podSelector: {}
  # Who may reach the telemetry port, whose /metrics also wants a key: by default, any namespace.
  scrapers:
    - namespaceSelector: {}

# These two need the Prometheus Operator. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  apiKey: metrics
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
