-- The requests in flight, where the provider allows only so many at once. `ledger.flights` lists each
-- permit's number and the latest that its request can end, in the order of their grants.

local pack, unpack, sub = struct.pack, struct.unpack, string.sub

local ENTRY, SIZE = '<dd', 16

local flights = {}

-- How many more requests may start.
function flights.room(ledger)
  local list, at = ledger.flights, 1
  while at < #list and select(2, unpack(ENTRY, list, at)) <= ledger.now do at = at + SIZE end
  ledger.flights = sub(list, at)
  return ledger.most_in_flight - #ledger.flights / SIZE
end

-- Adds the next `count` permits. Returns when they have surely ended.
function flights.add(ledger, count, cost, start)
  local entries, ends = { ledger.flights }, start + ledger.longest_flight
  for i = 1, count do entries[i + 1] = pack(ENTRY, ledger.number + (i - 1) * cost, ends) end
  ledger.flights = table.concat(entries)
  return ends
end

function flights.land(ledger, number)
  local list = ledger.flights
  for at = 1, #list, SIZE do
    if unpack(ENTRY, list, at) == number then
      ledger.flights = sub(list, 1, at - 1) .. sub(list, at + SIZE)
      return
    end
  end
end

return flights
