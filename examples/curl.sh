#!/bin/sh
# Sends five messages through the proxy. Only the base URL differs from a direct call.
set -eu

for n in 0 1 2 3 4; do
    curl --silent --show-error --fail-with-body "${PROXY:-http://127.0.0.1:7421}/zapster/v1/wa/messages" \
        -H "Authorization: Bearer $ZAPSTER_TOKEN" -H "X-Instance-ID: $ZAPSTER_INSTANCE" \
        -H 'Content-Type: application/json' -H 'Ritmo-Priority: bulk' \
        -d "{\"recipient\": \"$RECIPIENT\", \"text\": \"Hello from curl $n\"}"
    echo
done
