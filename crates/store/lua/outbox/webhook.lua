-- How far an account's webhook has come, and which coordinator may post to it.
--
-- `record.webhook` holds the position that the receiver has `taken` events up to, and the time `at` which
-- a coordinator may next take a turn: the end of the `holder`'s lease, or of a backoff.

local events = require('outbox.events')

local webhook = {}

-- Whether events wait, and any coordinator may post them now.
function webhook.is_due(outbox)
  local it = outbox.record.webhook
  return it ~= nil and it.at <= outbox.now and events.any_after(outbox, it.taken)
end

-- A `Progress` of `src/outbox/webhook.rs`, or nil if there is no webhook.
function webhook.progress(outbox)
  local record = outbox.record
  local it = record.webhook
  return it and {
    taken = it.taken, pending = math.max(0, record.event_count - math.max(it.taken[2], record.events_gone)),
    problem = it.problem, failing_since = it.failing_since,
  }
end

return webhook
