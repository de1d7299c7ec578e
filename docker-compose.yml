# `docker compose up` runs a fleet against a simulated provider. Traces: http://127.0.0.1:16686
#
# To send for real, set PROVIDER_TOKEN and PROVIDER_INSTANCE (and PROVIDER=wappfy), say in `.env`.
# The account `shop` and the proxy then call the real provider, and the demo traffic ends.
name: ritmo

x-environment: &environment
  RITMO_CONFIG: /etc/ritmo/providers${PROVIDER_TOKEN:+.live}.toml
  RITMO_COORDINATOR__URLS: http://coordinator-1:7420,http://coordinator-2:7420
  RITMO_TELEMETRY__LISTEN: 0.0.0.0:7422
  RITMO_AUTH__KEYS__ADMIN__KEY_FILE: /keys/admin
  RITMO_AUTH__KEYS__ADMIN__ROLES: admin
  RITMO_AUTH__KEYS__APP__KEY_FILE: /keys/app
  RITMO_AUTH__KEYS__APP__ROLES: permits,enqueue
  RITMO_AUTH__KEYS__METRICS__KEY_FILE: /keys/metrics
  RITMO_AUTH__KEYS__METRICS__ROLES: metrics
  RITMO_AUTH__KEYS__WORKER__KEY_FILE: /keys/worker
  RITMO_AUTH__KEYS__WORKER__ROLES: worker
  RITMO_CLIENT__API_KEY_FILE: /keys/app
  RITMO_ACCOUNTS__SHOP__PROVIDER: ${PROVIDER:-zapster}
  RITMO_ACCOUNTS__SHOP__INSTANCE: ${PROVIDER_INSTANCE:-unset}
  RITMO_ACCOUNTS__SHOP__TOKEN_ENV: SHOP_TOKEN
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317

x-ritmo: &ritmo
  image: ritmo:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  volumes:
    - &files files:/etc/ritmo:ro
    - &keys keys:/keys:ro
  depends_on:
    setup: {condition: service_completed_successfully}

x-server: &server
  <<: *ritmo
  # Longer than a send, so that stopping leaves no job `unknown`.
  stop_grace_period: 80s
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:7422/readyz"]
    interval: 5s
    start_period: 30s

x-coordinator: &coordinator
  <<: *server
  command: [coordinator]
  environment:
    <<: *environment
    RITMO_COORDINATOR__LISTEN: 0.0.0.0:7420
    RITMO_REDIS__URL: unix:///sockets/redis.sock
    # For `docker compose exec coordinator-1 ritmo ...`.
    RITMO_CLIENT__API_KEY_FILE: /keys/admin
  volumes: [*files, *keys, "sockets:/sockets"]
  # So that Redis stops after them, and they after the workers.
  depends_on: [redis]

services:
  # Builds the image, copies deploy/compose to where the others can read it, and makes random API
  # keys and the sealing key on the first run.
  setup:
    <<: *ritmo
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    user: "0"
    # To read a checkout that only its owner may read.
    cap_add: [DAC_OVERRIDE]
    entrypoint:
      - sh
      - -ec
      - script=$$(tr -d '\r' </source/setup.sh); sh -c "$$script" setup /source /etc/ritmo /keys /sockets /sealing
    restart: "no"
    network_mode: none
    volumes:
      - ./deploy/compose:/source:ro
      - files:/etc/ritmo
      - keys:/keys
      - sockets:/sockets
      - sealing:/sealing
    depends_on: {}

  # On a socket that only the coordinators mount, so it needs no password.
  redis:
    image: redis:8.2-alpine
    command: >-
      redis-server --port 0 --unixsocket /sockets/redis.sock --unixsocketperm 666
      --dir /data --appendonly yes --appendfsync always --save ""
    network_mode: none
    restart: unless-stopped
    volumes: ["redis:/data", "sockets:/sockets"]
    depends_on:
      setup: {condition: service_completed_successfully}

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:7420:7420"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:7430:7420"]

  worker:
    <<: *server
    command: [worker]
    deploy: {replicas: 3}
    environment:
      <<: *environment
      RITMO_CLIENT__API_KEY_FILE: /keys/worker
      SHOP_TOKEN: ${PROVIDER_TOKEN:-sandbox-shop}
      DEMO_TOKEN: sandbox-demo
      RITMO_WORKER__SEALING_KEY_FILES: /sealing/key
    volumes: [*files, *keys, "sealing:/sealing:ro"]
    depends_on: [coordinator-1, coordinator-2]

  proxy:
    <<: *server
    command: [proxy]
    environment:
      <<: *environment
      RITMO_PROXY__LISTEN: 0.0.0.0:7421
      RITMO_API__LISTEN: 0.0.0.0:7424
      RITMO_API__JAEGER_URL: http://127.0.0.1:16686
    ports: ["127.0.0.1:7421:7421", "127.0.0.1:7424:7424"]
    depends_on: [coordinator-1, coordinator-2]

  sandbox:
    <<: *ritmo
    command: [sandbox, --listen, "0.0.0.0:7423"]
    volumes: []

  traffic:
    <<: *ritmo
    entrypoint: [sh, /etc/ritmo/traffic.sh, "http://proxy:7421"]
    init: true
    restart: "no"
    environment:
      <<: *environment
      LIVE: ${PROVIDER_TOKEN:+yes}
    depends_on:
      worker: {condition: service_healthy}
      proxy: {condition: service_healthy}

  jaeger:
    image: jaegertracing/jaeger:2.19.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

volumes:
  files:
  keys:
  redis:
  sealing:
  sockets:
