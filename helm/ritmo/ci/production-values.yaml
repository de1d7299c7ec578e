# Every option on, as in a production cluster. `make lint` and `make check-deploy` use it.
image:
  repository: registry.example/ritmo
  pullSecrets: [{name: registry}]
accounts:
  shop:
    provider: zapster
    instance: xy9rexnkwobmgg3tehgvs
    tokenSecret: {name: provider-tokens, key: zapster}
  support:
    provider: wappfy
    instance: "1234567890"
    bulk_gap: 30s..60s
    tokenSecret: {name: provider-tokens, key: wappfy}
config:
  outbox: {retention: 30d, max_backlog: 20000000}
auth:
  existingSecret: api-keys
tls:
  existingSecret: certificate
  mutual: true
tracing:
  endpoint: http://jaeger.observability:4317
  jaegerUrl: https://jaeger.example.com
env:
  - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
  - {name: OTEL_TRACES_SAMPLER_ARG, value: "0.1"}
coordinator:
  autoscaling: {enabled: true, minReplicas: 3}
  nodeSelector: {kubernetes.io/os: linux}
worker:
  replicas: 4
proxy:
  autoscaling: {enabled: true}
redis:
  url: rediss://ritmo@redis.data:6379
  passwordSecret: {name: redis, key: password}
  caSecret: {name: certificate, key: ca.crt}
  tlsServerName: redis.example
networkPolicy:
  clients:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: shop}
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
