-- How a job is stored, and the indexes by state. Times are whole milliseconds, and 0 means none.

local state = require('constants').state
local keys = require('outbox.keys')
local writes = require('outbox.writes')

local jobs = {}

local gather, QUEUED, SENDING = writes.gather, state.QUEUED, state.SENDING

-- The states that go after the retention. Failed and unknown jobs wait for a person.
jobs.FINISHED = { [state.SENT] = true, [state.CANCELLED] = true, [state.EXPIRED] = true }

local LAYOUT = '<BBI4I4dddssssHc0Hc0I4c0Hc0'
local ORIGIN = '<dHc0'

-- A job has 16 fields, since Lua doubles a table's size for the 17th.
local function unpack_job(id, packed)
  local its_state, rank, spent, size, updated, due, expires, to, before, after, trace, origin, batch, attempts, notes =
    struct.unpack(LAYOUT, packed)
  return {
    id = id, batch = batch, to = to, rank = rank, trace = trace,
    origin = origin, -- see `jobs.origin`
    size = size, -- of its body
    state = its_state, updated = updated, expires = expires,
    due = due, before = before, after = after, -- its place in its line
    attempts = attempts, spent = spent,
    notes = notes ~= '' and cmsgpack.unpack(notes), -- what few jobs have: see `jobs.notes`
  }
end

local function pack_job(job)
  local notes = job.notes and next(job.notes) and cmsgpack.pack(job.notes) or ''
  return struct.pack(LAYOUT, job.state, job.rank, job.spent, job.size, job.updated, job.due, job.expires, job.to,
    job.before, job.after, job.trace, #job.origin, job.origin, #job.batch, job.batch, #job.attempts, job.attempts,
    #notes, notes)
end

-- Makes a job, which has no state yet. `message` has its to, rank and traceparent, and may have
-- `not_before` and `expires`.
function jobs.add(outbox, id, key, batch, message, body, created)
  local job = {
    id = id, batch = batch, to = message.to, rank = message.rank, trace = message.traceparent or '',
    origin = struct.pack(ORIGIN, created, #key, key), size = #body, state = false, updated = created,
    expires = message.expires or 0, due = 0, before = '', after = '', attempts = '', spent = 0,
    notes = message.not_before and { not_before = message.not_before } or false,
  }
  gather(outbox, 'HSET', keys.bodies(outbox, id), id, body)
  gather(outbox, 'ZADD', keys.recipients(outbox), '0', job.to .. id)
  outbox.loaded[id] = job
  jobs.save(outbox, job)
  return job
end

-- When a job was queued, and its caller's key.
function jobs.origin(job)
  local created, key = struct.unpack(ORIGIN, job.origin)
  return created, key
end

-- Holds `not_before`, `cancelled`, `opted_out`, `retried_by`, `retry_id`, and the `refusals` of `outbox.blame`.
-- `outbox.receipts` adds `receipts` and `early`, and a person's verdict `resolved_by`.
function jobs.notes(job)
  job.notes = job.notes or {}
  return job.notes
end

-- The values of these ids in a family of hashes, with one command for each run of ids that share a hash.
local function read(outbox, key_of, ids)
  local values, first, key = {}, 1, key_of(outbox, ids[1])
  for last = 1, #ids do
    local next_key = ids[last + 1] and key_of(outbox, ids[last + 1])
    if next_key ~= key then
      local found = writes.call(outbox, 'HMGET', key, unpack(ids, first, last))
      for i = first, last do values[i] = found[i - first + 1] end
      first, key = last + 1, next_key
    end
  end
  return values
end

-- The messages of one or more jobs.
function jobs.bodies(outbox, ids)
  return read(outbox, keys.bodies, ids)
end

-- Reads jobs in few commands, for `jobs.load` to find.
function jobs.fetch(outbox, ids)
  if #ids == 0 then return end
  local found, loaded = read(outbox, keys.jobs, ids), outbox.loaded
  for i = 1, #ids do
    local id = ids[i]
    if loaded[id] == nil then loaded[id] = found[i] and unpack_job(id, found[i]) end
  end
end

function jobs.load(outbox, id)
  local job = outbox.loaded[id]
  if job ~= nil then return job end
  jobs.fetch(outbox, { id })
  return outbox.loaded[id]
end

function jobs.save(outbox, job)
  outbox.saved[job.id], outbox.changed = job, true
end

function jobs.write_saved(outbox)
  for id, job in pairs(outbox.saved) do gather(outbox, 'HSET', keys.jobs(outbox, id), id, pack_job(job)) end
end

local function count_sending(outbox, job, change)
  local sending = outbox.record.sending
  local count = (sending[job.batch] or 0) + change
  sending[job.batch] = count > 0 and count or nil
end

local function unindex(outbox, job, index)
  gather(outbox, 'ZREM', keys.state(outbox, index), job.id)
  if job.batch ~= '' then gather(outbox, 'ZREM', keys.state(outbox, index, job.batch), job.id) end
  if jobs.FINISHED[index] then gather(outbox, 'ZREM', keys.ended(outbox, index), job.id) end
end

function jobs.set_state(outbox, job, new)
  local from, to = job.state, new
  -- A claim leaves a job in the index of the queued, which saves a third of the writes to indexes.
  if from == SENDING then
    from = QUEUED
    count_sending(outbox, job, -1)
  end
  if to == SENDING then
    to = QUEUED
    count_sending(outbox, job, 1)
  end
  if from ~= to then
    if from then unindex(outbox, job, from) end
    gather(outbox, 'ZADD', keys.state(outbox, to), job.id, job.id)
    if job.batch ~= '' then gather(outbox, 'ZADD', keys.state(outbox, to, job.batch), job.id, job.id) end
  end
  job.state, job.updated = new, outbox.now
  jobs.save(outbox, job)
end

function jobs.delete(outbox, job)
  unindex(outbox, job, job.state)
  gather(outbox, 'ZREM', keys.recipients(outbox), job.to .. job.id)
  gather(outbox, 'HDEL', keys.given(outbox), select(2, jobs.origin(job)))
  outbox.loaded[job.id], outbox.saved[job.id] = false, nil
  gather(outbox, 'HDEL', keys.jobs(outbox, job.id), job.id)
  gather(outbox, 'HDEL', keys.bodies(outbox, job.id), job.id)
end

return jobs
