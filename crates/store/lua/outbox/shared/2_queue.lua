-- The queue. A job that is due stands in the line of its recipient and priority until it ends. Only
-- the head of a line is ready, in the set of its batch; batches with ready jobs take turns.

local function line_key(job)
  return prefix .. 'line:' .. DIGIT[job.rank] .. ':' .. job.to
end

local ready_key, turns_key = family('ready:'), family('turns:')
local due_key = family('due:') -- all jobs that stand in a line, by when they joined it

local function offer(job)
  local ready = ready_key(job.rank, job.batch)
  -- A batch that this script has just added to already has its turn.
  if not (gathered[ready] and gathered[ready][1] == 'ZADD') then
    call('ZADD', turns_key(job.rank), 'NX', next_turn(), job.batch or '')
  end
  gather('ZADD', ready, job.id, job.id)
  outbox.ready[job.rank], news = outbox.ready[job.rank] + 1, true
end

local function join_line(job)
  job.due = now
  gather('ZADD', due_key(job.rank), NOW, job.id)
  local line = line_key(job)
  redis.call('ZADD', line, next_turn(), job.id)
  if redis.call('ZCARD', line) == 1 then offer(job) end
end

local function leave_line(job)
  local line = line_key(job)
  local first = redis.call('ZRANGE', line, '0', '1')
  job.due = nil
  redis.call('ZREM', line, job.id)
  gather('ZREM', due_key(job.rank), job.id)
  if first[1] == job.id and first[2] then offer(load_job(first[2])) end
end

local function schedule(set, job, time)
  gather('ZADD', prefix .. set, text(time), job.id)
  remind(time)
end

-- Takes a job out of whatever holds it in its present state, but for its line.
local function release(job)
  if job.state == SENDING then
    gather('ZREM', prefix .. 'leases', job.id)
  elseif job.state == QUEUED then
    gather('ZREM', prefix .. 'delayed', job.id)
    if job.expires then gather('ZREM', prefix .. 'expiry', job.id) end
    local ready = ready_key(job.rank, job.batch)
    if call('ZREM', ready, job.id) == 1 then
      outbox.ready[job.rank] = outbox.ready[job.rank] - 1
      if call('EXISTS', ready) == 0 then call('ZREM', turns_key(job.rank), job.batch or '') end
    end
  end
end

local function finish(job, state)
  release(job)
  if job.due then leave_line(job) end
  set_state(job, state)
end

-- Queues a job, claimable from `from`. One that was being sent keeps its place at the head of its line.
local function queue(job, from)
  if job.cancelled then return finish(job, CANCELLED) end
  release(job)
  set_state(job, QUEUED)
  if job.expires then schedule('expiry', job, job.expires) end
  if from > now then
    schedule('delayed', job, from)
  elseif job.due then
    offer(job)
  else
    join_line(job)
  end
end
