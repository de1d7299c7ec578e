-- Keeps the receipts of messages that no job is known to have sent, since the send's result may be on its way.

local keys = require('outbox.keys')
local message_ids = require('outbox.message_ids')
local remind = require('outbox.remind')
local writes = require('outbox.writes')

local early = {}

-- Most that stay so long are of messages that were sent from the phone.
local KEPT_FOR = 3600000
local MOST_KEPT = 100000
local FORGET_TOGETHER = 60000

local function drop(outbox, digests)
  redis.call('HDEL', keys.early(outbox), unpack(digests))
  redis.call('ZREM', keys.early_times(outbox), unpack(digests))
  local left = outbox.record.early - #digests
  outbox.record.early, outbox.changed = left > 0 and left or nil, true
end

-- Returns what is kept for a message, and keeps it no longer.
function early.take(outbox, message_id)
  if not outbox.record.early then return nil end
  local digest = message_ids.digest(message_id)
  local packed = redis.call('HGET', keys.early(outbox), digest)
  if not packed then return nil end
  drop(outbox, { digest })
  return cmsgpack.unpack(packed)
end

function early.keep(outbox, message_id, facts)
  local record, digest = outbox.record, message_ids.digest(message_id)
  record.early = (record.early or 0) + redis.call('HSET', keys.early(outbox), digest, cmsgpack.pack(facts))
  redis.call('ZADD', keys.early_times(outbox), outbox.now_digits, digest)
  if record.early > MOST_KEPT then drop(outbox, redis.call('ZRANGE', keys.early_times(outbox), '0', '0')) end
  outbox.changed = true
  remind(outbox, outbox.now + KEPT_FOR + FORGET_TOGETHER)
end

-- Forgets the receipts of up to `room` messages that have been kept for long enough.
function early.trim(outbox, room)
  if not outbox.record.early then return end
  local key, passed = keys.early_times(outbox), writes.digits(outbox.now - KEPT_FOR)
  local old = redis.call('ZRANGE', key, '-inf', passed, 'BYSCORE', 'LIMIT', '0', writes.digits(room))
  if #old > 0 then drop(outbox, old) end
  local first = redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  local due = first and first + KEPT_FOR
  if due then remind(outbox, due <= outbox.now and outbox.now or due + FORGET_TOGETHER) end
end

return early
