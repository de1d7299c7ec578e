-- Whose turn it is. The contenders of a step are the caller's asks, and then the notes that other
-- coordinators have left of their best waiters.
local wire = require('constants').ledger

local pack, unpack = struct.pack, struct.unpack

local NOTE, NOTE_SIZE = '<i4BI4I4dd', 29 -- coordinator, rank, cost, backlog, since, expires
local MOST_NOTES = 24 -- eight coordinators with waiters of every priority
-- A waiting priority gets one permit for this many that go to better ones.
local SHARE = 9

local contenders = {}

-- The list is reused for every step of a call: `count` says how many are in it, the first `asks` being the caller's.
local function entry(list, index)
  local contender = list[index]
  if not contender then
    contender = {
      rank = 0, wanted = 0, got = 0, cost = 0, backlog = 0, since = 0,
      next_since = 0, patience = 0, will_report = 0, -- only of an ask
      coordinator = 0, expires = 0, -- only of a note
    }
    list[index] = contender
  end
  return contender
end

function contenders.read(list, ledger, packed, at, asks, caller)
  local now, notes, count = ledger.now, ledger.notes, asks
  for i = 1, asks do
    local ask = entry(list, i)
    local age, next_age
    ask.rank, ask.wanted, ask.cost, ask.will_report, ask.patience, ask.backlog, age, next_age, at =
      unpack(wire.ASK, packed, at)
    ask.since, ask.next_since, ask.got = now - age, now - next_age, 0
  end
  for from = 1, #notes, NOTE_SIZE do
    local note = entry(list, count + 1)
    note.coordinator, note.rank, note.cost, note.backlog, note.since, note.expires = unpack(NOTE, notes, from)
    if note.coordinator ~= caller and note.expires > now then
      -- A waiter of our own priority is owed one turn; a better priority, all that it has waiting.
      note.wanted = asks > 0 and note.rank < list[1].rank and math.ceil(note.backlog / note.cost) or 1
      count, note.got = count + 1, 0
    end
  end
  list.asks, list.count = asks, count
end

-- The index of the contender who goes next, and the most permits that it may take in a row.
function contenders.best(list, ledger)
  local best, best_standing, most
  for i = 1, list.count do
    local contender = list[i]
    if contender.got < contender.wanted and contender.cost <= ledger.most_cost then
      -- Lower goes first. A skipped priority passes `normal` after one share, and `urgent` after two.
      local skipped = ledger.skipped[contender.rank]
      local standing = skipped >= 2 * SHARE and 0 or skipped >= SHARE and 1.5 or contender.rank
      if not best or standing < best_standing or (standing == best_standing and contender.since < list[best].since) then
        best, best_standing, most = i, standing, contender.wanted - contender.got
        if standing < contender.rank then most = math.min(most, math.floor(skipped / SHARE)) end
      end
    end
  end
  return best, most
end

local function still_waits(contender)
  return contender.backlog > contender.got * contender.cost
end

-- Keeps count of the priorities that were passed over for `count` permits of `served`.
function contenders.note_skips(list, ledger, served, count)
  local skipped = ledger.skipped
  if list.count == 1 then
    skipped[2], skipped[3] = 0, 0
    return
  end
  for rank = 2, 3 do
    local waits = false
    for i = 1, list.count do waits = waits or (list[i].rank == rank and still_waits(list[i])) end
    if rank == served then
      skipped[rank] = math.max(0, skipped[rank] - count * SHARE)
    elseif not waits then
      skipped[rank] = 0
    elseif rank > served then
      skipped[rank] = skipped[rank] + count
    end
  end
end

-- Makes the list ready to be asked who is next after this step. Returns whether the caller has waiters left.
function contenders.look_ahead(list)
  local waiting = false
  for i = 1, list.count do
    local contender = list[i]
    if i > list.asks then
      contender.got = 0
    elseif contender.got < contender.wanted or still_waits(contender) then
      waiting = true
      if contender.got == contender.wanted then contender.wanted = contender.got + 1 end
    end
  end
  return waiting
end

-- The cost that waits at other coordinators, by rank.
function contenders.elsewhere(list)
  if list.count == list.asks then return 0, 0, 0 end
  local cost = { 0, 0, 0 }
  for i = list.asks + 1, list.count do cost[list[i].rank] = cost[list[i].rank] + list[i].backlog end
  return cost[1], cost[2], cost[3]
end

-- Leaves notes of the caller's remaining waiters, good until `expires`, beside those of the others.
function contenders.leave_notes(list, ledger, caller, expires)
  local notes = ''
  for i = 1, math.min(list.count, MOST_NOTES) do
    local it = list[i]
    if i > list.asks then
      notes = notes .. pack(NOTE, it.coordinator, it.rank, it.cost, it.backlog, it.since, it.expires)
    elseif still_waits(it) then
      notes = notes .. pack(NOTE, caller, it.rank, it.cost, it.backlog - it.got * it.cost, it.since, expires)
    end
  end
  ledger.notes = notes
end

return contenders
