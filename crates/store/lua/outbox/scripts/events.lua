-- Reads entries of an account's events. The request is a `Reading` of `src/outbox/events.rs`.

local FOLLOW_LASTS = require('constants').FOLLOW_LASTS
local events = require('outbox.events')
local script = require('outbox.script')

return script.of(function(outbox, request)
  local record = outbox.record
  -- Renewed only now and then, so that a read is seldom a write. A read makes no outbox.
  if request.follows and not outbox.is_new and record.followed_until < outbox.now + FOLLOW_LASTS then
    record.followed_until, outbox.changed = outbox.now + 2 * FOLLOW_LASTS, true
  end
  local entries = request.after and events.read(outbox, request.after, request.most) or {}
  return { entries = entries, last = events.last(outbox) }
end)
