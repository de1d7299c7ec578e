-- Counts the jobs of an account or of one batch. The reply is a `Tally` of `src/outbox/tally.rs`.

local constants = require('constants')
local claims = require('outbox.claims')
local keys = require('outbox.keys')
local obstacles = require('outbox.obstacles')
local parking = require('outbox.parking')
local script = require('outbox.script')
local suspects = require('outbox.suspects')
local webhook = require('outbox.webhook')
local writes = require('outbox.writes')

local state = constants.state

local WAITING_LISTED = 10

local function count_states(outbox, batch)
  local counts = {}
  for each = state.QUEUED, state.EXPIRED do counts[each] = redis.call('ZCARD', keys.state(outbox, each, batch)) end
  counts[state.SENDING] = batch == '' and redis.call('ZCARD', keys.leases(outbox)) or outbox.record.sending[batch] or 0
  counts[state.QUEUED] = counts[state.QUEUED] - counts[state.SENDING]
  return counts
end

-- The jobs sent since `time`, and how long ago the first of them was.
local function sent_since(outbox, time)
  local sent, from = keys.ended(outbox, state.SENT), '(' .. writes.digits(time)
  local first = redis.call('ZRANGE', sent, from, '+inf', 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')[2]
  return { redis.call('ZCOUNT', sent, from, '+inf'), outbox.now - (first or outbox.now) }
end

return script.of(function(outbox, request)
  local due, offers, oldest, lately = outbox.record.due, {}, outbox.now, outbox.now - request.lately
  for rank = constants.rank.URGENT, constants.rank.BULK do
    oldest = math.min(oldest, parking.due_since(outbox, rank) or oldest)
  end
  for i, token in ipairs(request.tokens) do
    local offer = claims.offer(outbox, token)
    local is_stuck = not offer.rank and math.max(unpack(due)) > 0
    offers[i], offer.halt = offer, offer.halt or is_stuck and suspects.halt_reason(outbox) or nil
  end
  return {
    states = count_states(outbox, request.batch), due = due, oldest_wait = outbox.now - oldest,
    sent_lately = sent_since(outbox, lately)[1], sent_in_backlog = sent_since(outbox, math.max(lately, oldest)),
    waiting = parking.list(outbox, WAITING_LISTED),
    offers = offers, held = outbox.record.held or false, obstacle = obstacles.latest(outbox),
    webhook = webhook.progress(outbox),
  }
end)
