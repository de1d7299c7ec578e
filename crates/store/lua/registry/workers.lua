-- Lists the workers that are not gone.
--
-- keys  as for `registry.presence`
-- Returns the count of joins, and for each worker its name, its session, and 1 if its stream is alive.

return function(keys, _, now)
  local lapses, workers = redis.call('ZRANGE', keys[2], 0, -1, 'WITHSCORES'), {}
  for at = 1, #lapses, 2 do
    local worker, alive = lapses[at], tonumber(lapses[at + 1]) > now
    workers[#workers + 1] = { worker, redis.call('HGET', keys[3], worker) or '0', alive and 1 or 0 }
  end
  return { redis.call('HGET', keys[1], 'joins') or '0', workers }
end
