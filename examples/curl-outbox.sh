#!/bin/sh
# Hands messages to the outbox over HTTP. Ritmo keeps them, and sends them for the account `shop`.
set -eu

api() {
    path=$1 && shift
    curl --silent --show-error --fail-with-body "${API:-http://127.0.0.1:7424}/v1/$path" "$@"
}
order=order-$$-$(date +%s)

# With a key, curl may repeat the request: the message is still sent once.
api 'accounts/shop/messages?wait=60' --retry 3 -H "Idempotency-Key: $order" \
    -d "{\"to\": \"$RECIPIENT\", \"text\": \"Hello from the HTTP API 0\", \"priority\": \"urgent\"}" |
    jq --exit-status '.job | select(.state == "sent") | {id, state}'

# A list goes in one request. Its batch can then be followed as a whole.
jq --null-input --arg to "$RECIPIENT" --arg batch "$order" \
    '{batch: $batch, messages: [range(1; 3) | {to: $to, text: "Hello from the HTTP API \(.)"}]}' |
    api accounts/shop/messages -H "Idempotency-Key: $order-list" -d @- | jq --exit-status '.queued == 2'
api "accounts/shop/batches/$order?wait=60" | jq --exit-status '.sent == 2'

# A message for later can be cancelled until then.
job=$(api accounts/shop/messages -d "{\"to\": \"$RECIPIENT\", \"text\": \"Never sent\", \"not_before\": \"2100-01-01T09:00:00-03:00\"}" |
    jq --exit-status --raw-output .job_id)
api "jobs/$job/cancel" -X POST | jq --exit-status '.changed == 1'
