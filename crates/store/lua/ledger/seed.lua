-- Makes a ledger that starts with slots held, unless there is one.
--
-- KEYS  the ledger
-- ARGV  its packed terms, its law, when the provider's pause ends, and then for each slot: the index
--       of its limit, when it is free, and its cost
local held = require('ledger.held')
local slots = require('ledger.slots')
local state = require('ledger.state')

return function(keys, args, time)
  if redis.call('EXISTS', keys[1]) == 1 then return 0 end
  local ledger = state.blank()
  state.create(ledger, args[1], time)
  ledger.law, ledger.throttled_until, ledger.durable = args[2], tonumber(args[3]), true
  slots.keep(ledger, ledger.throttled_until)
  for at = 4, #args, 3 do
    local free_at = tonumber(args[at + 1])
    held.add(ledger.limits[tonumber(args[at])], free_at, tonumber(args[at + 2]))
    slots.keep(ledger, free_at)
  end
  state.save(ledger, keys[1], { reach = redis.REPL_ALL })
  return 1
end
