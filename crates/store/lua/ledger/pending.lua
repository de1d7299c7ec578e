-- The permits that have no report yet. Each takes a slot of every limit. `ledger.pending` lists them
-- in the order of their numbers, and `ledger.out` is their cost.

local pack, unpack, sub = struct.pack, struct.unpack, string.sub

-- The first number, when they start, their patience, the cost of each, and a bit for each that is open.
-- One that stays silent is counted `patience` after its start.
local RECORD, SIZE = '<ddfI4I4', 28
local PER_RECORD = 30 -- Lua's bit operations are signed, on 32 bits
-- These two bound the list: past them, a permit is taken for silent.
local MOST_RECORDS, LONGEST_OVERDUE = 2048, 60000

local pending = {}

function pending.add(ledger, count, cost, start, patience)
  for done = 0, count - 1, PER_RECORD do
    local open = 2 ^ (count - done < PER_RECORD and count - done or PER_RECORD) - 1
    ledger.pending = ledger.pending .. pack(RECORD, ledger.number + done * cost, start, patience, cost, open)
  end
  ledger.out = ledger.out + count * cost
end

-- Takes a permit out. Returns its start and cost, or nothing if it is not there, which is what makes
-- a repeated report harmless.
function pending.take(ledger, number)
  local list = ledger.pending
  local low, high = 0, #list / SIZE - 1
  if high < 0 then return end
  while low < high do
    local middle = (low + high + (low + high) % 2) / 2
    if unpack('<d', list, middle * SIZE + 1) <= number then low = middle else high = middle - 1 end
  end
  local before = low * SIZE
  local first, start, patience, cost, open = unpack(RECORD, list, before + 1)
  local index = (number - first) / cost
  if index < 0 or index >= PER_RECORD or index % 1 ~= 0 or open / 2 ^ index % 2 < 1 then return end
  open = open - 2 ^ index
  local record = open > 0 and pack(RECORD, first, start, patience, cost, open) or ''
  ledger.pending = #list == SIZE and record or sub(list, 1, before) .. record .. sub(list, before + SIZE + 1)
  ledger.out = ledger.out - cost
  return start, cost
end

-- When the oldest record starts, and when it counts if it stays silent.
function pending.oldest(ledger)
  local _, start, patience = unpack(RECORD, ledger.pending)
  return start, start + patience
end

-- Takes out the oldest record if it is overdue at `time`, which is once its slot of the shortest limit
-- would be free. Returns when it counts, and its cost.
function pending.take_overdue(ledger, time)
  local list, window = ledger.pending, ledger.limits[1].window
  local _, start, patience, cost, open = unpack(RECORD, list)
  local overdue_at = start + patience + (window < LONGEST_OVERDUE and window or LONGEST_OVERDUE)
  if overdue_at > time and #list <= MOST_RECORDS * SIZE then return end
  local silent = 0
  while open > 0 do silent, open = silent + cost, bit.band(open, open - 1) end
  ledger.pending, ledger.out = sub(list, SIZE + 1), ledger.out - silent
  return start + patience, silent
end

return pending
