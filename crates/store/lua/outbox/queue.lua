-- Moves jobs into and out of the queue. Only the head of a line is ready, in the set of its batch,
-- and batches with ready jobs take turns.

local constants = require('constants')
local events = require('outbox.events')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local lines = require('outbox.lines')
local writes = require('outbox.writes')

local queue = {}

local state, call, gather = constants.state, writes.call, writes.gather

local ENDED = {}
for name, its_state in pairs(state) do ENDED[its_state] = constants.event['JOB_' .. name] end

queue.remind = require('outbox.remind')

function queue.schedule(outbox, key, job, time)
  gather(outbox, 'ZADD', key, time == outbox.now and outbox.now_digits or writes.digits(time), job.id)
  queue.remind(outbox, time)
end

-- Gives a batch the last turn. With 'NX', one that has a turn keeps it.
function queue.give_turn(outbox, rank, batch, condition)
  outbox.record.turn = outbox.record.turn + 1
  call(outbox, 'ZADD', keys.turns(outbox, rank), condition, writes.digits(outbox.record.turn), batch)
end

-- See `outbox.parking`.
local function is_parked(outbox, job)
  return call(outbox, 'ZSCORE', keys.parked(outbox, job.rank), job.batch)
end

function queue.make_ready(outbox, job)
  local ready = keys.ready(outbox, job.rank, job.batch)
  local refusals = job.notes and job.notes.refusals
  local place = refusals and refusals.behind or job.id
  if outbox.record.parked and is_parked(outbox, job) then
    gather(outbox, 'ZADD', ready, place, job.id)
    return lines.note_crossing(outbox, job, job.after ~= '' and jobs.load(outbox, job.after))
  end
  if not writes.is_gathering(outbox, 'ZADD', ready) then queue.give_turn(outbox, job.rank, job.batch, 'NX') end
  gather(outbox, 'ZADD', ready, place, job.id)
  outbox.record.ready[job.rank] = outbox.record.ready[job.rank] + 1
end

-- Lets a queued job be claimed, once those before it in its line have ended.
function queue.wake(outbox, job)
  if job.due == 0 then lines.join(outbox, job) end
  if job.before == '' then queue.make_ready(outbox, job) end
end

-- Ends a queued job's wait for its turn, or for its time.
function queue.withdraw(outbox, job)
  gather(outbox, 'ZREM', keys.delayed(outbox, job.rank), job.id)
  local ready = keys.ready(outbox, job.rank, job.batch)
  if call(outbox, 'ZREM', ready, job.id) == 0 or outbox.record.parked and is_parked(outbox, job) then return end
  outbox.record.ready[job.rank] = outbox.record.ready[job.rank] - 1
  if call(outbox, 'EXISTS', ready) == 0 then call(outbox, 'ZREM', keys.turns(outbox, job.rank), job.batch) end
end

-- Takes a job out of whatever holds it in its present state, but for its line.
local function unhook(outbox, job)
  if job.state == state.SENDING then
    gather(outbox, 'ZREM', keys.leases(outbox), job.id)
  elseif job.state == state.QUEUED then
    if job.expires > 0 then gather(outbox, 'ZREM', keys.expiry(outbox), job.id) end
    queue.withdraw(outbox, job)
  end
end

function queue.finish(outbox, job, new)
  unhook(outbox, job)
  local head = job.due > 0 and lines.leave(outbox, job)
  -- An upgrade joins the lines of one person's two numbers, each of which may have had a job under way.
  if head and head.state == state.QUEUED then queue.make_ready(outbox, head) end
  if jobs.FINISHED[new] then gather(outbox, 'ZADD', keys.ended(outbox, new), outbox.now_digits, job.id) end
  -- The event also has upkeep run once the retention has passed.
  events.of_job(outbox, job, ENDED[new])
  jobs.set_state(outbox, job, new)
end

-- Queues a job, claimable from `from`. One that was being sent keeps its place at the head of its line.
function queue.add(outbox, job, from)
  if job.notes and job.notes.cancelled then return queue.finish(outbox, job, state.CANCELLED) end
  unhook(outbox, job)
  jobs.set_state(outbox, job, state.QUEUED)
  if job.expires > 0 then queue.schedule(outbox, keys.expiry(outbox), job, job.expires) end
  if from > outbox.now then
    queue.schedule(outbox, keys.delayed(outbox, job.rank), job, from)
  else
    queue.wake(outbox, job)
  end
end

return queue
