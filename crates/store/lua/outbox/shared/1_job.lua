-- An account's outbox. KEYS[1] holds its counters and halts, and is the prefix of all its other keys.
-- ARGV[1] is the account's name. Times are whole milliseconds.

local prefix, now = KEYS[1] .. ':', math.floor(clock)
local NEVER = 2 ^ 52

-- `ritmo.v1.JobState`
local QUEUED, SENDING, SENT, FAILED, UNKNOWN, CANCELLED, EXPIRED = 1, 2, 3, 4, 5, 6, 7
-- The states that go after the retention. Failed and unknown jobs wait for a person.
local FINISHED = { [SENT] = true, [CANCELLED] = true, [EXPIRED] = true }
local URGENT, NORMAL, BULK = 1, 2, 3

local stored = call('GET', KEYS[1])
local outbox = stored and cmsgpack.unpack(stored) or {
  last_id = now, -- ids start from the clock, so that one from before a wipe names no later job
  turn = 0, -- orders batches, and the jobs of one recipient
  ready = { 0, 0, 0 }, -- claimable jobs, by priority
  skipped = 0, -- normal jobs claimed while a bulk one waited
  bulk_from = 0, bulk_at = 0, -- the start and the end of `bulk_gap`
  sent_at = 0, -- the last 2xx
  failures = 0, -- in a row
  halts = {}, -- by token fingerprint, or '*' for the whole account
  upkeep_at = NEVER,
}
local news = false -- whether other coordinators should look again

local function text(number)
  return string.format('%d', number)
end
local NOW = text(now)

local function next_turn()
  outbox.turn = outbox.turn + 1
  return text(outbox.turn)
end

local function remind(time)
  if time < outbox.upkeep_at then outbox.upkeep_at, news = time, true end
end

local jobs_by_id, changed = {}, {}

-- Reads jobs in one command, for `load_job` to find.
local function fetch_jobs(ids)
  local keys = {}
  for i, id in ipairs(ids) do keys[i] = prefix .. 'job:' .. id end
  for i, job in ipairs(#keys > 0 and redis.call('MGET', unpack(keys)) or keys) do
    if jobs_by_id[ids[i]] == nil then jobs_by_id[ids[i]] = job and cmsgpack.unpack(job) end
  end
end

local function load_job(id)
  if jobs_by_id[id] == nil then fetch_jobs({ id }) end
  return jobs_by_id[id]
end

local function save_job(job)
  jobs_by_id[job.id], changed[job.id] = job, job
end

local DIGIT = { '1', '2', '3', '4', '5', '6', '7' }

-- Names a family of keys by a digit, and perhaps a batch. Each name is built once.
local function family(word)
  local names = {}
  return function(digit, batch)
    names[digit] = names[digit] or {}
    local name = names[digit][batch or ''] or prefix .. word .. DIGIT[digit] .. (batch and ':' .. batch or '')
    names[digit][batch or ''] = name
    return name
  end
end

local state_key, ended_key = family('state:'), family('ended:')

local function unindex(job)
  gather('ZREM', state_key(job.state), job.id)
  if job.batch then gather('ZREM', state_key(job.state, job.batch), job.id) end
  if FINISHED[job.state] then gather('ZREM', ended_key(job.state), job.id) end
end

local function set_state(job, state)
  if job.state then unindex(job) end
  job.state, job.updated = state, now
  gather('ZADD', state_key(state), job.id, job.id)
  if job.batch then gather('ZADD', state_key(state, job.batch), job.id, job.id) end
  if FINISHED[state] then
    gather('ZADD', ended_key(state), NOW, job.id)
    remind(now + 1000) -- only upkeep knows the retention
  end
end

-- Writes all that changed, and any further `strings` (keys and values in turn).
-- Always writes, even after a replay that changed nothing: WAIT covers only a connection's own writes.
local function commit(strings)
  strings = strings or {}
  strings[#strings + 1], strings[#strings + 2] = KEYS[1], cmsgpack.pack(outbox)
  for id, job in pairs(changed) do
    strings[#strings + 1], strings[#strings + 2] = prefix .. 'job:' .. id, cmsgpack.pack(job)
  end
  send_all()
  redis.call('MSET', unpack(strings))
  if news then call('PUBLISH', 'ritmo:v1:outbox', ARGV[1]) end
end
