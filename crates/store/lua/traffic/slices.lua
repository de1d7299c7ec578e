-- Keeps the last minute of the coordinators' counts of their budgets.
--
-- KEYS  the set of slices, by when they came
-- ARGV  how long a slice is kept, and then a new slice, which Lua never reads; or none, to read
-- Returns, for a read, each slice and its age.

return function(keys, args, now)
  local key, kept, slice = keys[1], tonumber(args[1]), args[2]
  if slice then
    -- They are stale by the time Redis has restarted, and not worth an fsync.
    redis.set_repl(redis.REPL_REPLICA)
    redis.call('ZREMRANGEBYSCORE', key, '-inf', now - kept)
    redis.call('ZADD', key, now, slice)
    redis.call('PEXPIRE', key, kept)
    redis.set_repl(redis.REPL_ALL)
    return {}
  end
  local stored, slices = redis.call('ZRANGE', key, now - kept, '+inf', 'BYSCORE', 'WITHSCORES'), {}
  for at = 1, #stored, 2 do slices[#slices + 1] = { stored[at], math.max(0, now - stored[at + 1]) } end
  return slices
end
