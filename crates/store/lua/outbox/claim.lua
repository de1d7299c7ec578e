-- Gives a worker the best jobs. A halted account gives a probe instead, or one job as a trial.
--
-- ARGV  account, retention, worker, session, token fingerprint, claim id, most jobs, lease, bulk_gap
-- Returns the view, whether to probe, and for each job: id, attempt id, body, traceparent, how long
-- it has waited, and how long until it expires.

local worker, session, token = ARGV[3], tonumber(ARGV[4]), ARGV[5]
local most, lease, bulk_gap = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local KEPT_ATTEMPTS, PROBE_LEASE, BULK_SHARE = 20, 15000, 9
local MOST_BYTES = 100000 -- must reach the worker while the permits are fresh

local function best_rank()
  local bulk = outbox.ready[BULK] > 0 and outbox.bulk_at <= now
  if outbox.ready[URGENT] > 0 then return URGENT end
  if outbox.ready[NORMAL] > 0 and not (bulk and outbox.skipped >= BULK_SHARE) then
    outbox.skipped = bulk and outbox.skipped + 1 or 0
    return NORMAL
  end
  outbox.skipped = 0
  return bulk and BULK or nil
end

local function start_attempt(job, id, trial)
  job.attempts = job.attempts or {}
  if #job.attempts == KEPT_ATTEMPTS then table.remove(job.attempts, 1) end
  table.insert(job.attempts,
    { id = id, worker = worker, session = session, started = now, trial = trial, retried_by = job.retried_by })
  job.retried_by = nil
  if job.expires then gather('ZREM', prefix .. 'expiry', job.id) end
  if job.rank == BULK then outbox.bulk_from, outbox.bulk_at = now, now + bulk_gap end
  schedule('leases', job, now + lease)
  gather('HSET', out_key(worker), id, job.id)
  set_state(job, SENDING)
  save_job(job)
end

upkeep(tonumber(ARGV[2]))
local halt, probe, claimed, bytes = halt_for(token), 0, {}, 0
if session < tonumber(call('GET', fence_key(worker)) or 0) or (halt and halt.at > now) then
  most = 0
elseif halt and halt.trial then
  most = 1
elseif halt then
  most, probe, halt.at = 0, 1, now + PROBE_LEASE
end

-- Claims from the batch whose turn it is: one job, or as many as fit if nothing else is due a turn.
local function take_turn(rank)
  local batches = call('ZRANGE', turns_key(rank), '0', '1')
  local alone = #batches == 1 and (rank ~= NORMAL or outbox.ready[BULK] == 0) and (rank ~= BULK or bulk_gap == 0)
  local ready = ready_key(rank, batches[1] ~= '' and batches[1] or nil)
  local ids = call('ZRANGE', ready, '0', text(alone and most - 1 or 0))
  fetch_jobs(ids)
  for _, id in ipairs(ids) do
    local job = load_job(id)
    most = most - 1
    if job.expires and job.expires <= now then
      expire(job)
    elseif bytes < MOST_BYTES then
      local attempt, body = ARGV[6] .. '.' .. text(#claimed + 1), redis.call('GET', prefix .. 'body:' .. id)
      claimed[#claimed + 1] =
        { id, attempt, body, job.trace or '', now - math.max(job.due, job.updated), (job.expires or NEVER) - now }
      bytes, outbox.ready[rank] = bytes + #body, outbox.ready[rank] - 1
      gather('ZREM', ready, id)
      start_attempt(job, attempt, halt and true)
      if halt then halt.at = now + lease end
    end
  end
  if call('EXISTS', ready) == 1 then
    call('ZADD', turns_key(rank), next_turn(), batches[1])
  else
    call('ZREM', turns_key(rank), batches[1])
  end
end

while most > 0 and bytes < MOST_BYTES do
  local rank = best_rank()
  if not rank then break end
  take_turn(rank)
end
commit()
return { view(), probe, claimed }
