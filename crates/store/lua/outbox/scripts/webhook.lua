-- Sets, reads or removes an account's webhook, or takes a turn at posting to it. The request is a
-- `WebhookRequest` of `src/outbox/webhook.rs`, and the reply a `WebhookReply`.

local constants = require('constants')
local events = require('outbox.events')
local keys = require('outbox.keys')
local script = require('outbox.script')
local webhook = require('outbox.webhook')

local FIRST_BACKOFF = 1000
local LONGEST_BACKOFF = 300000
-- How long a secret that has been replaced signs beside the new one.
local OLD_SECRET_SIGNS = 86400000

local acts = {}

local function receiver(outbox)
  local packed = outbox.record.webhook and redis.call('GET', keys.webhook(outbox))
  local it = packed and cmsgpack.unpack(packed) or nil
  if it and it.old_secret and it.old_until <= outbox.now then it.old_secret, it.old_until = nil, nil end
  return it
end

function acts.get(outbox)
  return { receiver = receiver(outbox), progress = webhook.progress(outbox) }
end

function acts.set(outbox, request)
  local record, it = outbox.record, receiver(outbox) or { secret = request.secret or request.random_secret }
  if request.secret and request.secret ~= it.secret then
    it.secret, it.old_secret, it.old_until = request.secret, it.secret, outbox.now + OLD_SECRET_SIGNS
  end
  it.url = request.url
  redis.call('SET', keys.webhook(outbox), cmsgpack.pack(it))
  local taken = request.after or not request.from_now and record.webhook and record.webhook.taken
  if not taken or not events.any_after(outbox, taken) then taken = events.last(outbox) end
  record.webhook, outbox.changed = { taken = taken, at = 0, failures = 0 }, true
  return acts.get(outbox)
end

function acts.remove(outbox)
  local reply = acts.get(outbox)
  if reply.receiver then
    redis.call('DEL', keys.webhook(outbox))
    outbox.record.webhook, outbox.changed = nil, true
  end
  return reply
end

local function end_turn(outbox, it, posted)
  it.holder, it.at, outbox.changed = nil, 0, true
  if posted.taken then it.taken, it.failures, it.problem, it.failing_since = posted.taken, 0, nil, nil end
  if posted.problem then
    local backoff = math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ^ math.min(it.failures, 30))
    it.at = outbox.now + math.floor(backoff * posted.jitter)
    it.failures, it.problem, it.failing_since = it.failures + 1, posted.problem, it.failing_since or outbox.now
  end
end

-- Ends the caller's last turn with what came of it, and gives it the next if events wait.
function acts.turn(outbox, request)
  local it = outbox.record.webhook
  if it and it.holder == request.holder then end_turn(outbox, it, request) end
  if not it or not events.any_after(outbox, it.taken) then return {} end
  if it.at > outbox.now then return { wait = it.at - outbox.now } end
  it.holder, it.at, outbox.changed = request.holder, outbox.now + constants.WEBHOOK_LEASE, true
  return acts.get(outbox)
end

return script.of(function(outbox, request)
  local reply = acts[request.kind](outbox, request)
  reply.wait = reply.wait or 0
  return reply
end)
