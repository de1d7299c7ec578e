-- Decides who gets the free slots: this coordinator's waiters, or better ones that others have shown.

local BUDGET, THROTTLE, OPERATOR_PAUSE = 1, 2, 3 -- causes of a wait

-- Priority, permits wanted, their cost, whether they will report, the cost of all who stay if refused,
-- and the ages of the first and the second waiter.
local ASK = '<BHI4BI4ff'
local RIVAL, RIVAL_SIZE, MOST_RIVALS = '<i4BI4I4dd', 29, 24 -- who, priority, cost, backlog, since, expires

-- Timers fire late. This much of a missed turn can be made up, or lateness would eat a high limit.
local CATCH_UP = 5
-- How long after its turn a rival still counts. A dead coordinator delays the others by this, once.
local GRACE = 100
-- A waiting priority gets one permit for this many that go to better ones.
local SHARE = 9
-- How long a silent holder is taken to be still on its way to the provider.
local PATIENCE, STRICT_PATIENCE = 5000, 120000

-- The contenders of one step: this coordinator's asks first, then the rivals.
local asks, contenders
local who, rank, wanted, price, reports, backlog, since, next_since, expires, got =
  {}, {}, {}, {}, {}, {}, {}, {}, {}, {}

local function read_contenders(step, at, count, caller)
  for i = 1, count do
    local age, next_age
    rank[i], wanted[i], price[i], reports[i], backlog[i], age, next_age, at = unpack(ASK, step, at)
    since[i], next_since[i], got[i] = now - age, now - next_age, 0
  end
  asks, contenders = count, count
  for from = 1, #rivals, RIVAL_SIZE do
    local i = contenders + 1
    who[i], rank[i], price[i], backlog[i], since[i], expires[i] = unpack(RIVAL, rivals, from)
    if who[i] ~= caller and expires[i] > now then
      -- A rival of our own priority is owed one turn; a better one, all that it has waiting.
      wanted[i] = asks > 0 and rank[i] < rank[1] and ceil(backlog[i] / price[i]) or 1
      contenders, got[i] = i, 0
    end
  end
end

-- Lower goes first. A skipped priority passes `normal` after one share, and `urgent` after two.
local function standing(priority)
  local turns = skipped[priority]
  return turns >= 2 * SHARE and 0 or turns >= SHARE and 1.5 or priority
end

local function best_contender(most)
  local best, best_standing
  for i = 1, contenders do
    if got[i] < wanted[i] and price[i] <= most then
      local its = standing(rank[i])
      if not best or its < best_standing or (its == best_standing and since[i] < since[best]) then
        best, best_standing = i, its
      end
    end
  end
  return best, best_standing
end

local function note_skips(served, count)
  for priority = 2, 3 do
    local waits = false
    for i = 1, contenders do
      waits = waits or (rank[i] == priority and backlog[i] > got[i] * price[i])
    end
    if priority == served then
      skipped[priority] = max(0, skipped[priority] - count * SHARE)
    elseif not waits then
      skipped[priority] = 0
    elseif priority > served then
      skipped[priority] = skipped[priority] + count
    end
  end
end

-- Shares out what is free now. Returns the cost set aside for rivals.
local function share_out(most, spacing)
  if paused == 1 or now < throttled_until then return 0 end
  local slots = now < told_reset and told_end - number or NEVER
  for i = 1, limits do slots = min(slots, own[i] - used[i] - out) end
  local start = max(due, now - CATCH_UP - (burst - 1) * gap)
  local turns = start <= now and floor((now - start) / spacing + 0.001) + 1 or 0
  if spacing > gap then turns = min(turns, 1 + floor(CATCH_UP / spacing)) end
  local reserved, first = 0, true
  while turns > 0 do
    local i, its_standing = best_contender(most)
    if not i then break end
    local count = min(wanted[i] - got[i], floor(slots / price[i]), ceil(turns / price[i]))
    -- A request that is dearer than a cut limit still goes, alone, once that limit is empty.
    if count <= 0 and price[i] > 1 and first and slots_free_at(price[i]) <= now
      and (now >= told_reset or number + price[i] <= told_end) then
      count = 1
    end
    first = false
    if its_standing < rank[i] then count = min(count, floor(skipped[rank[i]] / SHARE)) end
    if count <= 0 then break end
    local cost = count * price[i]
    got[i], slots, turns = got[i] + count, slots - cost, turns - cost
    if i > asks then
      reserved = reserved + cost
    else
      start = start + cost * spacing
      due, since[i] = start, next_since[i]
      if contenders > 1 then note_skips(rank[i], count) else skipped[2], skipped[3] = 0, 0 end
    end
  end
  return reserved
end

-- Takes the slots for ask `i`. Returns how long its permits stay fresh.
local function grant(i, slow)
  local fresh = min(2000, max(50, window[1] / 10))
  if got[i] == 0 then return fresh end
  if reports[i] == 0 then
    hold(now + fresh, got[i] * price[i])
  elseif slow and not strict then
    add_pending(number, got[i], price[i], guard * window[1])
  else
    -- The slot is kept until the report, so a late write does no harm.
    add_pending(number, got[i], price[i], strict and STRICT_PATIENCE or PATIENCE)
    fresh = min(2000, 5 * fresh)
  end
  number = number + got[i] * price[i]
  return fresh
end

-- When the next permit can be granted, and why not before.
local function next_turn(cost)
  if paused == 1 then return now + 250, OPERATOR_PAUSE end
  local turn = max(due, throttled_until, slots_free_at(cost), number + cost > told_end and told_reset or 0)
  return turn, throttled_until > now and THROTTLE or BUDGET
end

-- Shows this coordinator's remaining waiters to the others.
local function show(caller, come_back)
  local list = {}
  for i = 1, contenders do
    if i > asks then
      list[#list + 1] = pack(RIVAL, who[i], rank[i], price[i], backlog[i], since[i], expires[i])
    elseif backlog[i] > got[i] * price[i] then
      list[#list + 1] =
        pack(RIVAL, caller, rank[i], price[i], backlog[i] - got[i] * price[i], since[i], come_back + GRACE)
    end
  end
  rivals = table.concat(list, '', 1, min(#list, MOST_RIVALS))
end

-- The first permit number, the greatest cost that can ever fit, and the shortest window.
local GRANTED = '<ddf'
-- For each ask: permits granted, and how long they stay fresh.
local SHARE_OF_ASK = '<Hf'
-- Only if some were not: the time to the next turn, when to come back, the time that each further
-- request takes, the cause, and by priority the cost waiting at other coordinators.
local REFUSED = '<fffBfff'

local function take_turns(step, at, count, caller, slow)
  read_contenders(step, at, count, caller)
  local most, spacing = NEVER, gap
  for i = 1, limits do most = min(most, requests[i]) end
  if spread == 1 and now < told_reset then spacing = max(gap, (told_reset - now) / max(1, told_end - number)) end
  local reserved = asks > 0 and share_out(most, spacing) or 0

  local reply, waiting = pack(GRANTED, number, most, window[1]), false
  for i = 1, asks do
    reply = reply .. pack(SHARE_OF_ASK, got[i], grant(i, slow))
    waiting = waiting or got[i] < wanted[i] or backlog[i] > got[i] * price[i]
  end
  if not waiting then
    if rivals ~= '' then show(caller, now) end
    return reply
  end

  local elsewhere = { 0, 0, 0 }
  for i = 1, contenders do
    if i > asks then got[i], elsewhere[rank[i]] = 0, elsewhere[rank[i]] + backlog[i] end
    if i <= asks and backlog[i] > got[i] * price[i] then wanted[i] = max(wanted[i], got[i] + 1) end
  end
  local best = best_contender(most) or 1
  local turn, cause = next_turn(price[best])
  local come_back = turn
  if best > asks then come_back = turn + min(GRACE, max(1, reserved, price[best]) * gap) end
  -- Limits and pauses change without notice.
  come_back = min(come_back, now + 1000)
  show(caller, come_back)
  return reply .. pack(REFUSED, turn - now, come_back - now, gap, cause, elsewhere[1], elsewhere[2], elsewhere[3])
end
