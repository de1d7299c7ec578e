-- The registry's latest changes: a sorted set of `VERSION [RECORD,...]`, scored by version.

local log = {}

-- A copy that is further behind than this reads all the records again.
local KEPT = 128

-- The version of the last change, as text, or '0' for an empty registry.
function log.version(key)
  local score = redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]
  return string.format('%d', tonumber(score) or 0)
end

function log.holds(key, version)
  return redis.call('ZCOUNT', key, version, version) > 0
end

function log.after(key, version, most)
  return redis.call('ZRANGE', key, '(' .. version, '+inf', 'BYSCORE', 'LIMIT', 0, most)
end

function log.add(key, version, records)
  redis.call('ZADD', key, version, version .. ' [' .. table.concat(records, ',') .. ']')
  redis.call('ZREMRANGEBYRANK', key, 0, -KEPT - 1)
end

return log
