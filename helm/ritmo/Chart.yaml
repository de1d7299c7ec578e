apiVersion: v2
name: ritmo
description: An outbound rate limiter and outbox for WhatsApp APIs
type: application
version: 0.1.0
appVersion: 0.1.0
# The proxy's preStop hook is a native sleep.
kubeVersion: ">=1.30.0-0"
keywords: [rate-limiter, whatsapp, grpc, redis]
