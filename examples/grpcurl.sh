#!/bin/sh
# Calls the gRPC API by hand. Reflection is on, so no .proto file is needed.
set -eu

call() { grpcurl -plaintext -d "$2" "${COORDINATOR:-127.0.0.1:7420}" "ritmo.v1.$1"; }

# Take a permit, and give it back unused.
fingerprint=$(printf %s "$ZAPSTER_TOKEN" | openssl dgst -sha256 -r | cut -c1-64)
grant=$(call Permits/Acquire "{
  \"budget\": {\"provider\": \"zapster\", \"token_fingerprint\": \"$fingerprint\"},
  \"will_report\": true
}")
call Permits/Report "$(printf %s "$grant" | jq '{permit_id: .permit.id, unused: true}')"

# Queue a message, and follow it until it is sent. The key makes this safe to run twice.
queued=$(call Outbox/Enqueue "{
  \"account\": \"shop\",
  \"messages\": [{\"to\": \"$RECIPIENT\", \"text\": \"Hello from grpcurl\", \"key\": \"hello-1\"}]
}")
call Outbox/Watch "$(printf %s "$queued" | jq '{job_id: .jobs[0].jobId}')"
