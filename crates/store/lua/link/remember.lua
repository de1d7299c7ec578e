-- Remembers how many replicas a primary has had, and returns how many must confirm its writes.
--   keys  the primary's record
--   args  the replicas that it has now; the fewest to remember; '1' to forget any more than those;
--         its replication id, and that of the primary that it took over from;
--         how many ms a failover may take; the data's format, or '' if that is not ours
--
-- A replica that is gone may have been promoted, so it still counts until a failover would have
-- shown. The last one counts for good.

return function(keys, args, now)
  local present, fewest, overridden = tonumber(args[1]), tonumber(args[2]), args[3] == '1'
  local id, predecessor, failover_takes = args[4], args[5], tonumber(args[6])
  local stored = redis.call('HMGET', keys[1], 'replicas', 'short_since', 'id', 'format')
  local replicas, short_since = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0

  local took_over = stored[3] == predecessor and predecessor ~= id
  if overridden then
    replicas = 0
  elseif took_over or (short_since > 0 and now - short_since >= failover_takes) then
    replicas = math.min(replicas, 1)
  end
  replicas = math.max(replicas, present, fewest)
  if replicas <= math.max(present, 1) then
    short_since = 0
  elseif short_since == 0 then
    short_since = now
  end

  -- An idle Redis is spared an fsync a second.
  local fields = { string.format('%d', replicas), string.format('%d', short_since), id, args[7] }
  for index, field in ipairs(fields) do
    if field ~= stored[index] then
      redis.call('HSET', keys[1], 'replicas', fields[1], 'short_since', fields[2], 'id', id, 'format', fields[4])
      break
    end
  end
  return replicas
end
