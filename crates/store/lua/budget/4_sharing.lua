-- Reads `Remaining` to find another program that spends the same token, and leaves it room.

-- From this length on, `Reset` is exact enough to spread `Remaining` over.
local LONG_WINDOW = 10000

local function memory(length)
  return max(2 * length, min(20 * length, 120000))
end

-- The other program's requests per millisecond. The added time keeps two early signs from looking like a flood.
local function foreign_rate()
  return excess / (watched + 3000)
end

-- Compares an answer with the one before. Returns whether the provider counted more than we sent.
local function compare(permit_end, written, limit, remaining, length)
  local elapsed = written - prior_at
  local extra = prior_remaining - remaining - (permit_end - prior_end)
  -- Requests this close may have swapped. A swap adds as much as it later takes away, so both signs
  -- count; a jump by half the limit is a swap across the edge of a window.
  local close = elapsed < min(length / 10, 250)
  if extra < 0 and not (close and -2 * extra <= limit) then
    opened_by = 0
    return false
  end
  if elapsed >= length or (close and 2 * extra > limit) then return false end
  local fade = math.exp(-max(0, elapsed) / memory(length))
  excess, watched = max(0, excess * fade + extra), watched * fade + max(0, elapsed)
  local swaps = min(length / 10, 250) * limit / length
  return extra > 0 and excess >= 1.2 + swaps
end

-- How many slots of the limit with this window we hold, or nothing for an unknown window.
local function ours_in(length)
  for i = 1, limits do
    if window[i] == length then return used[i] + out end
  end
end

local function read_remaining(permit_end, written, answered, counted_by, usual, limit, remaining, length, reset)
  local ours = ours_in(length)
  if not ours then
    -- A quota that we know nothing else about: its word is all we have.
    if reset > 1500 then told_end, told_reset, spread = permit_end + max(0, remaining), answered + reset, 1 end
    return
  end

  if written - prior_at >= length or written >= opened_by + length then opened_by = 0 end
  if written - prior_at > memory(length) then excess, watched = 0, 0 end
  local foreign = false
  if not usual then
    calm_after = answered -- it may have arrived late, among the requests that followed it
  else
    foreign = prior_at > calm_after and compare(permit_end, written, limit, remaining, length)
    prior_end, prior_remaining, prior_at = permit_end, remaining, written
  end
  if opened_by == 0 then opened_by = counted_by end

  -- A sliding window shows no falls, only a count above ours. Some of ours were freed since the request.
  local unexplained = limit - max(0, remaining) - ours - ceil((now - written) * limit / length)
  if foreign or unexplained > 0 then shared_until = now + memory(length) end
  if shared_until <= now then return end

  local left = max(0, remaining)
  told_reset = min(opened_by + length, reset >= 0 and answered + reset or NEVER)
  if length >= LONG_WINDOW then
    local expected = foreign_rate() * max(0, told_reset - written)
    local margin = expected > 0 and ceil(expected + 0.5 * math.sqrt(expected) + 0.5) or 0
    left, spread = max(left - margin, floor(left / 4) - 1, 0), 1
  else
    local theirs = max(foreign_rate() * length, unexplained)
    local share = max(ceil(limit / 4), limit - max(1, floor(theirs + math.sqrt(theirs))))
    if share ~= shared_own or length ~= shared_window or review_at > shared_until then review_at = 0 end
    shared_own, shared_window, spread = share, length, 0
  end
  told_end = permit_end + left
end
