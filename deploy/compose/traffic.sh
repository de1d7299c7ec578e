#!/bin/sh
# Demo traffic for the sandbox. Usage: traffic.sh PROXY_URL
set -u

if [ -n "${LIVE:-}" ]; then
    echo "PROVIDER_TOKEN is set, so there is no demo traffic."
    exit 0
fi

send() { ritmo send --account demo --to "551190000000$1" --priority "$2" --text "$3" --wait; }

# With the demo account's token, so that it competes for the same budget.
through_proxy() {
    wget -qO /dev/null "$proxy/zapster/v1/wa/messages" \
        --header "Ritmo-Key: $(cat "$RITMO_CLIENT__API_KEY_FILE")" --header "Ritmo-Max-Wait: $1" \
        --header "Authorization: Bearer sandbox-demo" --header "X-Instance-ID: demo" \
        --header "Content-Type: application/json" \
        --post-data "{\"recipient\":\"5511900000009\",\"text\":\"$2\"}"
}

proxy=$1
round=0
while :; do
    now=$(date +%s)
    for n in 1 2 3 4 5 6 7 8; do send "$n" bulk "Offer $now" >/dev/null & done
    through_proxy 10 "Receipt $now"
    through_proxy 0 "Only if there is room $now" 2>/dev/null
    send 0 urgent "Login code $now"
    wait
    # The sandbox answers a text that holds #429 with one 429, which makes a trace worth reading.
    [ $((round % 4)) != 0 ] || send 0 normal "Order $now has shipped #429"
    round=$((round + 1))
    sleep 5
done
