-- Works out the limits from the plan, the provider's headers and the operator's cap.

local BUILT_IN, CONFIG, PROVIDER, OPERATOR = 1, 2, 3, 4
local PAIR, PAIR_SIZE = '<I4I4', 8 -- requests, window

local function each_pair(pairs, visit)
  for at = 1, #pairs, PAIR_SIZE do visit(unpack(PAIR, pairs, at)) end
end

-- The limits that apply, as a list of { window, requests, source }, shortest window first.
local function wanted_limits()
  local by_window, start_rate, believed = {}, 0, {}
  each_pair(plan, function(count, length)
    start_rate = max(start_rate, count / length)
    if capped then by_window[length] = { length, count, CONFIG } end
  end)
  each_pair(cap, function(count, length) by_window[length] = { length, count, OPERATOR } end)
  each_pair(learned, function(count, length)
    -- No plan is a thousand times the usual one, so such a header must not open the budget.
    if not by_window[length] and count / length > 1000 * start_rate then return end
    believed[length] = true
    if not by_window[length] or count < by_window[length][2] then by_window[length] = { length, count, PROVIDER } end
  end)
  if not next(believed) then
    each_pair(plan, function(count, length) by_window[length] = by_window[length] or { length, count, BUILT_IN } end)
  end
  local list = {}
  for _, limit in pairs(by_window) do list[#list + 1] = limit end
  table.sort(list, function(a, b) return a[1] < b[1] end)
  return list
end

-- A new window inherits the slots of the longest old one, so that a change gives no free refill.
local function set_limits(list)
  local old, longest = {}, limits > 0 and window[limits]
  for i = 1, limits do old[window[i]] = held[i] end
  limits = #list
  for i, limit in ipairs(list) do
    window[i], requests[i], source[i], used[i], held[i] = limit[1], limit[2], limit[3], 0, ''
    local from = old[window[i]] and window[i] or longest
    for at = 1, from and #old[from] or 0, HELD_SIZE do
      local free_at, cost = unpack(HELD, old[from], at)
      hold_for(i, free_at - from + window[i], cost)
    end
  end
end

local function set_spacing()
  open()
  local _, usual_window = unpack(PAIR, plan)
  -- Spacing widens with the guard, which is what a leaky bucket needs after a 429.
  local share, new_gap = 0.95 + 2.7 * (guard - LEAST_GUARD), 0
  for i = 1, limits do
    -- The plan's own window stays spaced, so that a cap on a shorter one cannot speed sending up.
    if i == 1 or window[i] <= usual_window then
      -- In a shared fixed window we go early, while the other program has taken the least.
      local count = sliding == 0 and ceiling == 0 and requests[i] or own[i]
      new_gap = max(new_gap, share * window[i] / count)
    end
  end
  if due > now and new_gap < gap then due = max(throttled_until, now + (due - now) * new_gap / gap) end
  gap = new_gap
end

local function review()
  open()
  if learned_until <= now then learned = '' end
  set_limits(wanted_limits())
  if ceiling > 0 and raise_at <= now then
    ceiling, raise_at = ceiling + max(1, floor(ceiling / 10)), now + 5 * window[1]
  end
  if ceiling >= requests[1] then ceiling = 0 end
  for i = 1, limits do
    own[i] = shared_until > now and shared_window == window[i] and min(requests[i], floor(shared_own)) or requests[i]
  end
  if ceiling > 0 then own[1] = min(own[1], ceiling) end
  set_spacing()
  review_at = min(learned ~= '' and learned_until or NEVER, ceiling > 0 and raise_at or NEVER,
    shared_until > now and shared_until or NEVER)
end

local PAUSE, RESUME, SET_CAP = 1, 2, 3

local function obey(order, pairs)
  open()
  if order == PAUSE then
    paused = 1
  elseif order == RESUME and paused == 1 then
    paused, due = 0, max(due, now)
  elseif order == SET_CAP then
    cap, ceiling = pairs, 0
  end
  review()
  keep_until = (paused == 1 or cap ~= '') and NEVER or max(throttled_until, now + 2 * window[limits] + 120000)
  durable = true
end
