-- Reads what has changed since a version.
--
-- keys  the log
-- args  the version of the caller's copy
-- Returns the registry's version, and the next few changes. There are none if the copy is up to date,
-- and none if the log does not hold its version: then it is too old, or Redis has lost that write.

local log = require('registry.log')

-- One change can hold hundreds of records.
local MOST = 8

return function(keys, args)
  local key, known = keys[1], args[1]
  return { log.version(key), log.holds(key, known) and log.after(key, known, MOST) or {} }
end
