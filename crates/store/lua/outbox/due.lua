-- Counts the jobs that stand in a line, by rank and by when they joined it.
--
-- Jobs that join at nearly the same time share one count, which costs far less than an index of them all.

local keys = require('outbox.keys')
local writes = require('outbox.writes')

local due = {}

-- The longest wait is known to within this many milliseconds.
local MOMENT = 100

-- `change` is 1 for a job that has joined its line, and -1 for one that is about to leave it.
function due.count(outbox, job, change)
  local changes, moment = outbox.due_changes[job.rank], job.due - job.due % MOMENT
  changes[moment] = (changes[moment] or 0) + change
end

function due.write(outbox)
  local totals = outbox.record.due
  for rank, changes in ipairs(outbox.due_changes) do
    for moment, change in pairs(changes) do
      local name, counts = writes.digits(moment), keys.due_counts(outbox, rank)
      local count = redis.call('HINCRBY', counts, name, writes.digits(change))
      if count == 0 then
        writes.gather(outbox, 'HDEL', counts, name)
        writes.gather(outbox, 'ZREM', keys.due(outbox, rank), name)
      elseif count == change then
        writes.gather(outbox, 'ZADD', keys.due(outbox, rank), name, name)
      end
      totals[rank] = totals[rank] + change
    end
  end
end

-- Since when the longest-waiting job of a rank has stood in its line, if there is one.
function due.since(outbox, rank)
  return redis.call('ZRANGE', keys.due(outbox, rank), '0', '0')[1]
end

return due
