-- Writes records, unless the registry has changed since the caller decided on them.
--
-- keys  the records, the log, the presence's counters
-- args  the channel for hints; the version that the caller saw; a version to exceed; the count of
--       joins that the caller saw, or '' if that does not matter; then for each record its field,
--       its text, and '1' to store it or '0' to delete it
-- Returns the new version, or nothing if the caller must look again.

local log = require('registry.log')

return function(keys, args, now)
  local records_key, log_key, presence_key = keys[1], keys[2], keys[3]
  local channel, seen, floor, joins = args[1], args[2], args[3], args[4]
  if log.version(log_key) ~= seen then return false end
  if joins ~= '' and (redis.call('HGET', presence_key, 'joins') or '0') ~= joins then return false end

  local records = {}
  for at = 5, #args, 3 do
    local field, record = args[at], args[at + 1]
    records[#records + 1] = record
    if args[at + 2] == '1' then
      redis.call('HSET', records_key, field, record)
    else
      redis.call('HDEL', records_key, field)
    end
  end
  -- Microseconds of the clock, so that versions go on growing after Redis has lost the log.
  local version = string.format('%d', math.max(tonumber(seen) + 1, tonumber(floor) + 1, now * 1000))
  log.add(log_key, version, records)
  redis.call('PUBLISH', channel, '')
  return version
end
