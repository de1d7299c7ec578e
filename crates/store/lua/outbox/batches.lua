-- What a batch keeps beside its jobs, and gives up once they have gone: its hours, and the sheets it was made from.

local state = require('constants').state
local keys = require('outbox.keys')
local parking = require('outbox.parking')
local queue = require('outbox.queue')
local rules = require('outbox.rules')
local writes = require('outbox.writes')

local batches = {}

local call, digits = writes.call, writes.digits

-- The states of jobs that go without a person's help.
local PASSING = { state.QUEUED, state.SENT, state.CANCELLED, state.EXPIRED }
local MOST_SHEETS = 20
-- How often a batch is looked at. A new one has this long to get its first job.
local LOOK_EVERY = 600000

-- Has upkeep see, from time to time, whether the batch still has jobs.
function batches.watch(outbox, batch)
  call(outbox, 'ZADD', keys.watched(outbox), digits(outbox.now + LOOK_EVERY), batch)
  queue.remind(outbox, outbox.now + LOOK_EVERY)
  outbox.changed = true
end

function batches.sheets(outbox, batch)
  return call(outbox, 'ZRANGE', keys.sheets(outbox, batch), '0', '-1')
end

-- When its oldest sheet was saved, or 0.
function batches.started(outbox, batch)
  return tonumber(call(outbox, 'ZRANGE', keys.sheets(outbox, batch), '0', '0', 'WITHSCORES')[2] or 0)
end

local function keep_newest_sheets(outbox, batch, most)
  local sheets = batches.sheets(outbox, batch)
  for i = 1, #sheets - most do
    redis.call('UNLINK', keys.sheet(outbox, batch, sheets[i]))
    call(outbox, 'ZREM', keys.sheets(outbox, batch), sheets[i])
  end
end

function batches.save_part(outbox, batch, sheet, number, bytes)
  local key = keys.sheet(outbox, batch, sheet)
  if number == 0 then redis.call('UNLINK', key) end
  redis.call('HSET', key, digits(number), bytes)
  call(outbox, 'ZADD', keys.sheets(outbox, batch), outbox.now_digits, sheet)
  keep_newest_sheets(outbox, batch, MOST_SHEETS)
  batches.watch(outbox, batch)
end

local function has_jobs(outbox, batch, states)
  for _, each in ipairs(states) do
    if call(outbox, 'EXISTS', keys.state(outbox, each, batch)) == 1 then return true end
  end
  return false
end

function batches.has_jobs(outbox, batch)
  return has_jobs(outbox, batch, PASSING) or has_jobs(outbox, batch, { state.FAILED, state.UNKNOWN })
end

-- A failed job may wait for ever. It keeps the hours for its retry, but not everybody's rows.
local function tidy(outbox, batch)
  if not has_jobs(outbox, batch, PASSING) then keep_newest_sheets(outbox, batch, 0) end
  if batches.has_jobs(outbox, batch) then return batches.watch(outbox, batch) end
  call(outbox, 'ZREM', keys.watched(outbox), batch)
  if rules.hours(outbox, batch) then
    rules.set_hours(outbox, batch, nil)
    parking.review(outbox, batch)
  end
end

function batches.upkeep(outbox, room)
  local found = call(outbox, 'ZRANGE', keys.watched(outbox), '0', digits(room), 'WITHSCORES')
  for at = 1, #found, 2 do
    local time = tonumber(found[at + 1])
    if time > outbox.now or at > 2 * room then return queue.remind(outbox, time) end
    tidy(outbox, found[at])
  end
end

return batches
