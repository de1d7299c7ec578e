-- What time alone does to jobs, in batches small enough never to hold Redis up.

local constants = require('constants')
local attempts = require('outbox.attempts')
local batches = require('outbox.batches')
local early = require('outbox.early')
local events = require('outbox.events')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local message_ids = require('outbox.message_ids')
local parking = require('outbox.parking')
local queue = require('outbox.queue')
local receipts = require('outbox.receipts')
local suspects = require('outbox.suspects')
local writes = require('outbox.writes')

local upkeep = {}

local rank, state, call = constants.rank, constants.state, writes.call

-- Jobs that pass their retention within this long of each other go together.
local FORGET_TOGETHER = 1000

local function forget(outbox, job)
  -- While its batch is still going out, its key must go on stopping a rerun of the file.
  if job.batch ~= '' and job.state == state.SENT then
    local oldest = call(outbox, 'ZRANGE', keys.state(outbox, state.QUEUED, job.batch), '0', '0')[1]
    if oldest and jobs.origin(jobs.load(outbox, oldest)) <= job.updated then
      return writes.gather(outbox, 'ZADD', keys.ended(outbox, state.SENT), outbox.now_digits, job.id)
    end
  end
  message_ids.forget(outbox, job)
  jobs.delete(outbox, job)
end

local function lapse(outbox, job)
  local list = attempts.of(job)
  receipts.settle(outbox, job, {
    attempt = list[#list].id, outcome = constants.outcome.UNKNOWN, status = 0, code = 'lease_ran_out', message_id = '',
    lapsed = true,
  })
end

local function expire(outbox, job)
  queue.finish(outbox, job, state.EXPIRED)
end

local function wake(outbox, job)
  writes.gather(outbox, 'ZREM', keys.delayed(outbox, job.rank), job.id)
  queue.wake(outbox, job)
end

-- Does what is due, for up to `room` jobs. What a person may be waiting for comes first.
function upkeep.run(outbox, retention, room)
  local record = outbox.record
  if outbox.now < record.upkeep_at and (retention == record.retention or record.upkeep_at == constants.NEVER) then
    return
  end
  record.retention, record.upkeep_at, outbox.changed = retention, constants.NEVER, true
  local news = outbox.news
  parking.upkeep(outbox, room)
  batches.upkeep(outbox, room)

  local function sweep(key, act, age, slack)
    age, slack = age or 0, slack or 0
    local ids =
      call(outbox, 'ZRANGE', key, '-inf', writes.digits(outbox.now - age), 'BYSCORE', 'LIMIT', '0', writes.digits(room))
    jobs.fetch(outbox, ids)
    for i = 1, #ids do act(outbox, jobs.load(outbox, ids[i])) end
    room = room - #ids
    local first = call(outbox, 'ZRANGE', key, '0', '0', 'WITHSCORES')[2]
    if first then queue.remind(outbox, first + age <= outbox.now and outbox.now or first + age + slack) end
  end
  sweep(keys.delayed(outbox, rank.URGENT), wake)
  sweep(keys.leases(outbox), lapse)
  sweep(keys.expiry(outbox), expire)
  suspects.release(outbox, room)
  sweep(keys.delayed(outbox, rank.NORMAL), wake)
  sweep(keys.delayed(outbox, rank.BULK), wake)
  for finished in pairs(jobs.FINISHED) do sweep(keys.ended(outbox, finished), forget, retention, FORGET_TOGETHER) end
  events.trim(outbox, room)
  early.trim(outbox, room)
  -- Every coordinator's timer is due by now, so the next time is no news.
  outbox.news = news
end

return upkeep
