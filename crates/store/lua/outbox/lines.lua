-- A job that is due stands in the line of its recipient and priority until it ends, so that one
-- person's messages go in order. A line is a list that is linked through its jobs.

local due = require('outbox.due')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local writes = require('outbox.writes')

local lines = {}

local RANK = { '1', '2', '3' }

local function name_of(job)
  return RANK[job.rank] .. job.to
end

-- Reads the last job of each of these jobs' lines in two commands, for `lines.join` to find.
function lines.fetch(outbox, joining)
  if #joining == 0 then return end
  local names, ids, lasts = {}, {}, outbox.lasts
  for i = 1, #joining do names[i] = name_of(joining[i]) end
  local found = writes.call(outbox, 'HMGET', keys.lines(outbox), unpack(names))
  for i = 1, #names do
    lasts[names[i]] = found[i] or ''
    if found[i] then ids[#ids + 1] = found[i] end
  end
  jobs.fetch(outbox, ids)
end

local function set_last(outbox, name, id)
  outbox.lasts[name] = id
  if id == '' then
    writes.gather(outbox, 'HDEL', keys.lines(outbox), name)
  else
    writes.gather(outbox, 'HSET', keys.lines(outbox), name, id)
  end
end

-- Whether any of these jobs, of which only `rank` and `to` are read, has a line.
function lines.exist(outbox, these)
  lines.fetch(outbox, these)
  for i = 1, #these do
    if outbox.lasts[name_of(these[i])] ~= '' then return true end
  end
  return false
end

local function neighbour(outbox, id)
  return id ~= '' and jobs.load(outbox, id)
end

-- Notes where one batch follows another in a line, for `outbox.parking` to look at.
function lines.note_crossing(outbox, front, back)
  if not back or front.batch == back.batch then return end
  local record = outbox.record
  record.crossings = (record.crossings or 0) + 1
  writes.gather(outbox, 'ZADD', keys.crossings(outbox), writes.digits(record.crossings), back.id)
  if record.parked and record.upkeep_at > outbox.now then record.upkeep_at, outbox.news = outbox.now, true end
end

local function untie(outbox, front, back)
  if not front or not back or front.batch == back.batch then return end
  writes.gather(outbox, 'ZREM', keys.crossings(outbox), back.id)
end

-- Makes two jobs neighbours. Either may be false, for an end of the line.
local function tie(outbox, front, back)
  if back then
    back.before = front and front.id or ''
    jobs.save(outbox, back)
  end
  if front then
    front.after = back and back.id or ''
    jobs.save(outbox, front)
    lines.note_crossing(outbox, front, back)
  end
end

-- Puts a job at the end of its line. `since` is when it became due, if that was earlier.
function lines.join(outbox, job, since)
  local name = name_of(job)
  if not outbox.lasts[name] then lines.fetch(outbox, { job }) end
  job.due = since or outbox.now
  tie(outbox, neighbour(outbox, outbox.lasts[name]), job)
  set_last(outbox, name, job.id)
  due.count(outbox, job, 1)
end

-- Returns the job that this leaves at the head of the line, if it was not there before.
function lines.leave(outbox, job)
  local before, after = job.before, job.after
  due.count(outbox, job, -1)
  job.due, job.before, job.after = 0, '', ''
  if after == '' then set_last(outbox, name_of(job), before) end
  if before == '' and after == '' then return end
  local front, back = neighbour(outbox, before), neighbour(outbox, after)
  untie(outbox, front, job)
  untie(outbox, job, back)
  tie(outbox, front, back)
  return not front and back
end

-- Has two neighbours change places.
function lines.swap(outbox, front, back)
  local first, last = neighbour(outbox, front.before), neighbour(outbox, back.after)
  untie(outbox, first, front)
  untie(outbox, front, back)
  untie(outbox, back, last)
  tie(outbox, first, back)
  tie(outbox, back, front)
  tie(outbox, front, last)
  if not last then set_last(outbox, name_of(front), front.id) end
end

return lines
