-- One step of each account's dispatch: takes results, does the upkeep that is due, and claims.
--
-- The request is a `Dispatch` of `src/outbox/step.rs`, and the reply a `Dispatched`.

local outcome = require('constants').outcome
local claims = require('outbox.claims')
local halts = require('outbox.halts')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local marks = require('outbox.marks')
local obstacles = require('outbox.obstacles')
local receipts = require('outbox.receipts')
local script = require('outbox.script')
local upkeep = require('outbox.upkeep')
local webhook = require('outbox.webhook')
local writes = require('outbox.writes')

-- The jobs that upkeep may touch in one call, shared among its accounts.
local UPKEEP_ROOM = 60
-- No claim is on its way to Redis for this many seconds.
local FENCE_LASTS = '3600'

-- Returns the outcome that the result gave its attempt, or 0 for a repeat or a probe.
local function settle(outbox, result)
  if result.job == '' then halts.judge_probe(outbox, result) end
  local job = result.job ~= '' and jobs.load(outbox, result.job)
  local attempt = job and receipts.settle(outbox, job, result)
  if not attempt then return 0 end
  halts.judge_send(outbox, attempt, result)
  if result.lost then outbox.lost[#outbox.lost + 1] = attempt.id end
  return result.outcome
end

local function settle_all(outbox, results)
  local ids, ended = {}, {}
  for i = 1, #results do ids[i] = results[i].job end
  jobs.fetch(outbox, ids)
  for i = 1, #results do ended[i] = settle(outbox, results[i]) end
  return ended
end

-- Undoes a claim whose reply was lost, or refuses it if it has yet to arrive.
local function drop(outbox, claim)
  redis.call('SET', keys.dropped(outbox, claim.id), '', 'EX', FENCE_LASTS)
  for _, open in ipairs(claims.open_at(outbox, claim.worker)) do
    if string.match(open.attempt, '^[^.]*') == claim.id then
      open.outcome, open.recalled, open.token = outcome.RETURNED, true, claim.token
      open.status, open.code, open.message_id = 0, '', ''
      settle(outbox, open)
    end
  end
end

-- Refuses further claims for a worker's earlier sessions. Returns the attempts that those left open.
local function begin_session(outbox, session)
  local key, earlier = keys.session(outbox, session.worker), {}
  if session.number > tonumber(redis.call('GET', key) or 0) then
    redis.call('SET', key, writes.digits(session.number), 'EX', FENCE_LASTS)
  end
  for _, open in ipairs(claims.open_at(outbox, session.worker)) do
    -- The results of attempts from before Redis went back in time may be among what it lost.
    if open.session < session.number and open.started > (outbox.record.went_back_at or 0) then
      earlier[#earlier + 1] = open
    end
  end
  return earlier
end

return script.of(function(outbox, step, call)
  local record, reply = outbox.record, { open = {}, offers = {} }
  outbox.lead = step.lead
  if step.gap_began and record.bulk_at ~= record.bulk_before then
    record.bulk_at, outbox.changed, outbox.news = outbox.now + record.bulk_gap, true, true
  end
  -- An account with neither an outbox nor a worker may have been purged, and a late result leaves it so.
  local is_unused = outbox.is_new and #step.tokens == 0
  reply.ended = is_unused and {} or settle_all(outbox, step.results)
  for _, claim in ipairs(step.dropped) do drop(outbox, claim) end
  for i, session in ipairs(step.sessions) do reply.open[i] = begin_session(outbox, session) end
  upkeep.run(outbox, step.retention, math.ceil(UPKEEP_ROOM / #call.keys))
  reply.claimed = step.claim and claims.take(outbox, step.claim) or {}
  if #reply.ended + #reply.claimed > 0 then marks.advance(outbox, 'sends') end
  halts.announce_spell(outbox)
  -- The commit calls for a coordinator to post, in case the last call was lost.
  if webhook.is_due(outbox) then outbox.changed = true end

  if step.obstacle then obstacles.note(outbox, step.obstacle) end
  reply.unanswered_elsewhere = obstacles.share_unanswered(outbox, step.unanswered)
  for i, token in ipairs(step.tokens) do reply.offers[i] = claims.offer(outbox, token) end
  reply.held, reply.doubt, reply.next_upkeep = record.held or false, record.doubt, record.upkeep_at - outbox.now
  if outbox.is_new then outbox.changed = not is_unused and (outbox.changed or reply.held) end
  return reply
end)
