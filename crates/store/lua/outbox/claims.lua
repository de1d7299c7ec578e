-- What is claimable, and claiming it. Dispatch and `ritmo status` both go by `claims.offer`.

local constants = require('constants')
local attempts = require('outbox.attempts')
local halts = require('outbox.halts')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local parking = require('outbox.parking')
local queue = require('outbox.queue')
local rules = require('outbox.rules')
local throttles = require('outbox.throttles')
local writes = require('outbox.writes')

local claims = {}

local state, call, gather = constants.state, writes.call, writes.gather
local URGENT, NORMAL, BULK = constants.rank.URGENT, constants.rank.NORMAL, constants.rank.BULK

-- A waiting bulk job gets one claim for this many that go to normal ones.
local BULK_SHARE = 9
-- After this long, a probe that has no result makes way for another.
local PROBE_LEASE = 15000
-- The messages of one claim, which must not hold Redis up.
local MOST_BYTES = 262144
-- The batches that one claim may find closed.
local MOST_PARKED = 50

-- Whether a bulk job is ready, and `bulk_gap` over within `lead`.
local function has_bulk(outbox, lead)
  return outbox.record.ready[BULK] > 0 and outbox.record.bulk_at <= outbox.now + (lead or 0)
end

local function best_rank(outbox)
  local ready = outbox.record.ready
  return ready[URGENT] > 0 and URGENT or ready[NORMAL] > 0 and NORMAL or has_bulk(outbox, outbox.lead) and BULK or nil
end

-- What a worker with this token could claim now: the `rank` to ask its permit with, or else the `wait`
-- after which time alone changes that. A halted account offers a probe, or one job as a trial.
function claims.offer(outbox, token)
  local record = outbox.record
  if record.held then return { trial = false } end
  local halt, rank = halts.of_token(outbox, token), best_rank(outbox)
  local offer = { halt = halt and halt.reason, trial = halt ~= nil and halt.trial }
  if halt and halt.at > outbox.now then
    offer.wait = halt.at - outbox.now
  elseif rank or (halt and not halt.trial) then
    offer.rank = rank or NORMAL
  elseif record.ready[BULK] > 0 then
    offer.wait = record.bulk_at - outbox.lead - outbox.now
  end
  return offer
end

-- The rank whose job goes next, when the best is `rank`.
local function rank_in_turn(outbox, rank)
  local record = outbox.record
  if rank == URGENT then return rank end
  local passed_over = rank == NORMAL and has_bulk(outbox)
  local yields = passed_over and record.skipped >= BULK_SHARE
  record.skipped = passed_over and not yields and record.skipped + 1 or 0
  return yields and BULK or rank
end

-- `closes` is the end of the job's sending hours, if it has any.
local function start_attempt(outbox, claim, job, best, closes)
  local attempt, record = claim.attempt, outbox.record
  local ends = job.expires > 0 and math.min(job.expires, closes or job.expires) or closes
  attempt.id = claim.id .. '.' .. writes.digits(#claim.jobs + 1)
  -- Lua makes room even for a field that is nil, so the rare ones come after.
  local claimed = { job = job.id, attempt = attempt.id, rank = best, body = false }
  claim.jobs[#claim.jobs + 1] = claimed
  if job.trace ~= '' then
    claimed.traceparent, claimed.waited = job.trace, outbox.now - math.max(job.due, job.updated)
  end
  if job.rank == BULK and record.bulk_at > outbox.now then claimed.wait = record.bulk_at - outbox.now end
  if ends then claimed.expires_in = ends - outbox.now end
  if job.notes and throttles.is_alone(outbox, job) then claimed.throttled_alone = true end
  attempts.add(job, attempt)
  if job.expires > 0 then gather(outbox, 'ZREM', keys.expiry(outbox), job.id) end
  if job.rank == BULK and claim.bulk_gap > 0 then
    claimed.starts_gap = true
    -- The gap counts from the hand-over, which the coordinator tells unless it dies first.
    record.bulk_from, record.bulk_gap, record.bulk_before = outbox.now, claim.bulk_gap, record.bulk_at
    record.bulk_at = math.max(outbox.now, record.bulk_at) + constants.LONGEST_AHEAD + claim.bulk_gap
  end
  gather(outbox, 'ZADD', keys.leases(outbox), claim.lease_end, job.id)
  gather(outbox, 'HSET', claim.out, attempt.id, job.id .. claim.stamp)
  jobs.set_state(outbox, job, state.SENDING)
end

-- For each of these jobs, whether its recipient has opted out.
local function find_opt_outs(outbox, ids)
  local recipients = {}
  for i = 1, #ids do recipients[i] = jobs.load(outbox, ids[i]).to end
  return redis.call('HMGET', keys.opt_outs(outbox), unpack(recipients))
end

-- Claims from the batch whose turn it is: one job, or as many as fit if nothing else is due a turn.
local function take_turn(outbox, claim, best)
  local record, rank = outbox.record, rank_in_turn(outbox, best)
  local batches = call(outbox, 'ZRANGE', keys.turns(outbox, rank), '0', '1')
  local opens, closes = rules.window(outbox, rank, batches[1])
  if opens > 0 then
    claim.parked = claim.parked + 1
    return parking.park(outbox, rank, batches[1], opens)
  end
  local alone = #batches == 1 and rank == best and not (rank == NORMAL and has_bulk(outbox))
    and not (rank == BULK and claim.bulk_gap > 0)
  local ready = keys.ready(outbox, rank, batches[1])
  local ids = call(outbox, 'ZRANGE', ready, '0', writes.digits(alone and claim.most - 1 or 0))
  jobs.fetch(outbox, ids)
  claim.most = claim.most - #ids
  local opted_out = record.has_opt_outs and rank ~= URGENT and find_opt_outs(outbox, ids)
  for i = 1, #ids do
    local job = jobs.load(outbox, ids[i])
    if opted_out and opted_out[i] then
      jobs.notes(job).opted_out = true
      queue.finish(outbox, job, state.CANCELLED)
    elseif job.expires > 0 and job.expires <= outbox.now then
      queue.finish(outbox, job, state.EXPIRED)
    elseif claim.bytes < MOST_BYTES then
      claim.bytes, record.ready[rank] = claim.bytes + job.size, record.ready[rank] - 1
      gather(outbox, 'ZREM', ready, job.id)
      start_attempt(outbox, claim, job, best, closes)
    end
  end
  if call(outbox, 'EXISTS', ready) == 1 then
    queue.give_turn(outbox, rank, batches[1], 'XX')
  else
    call(outbox, 'ZREM', keys.turns(outbox, rank), batches[1])
  end
end

local function is_late(outbox, claim)
  local found = redis.call('MGET', keys.session(outbox, claim.worker), keys.dropped(outbox, claim.id))
  return found[2] or claim.session < tonumber(found[1] or 0)
end

local function add_messages(outbox, claimed)
  local ids = {}
  for i = 1, #claimed do ids[i] = claimed[i].job end
  local bodies = jobs.bodies(outbox, ids)
  for i = 1, #claimed do claimed[i].body = bodies[i] end
end

-- Claims up to `claim.most` jobs, for as long as the offer is of `claim.rank` or better. Returns them,
-- or one probe, which has no job.
function claims.take(outbox, claim)
  local offer = claims.offer(outbox, claim.token)
  if not offer.rank or offer.rank > claim.rank or is_late(outbox, claim) then return {} end
  local halt = halts.of_token(outbox, claim.token)
  if halt and not halt.trial then
    halt.at, outbox.changed = outbox.now + PROBE_LEASE, true
    return { { attempt = claim.id, rank = offer.rank } }
  end

  claim.jobs, claim.bytes, claim.parked, claim.most = {}, 0, 0, halt and 1 or claim.most
  claim.attempt = attempts.new(outbox, claim.worker, halt ~= nil)
  claim.out, claim.lease_end = keys.out(outbox, claim.worker), writes.digits(outbox.now + claim.lease)
  claim.stamp = ' ' .. writes.digits(claim.session) .. ' ' .. outbox.now_digits
  local best = offer.rank
  while best and best <= claim.rank and claim.most > 0 and claim.bytes < MOST_BYTES and claim.parked < MOST_PARKED do
    take_turn(outbox, claim, best)
    best = best_rank(outbox)
  end
  if #claim.jobs == 0 then return {} end
  if halt then halt.at = outbox.now + claim.lease end
  queue.remind(outbox, outbox.now + claim.lease)
  add_messages(outbox, claim.jobs)
  return claim.jobs
end

-- A worker's attempts that have no result, each with its job, session and start.
function claims.open_at(outbox, worker)
  local out, open = call(outbox, 'HGETALL', keys.out(outbox, worker)), {}
  for at = 1, #out, 2 do
    local job, session, started = string.match(out[at + 1], '^(%d+) (%d+) (%d+)$')
    open[#open + 1] = { attempt = out[at], job = job, session = tonumber(session), started = tonumber(started) }
  end
  return open
end

return claims
