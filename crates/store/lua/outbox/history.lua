-- The fingerprints of what an account has queued from files. They outlast the jobs, at 8 bytes a message.

local keys = require('outbox.keys')
local writes = require('outbox.writes')

local history = {}

-- When a group was queued, its last job and its batch. Its fingerprints follow.
local HEAD = '<ddHc0'
-- Groups in a page. Each has at most the messages of one call of the enqueue script.
local PAGE = 200

local function put(key, queued, last_id, batch, fingerprints, lasts)
  local head = struct.pack(HEAD, queued, last_id, #batch, batch)
  redis.call('ZADD', key, writes.digits(last_id), head .. fingerprints)
  redis.call('PEXPIRE', key, writes.digits(lasts))
end

function history.add(outbox, batch, fingerprints, lasts)
  local key = keys.history(outbox)
  -- Two may go for each that comes, so the old ones never pile up.
  for _, group in ipairs(redis.call('ZRANGE', key, '0', '1')) do
    if struct.unpack(HEAD, group) + lasts <= outbox.now then redis.call('ZREM', key, group) end
  end
  put(key, outbox.now, outbox.record.last_id, batch, table.concat(fingerprints), lasts)
end

-- Adds the groups of jobs that are older than the history.
function history.restore(outbox, groups, lasts)
  for _, it in ipairs(groups) do
    put(keys.history(outbox), it.queued, it.last_id, it.batch, string.char(unpack(it.fingerprints)), lasts)
  end
end

-- The groups that follow the job `after`, and where to go on if there may be more.
function history.page(outbox, after, lasts)
  local from, groups, last = '(' .. writes.digits(after), {}, nil
  local found = redis.call('ZRANGE', keys.history(outbox), from, '+inf', 'BYSCORE', 'LIMIT', '0', writes.digits(PAGE))
  for _, group in ipairs(found) do
    local queued, last_id, batch, at = struct.unpack(HEAD, group)
    if queued + lasts > outbox.now then
      groups[#groups + 1] = { batch = batch, queued = queued, values = string.sub(group, at) }
    end
    last = last_id
  end
  return { groups = groups, after = #found == PAGE and last or nil }
end

return history
