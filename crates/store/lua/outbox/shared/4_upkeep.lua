-- What time alone does to jobs, in batches small enough never to hold Redis up.

local function forget(job)
  -- While its batch is still going out, its key must go on stopping a rerun of the file.
  if job.batch and job.state == SENT then
    local oldest = call('ZRANGE', state_key(QUEUED, job.batch), '0', '0')[1]
    if oldest and load_job(oldest).created <= job.updated then return gather('ZADD', ended_key(SENT), NOW, job.id) end
  end
  unindex(job)
  call('ZREM', prefix .. 'to:' .. job.to, job.id)
  gather('HDEL', prefix .. 'keys', job.key)
  changed[job.id] = nil
  call('DEL', prefix .. 'job:' .. job.id, prefix .. 'body:' .. job.id)
end

local function lapse(job)
  local attempt = job.attempts[#job.attempts].id
  end_attempt(job, { attempt = attempt, outcome = UNANSWERED, status = 0, code = 'lease_ran_out', lapsed = true })
end

local function expire(job)
  finish(job, EXPIRED)
  save_job(job)
end

local function wake(job)
  call('ZREM', prefix .. 'delayed', job.id)
  if job.due then return offer(job) end
  join_line(job)
  save_job(job)
end

-- Returns whether anything was due.
local function upkeep(retention)
  if now < outbox.upkeep_at then return false end
  local room, next_at = 60, NEVER
  local function sweep(key, after, slack, act)
    for _, id in ipairs(call('ZRANGE', key, '-inf', text(now - after), 'BYSCORE', 'LIMIT', '0', text(room))) do
      act(load_job(id))
      room = room - 1
    end
    local first = call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
    if first then next_at = math.min(next_at, first + after <= now and now or first + after + slack) end
  end
  sweep(prefix .. 'leases', 0, 0, lapse)
  sweep(prefix .. 'expiry', 0, 0, expire)
  sweep(prefix .. 'delayed', 0, 0, wake)
  for _, state in ipairs({ SENT, CANCELLED, EXPIRED }) do
    sweep(ended_key(state), retention, 1000, forget)
  end
  -- At least hourly while anything is kept, in case the retention is shortened.
  outbox.upkeep_at = next_at < NEVER and math.min(next_at, now + 3600000) or NEVER
  return true
end

-- What a coordinator needs to dispatch: claimable jobs by priority, the time to the next upkeep and
-- to the end of `bulk_gap`, and the halts as { scope, reason, time to the next step, trial }.
local function view()
  local halts = {}
  for scope, halt in pairs(outbox.halts) do
    if not is_forgotten(scope, halt) then
      halts[#halts + 1] = { scope, halt.reason, math.max(0, halt.at - now), halt.trial and 1 or 0 }
    end
  end
  return { outbox.ready, math.max(0, outbox.upkeep_at - now), math.max(0, outbox.bulk_at - now), halts }
end
