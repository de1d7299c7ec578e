-- Remembers how many replicas a primary has had, and returns how many must confirm its writes.
--   keys  the primary's record
--   args  the replicas that it has now; the fewest to remember; '1' to forget any more than those;
--         its replication id, and that of the primary that it took over from;
--         how many ms a failover may take; the data's format, or '' if that is not ours;
--         in a Cluster, its node id, and those of its whole shard
--
-- A replica that is gone may have been promoted, so it still counts until a failover would have
-- shown. The last one counts for good.

local FIELDS = { 'replicas', 'short_since', 'id', 'format', 'members' }

-- Writes only on a change, which spares an idle Redis an fsync a second.
local function save(key, stored, values)
  for index, field in ipairs(FIELDS) do
    if values[index] ~= stored[index] then redis.call('HSET', key, field, values[index]) end
  end
end

return function(keys, args, now)
  local present, fewest, overridden = tonumber(args[1]), tonumber(args[2]), args[3] == '1'
  local id, predecessor, failover_takes, format, node, members = unpack(args, 4)
  local stored = redis.call('HMGET', keys[1], unpack(FIELDS))
  local replicas, short_since = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0

  local took_over = stored[3] == predecessor and predecessor ~= id
  local came_with_its_slot = stored[5] and stored[5] ~= '' and not string.find(stored[5], node, 1, true)
  if overridden or (came_with_its_slot and not took_over) then
    replicas = 0
  elseif took_over or (short_since > 0 and now - short_since >= tonumber(failover_takes)) then
    replicas = math.min(replicas, 1)
  end
  replicas = math.max(replicas, present, fewest)
  if replicas <= math.max(present, 1) then
    short_since = 0
  elseif short_since == 0 then
    short_since = now
  end

  save(keys[1], stored, { string.format('%d', replicas), string.format('%d', short_since), id, format, members })
  return replicas
end
