-- Reads some of the records. As a script, it is refused whole while the registry's slot moves.
--
-- keys  the records
-- args  a cursor of HSCAN
-- Returns the next cursor, and fields and records in turn.

local RECORDS = 1000

return function(keys, args)
  return redis.call('HSCAN', keys[1], args[1], 'COUNT', RECORDS)
end
