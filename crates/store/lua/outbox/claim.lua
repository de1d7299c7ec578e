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

local function pop(rank)
  local batch = call('ZPOPMIN', turns_key(rank))[1]
  local id = call('ZPOPMIN', ready_key(rank, batch))[1]
  if call('EXISTS', ready_key(rank, batch)) == 1 then call('ZADD', turns_key(rank), next_turn(), batch) end
  outbox.ready[rank] = outbox.ready[rank] - 1
  return load_job(id)
end

local function start_attempt(job, id, trial)
  job.attempts = job.attempts or {}
  if #job.attempts == KEPT_ATTEMPTS then table.remove(job.attempts, 1) end
  table.insert(job.attempts,
    { id = id, worker = worker, session = session, started = now, trial = trial, retried_by = job.retried_by })
  job.retried_by = nil
  if job.expires then call('ZREM', prefix .. 'expiry', job.id) end
  if job.rank == BULK then outbox.bulk_at = now + bulk_gap end
  schedule('leases', job, now + lease)
  call('HSET', out_key(worker), id, job.id)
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

for n = 1, most do
  local rank = bytes < MOST_BYTES and best_rank()
  if not rank then break end
  local job = pop(rank)
  if job.expires and job.expires <= now then
    expire(job)
  else
    local id, body = ARGV[6] .. '.' .. text(n), call('GET', prefix .. 'body:' .. job.id)
    local waited = now - math.max(job.due, job.updated)
    start_attempt(job, id, halt and true)
    if halt then halt.at = now + lease end
    claimed[#claimed + 1] = { job.id, id, body, job.trace or '', waited, (job.expires or NEVER) - now }
    bytes = bytes + #body
  end
end
commit()
return { view(), probe, claimed }
