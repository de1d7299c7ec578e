-- Moves some of an outbox's jobs from format 1. Each call is whole, and any number may take turns.
-- The request is an `Identified` of `src/outbox/upgrade.rs`, and the reply an `Upgraded`.

local constants = require('constants')
local attempts = require('outbox.attempts')
local format_1 = require('outbox.format_1')
local history = require('outbox.history')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local lines = require('outbox.lines')
local message_ids = require('outbox.message_ids')
local queue = require('outbox.queue')
local script = require('outbox.script')
local writes = require('outbox.writes')

local state, call, gather = constants.state, writes.call, writes.gather

local JOBS_IN_A_CALL = 50
-- By then no coordinator of the old release is left to shut out.
local SHUT_OUT_SECONDS = '86400'

local function begin(outbox, old_key)
  local old, record = cmsgpack.unpack(redis.call('GET', old_key)), outbox.record
  for _, field in ipairs({ 'last_id', 'skipped', 'bulk_from', 'bulk_at', 'sent_at', 'failures', 'halts' }) do
    record[field] = old[field]
  end
  record.upgrading, record.upkeep_at = true, outbox.now
  -- Every old script starts by reading the record as a string, and so now fails before it writes.
  redis.call('DEL', old_key)
  redis.call('SADD', old_key, 'upgraded')
  local given = old_key .. ':keys'
  if redis.call('EXISTS', given) == 1 then redis.call('RENAME', given, keys.given(outbox)) end
end

local function move_attempts(outbox, prefix, old, job)
  for _, it in ipairs(old.attempts or {}) do
    job.attempts = job.attempts .. attempts.pack({
      id = it.id, worker = it.worker, retried_by = it.retried_by or '', started = it.started, ended = it.ended or 0,
      trial = it.trial, lapsed = it.lapsed, outcome = it.outcome or 0, status = it.status or 0, code = it.code or '',
      message_id = it.message_id or '',
    })
    message_ids.add(outbox, job, it.message_id or '')
    if (not it.outcome or it.lapsed) and redis.call('HDEL', prefix .. 'out:' .. it.worker, it.id) == 1 then
      local entry = string.format('%s %d %d', job.id, it.session, it.started)
      gather(outbox, 'HSET', keys.out(outbox, it.worker), it.id, entry)
    end
  end
end

-- Takes a job out of an old set. Returns its score there, if it had one.
local function take(outbox, key, id)
  local score = redis.call('ZSCORE', key, id)
  gather(outbox, 'ZREM', key, id)
  return tonumber(score)
end

local function place(outbox, prefix, old, job)
  if old.due then lines.join(outbox, job, old.due) end
  if old.state == state.SENDING then
    queue.schedule(outbox, keys.leases(outbox), job, take(outbox, prefix .. 'leases', job.id))
  elseif old.state == state.QUEUED then
    if old.expires then queue.schedule(outbox, keys.expiry(outbox), job, job.expires) end
    local from = take(outbox, prefix .. 'delayed', job.id)
    -- Only the head of a line waits out a backoff, and one person's two lines have now become one.
    if job.before ~= '' then from = nil end
    if from then queue.schedule(outbox, keys.delayed(outbox, job.rank), job, from) else queue.wake(outbox, job) end
  elseif jobs.FINISHED[old.state] then
    queue.schedule(outbox, keys.ended(outbox, old.state), job, take(outbox, prefix .. 'ended:' .. old.state, job.id))
  end
end

local function erase(outbox, prefix, old)
  local batch = old.batch and ':' .. old.batch or ''
  gather(outbox, 'ZREM', prefix .. 'state:' .. old.state, old.id)
  if old.batch then gather(outbox, 'ZREM', prefix .. 'state:' .. old.state .. batch, old.id) end
  if old.due then
    gather(outbox, 'ZREM', prefix .. 'due:' .. old.rank, old.id)
    gather(outbox, 'ZREM', prefix .. 'ready:' .. old.rank .. batch, old.id)
  end
  redis.call('ZREM', prefix .. 'to:' .. old.to, old.id)
  redis.call('DEL', prefix .. 'job:' .. old.id, prefix .. 'body:' .. old.id)
end

local function read(prefix, id)
  local packed = redis.call('GET', prefix .. 'job:' .. id)
  return packed and cmsgpack.unpack(packed)
end

local function move(outbox, prefix, old, to)
  local body = redis.call('GET', prefix .. 'body:' .. old.id)
  local expires = old.expires and math.max(old.expires, 1)
  local message = { to = to, rank = old.rank, traceparent = old.trace, expires = expires }
  local job = jobs.add(outbox, old.id, old.key, old.batch or '', message, body, old.created)
  job.notes = {
    not_before = old.not_before, cancelled = old.cancelled, retried_by = old.retried_by, retry_id = old.retry_id,
  }
  jobs.set_state(outbox, job, old.state)
  job.updated, job.spent = old.updated, old.spent or 0
  move_attempts(outbox, prefix, old, job)
  place(outbox, prefix, old, job)
  erase(outbox, prefix, old)
end

-- Moves one job for each of these. One that stands in a line goes after those before it.
local function move_for(outbox, prefix, ids, identities)
  for _, id in ipairs(ids) do
    local old = read(prefix, id)
    if old and old.due then
      local head = redis.call('ZPOPMIN', prefix .. 'line:' .. old.rank .. ':' .. old.to)[1]
      old = head == id and old or read(prefix, head)
    end
    if old then move(outbox, prefix, old, identities[old.to]) end
  end
end

-- Those of these jobs whose recipient's identity has yet to be given.
local function unidentified(prefix, ids, identities)
  local found = {}
  for _, id in ipairs(ids) do
    local old = read(prefix, id)
    if old and not identities[old.to] then
      local body = redis.call('GET', prefix .. 'body:' .. id)
      found[#found + 1] = {
        id = tonumber(id), batch = old.batch or '', created = old.created, to = old.to, body = body,
      }
    end
  end
  return found
end

return script.of(function(outbox, request)
  if not format_1.remains(outbox) then return { done = true } end
  local old_key = format_1.key(outbox)
  local prefix = old_key .. ':'
  outbox.changed = true
  if not outbox.record.upgrading then begin(outbox, old_key) end
  history.restore(outbox, request.history, request.history_lasts)
  for its_state = state.QUEUED, state.EXPIRED do
    local ids = call(outbox, 'ZRANGE', prefix .. 'state:' .. its_state, 0, JOBS_IN_A_CALL - 1)
    local unknown = unidentified(prefix, ids, request.identities)
    if #unknown == 0 then move_for(outbox, prefix, ids, request.identities) end
    if #ids > 0 then return { unidentified = unknown } end
  end
  redis.call('UNLINK', prefix .. 'expiry', prefix .. 'turns:1', prefix .. 'turns:2', prefix .. 'turns:3')
  redis.call('EXPIRE', old_key, SHUT_OUT_SECONDS)
  outbox.record.upgrading, outbox.news = nil, true
  return { done = true }
end, true)
