-- Keeps the coordinators' recent counts of their budgets.
--
-- KEYS  a set of slices, by when they came
-- ARGV  how long a slice is kept; then `add` and a new slice, which Lua never reads; or `read`, the time to read on
--       from, and the most to read
-- Returns, for a read, the time, and each slice with when it came.

return function(keys, args, now)
  local key, kept = keys[1], tonumber(args[1])
  if args[2] == 'read' then
    local from = tonumber(args[3]) > now - kept and '(' .. args[3] or now - kept
    return { now, redis.call('ZRANGE', key, from, '+inf', 'BYSCORE', 'LIMIT', '0', args[4], 'WITHSCORES') }
  end
  -- They are stale by the time Redis has restarted, and not worth an fsync.
  redis.set_repl(redis.REPL_REPLICA)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now - kept)
  redis.call('ZADD', key, now, args[3])
  redis.call('PEXPIRE', key, kept)
  redis.set_repl(redis.REPL_ALL)
  return {}
end
