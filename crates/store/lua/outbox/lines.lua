-- A job that is due stands in the line of its recipient and priority until it ends, so that one
-- person's messages go in order. A line is a list that is linked through its jobs.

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

local function link(outbox, id, side, neighbour)
  local job = jobs.load(outbox, id)
  job[side] = neighbour
  jobs.save(outbox, job)
  return job
end

-- Puts a job at the end of its line. `since` is when it became due, if that was earlier.
function lines.join(outbox, job, since)
  local name = name_of(job)
  if not outbox.lasts[name] then lines.fetch(outbox, { job }) end
  job.due, job.before = since or outbox.now, outbox.lasts[name]
  if job.before ~= '' then link(outbox, job.before, 'after', job.id) end
  set_last(outbox, name, job.id)
  writes.gather(outbox, 'ZADD', keys.due(outbox, job.rank), since and writes.digits(since) or outbox.now_digits, job.id)
  jobs.save(outbox, job)
end

-- Returns the job that this leaves at the head of the line, if it was not there before.
function lines.leave(outbox, job)
  local before, after = job.before, job.after
  job.due, job.before, job.after = 0, '', ''
  writes.gather(outbox, 'ZREM', keys.due(outbox, job.rank), job.id)
  if before ~= '' then link(outbox, before, 'after', after) end
  if after == '' then return set_last(outbox, name_of(job), before) end
  local behind = link(outbox, after, 'before', before)
  return before == '' and behind or nil
end

return lines
