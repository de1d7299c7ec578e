-- Reads `Remaining`: for where the provider's windows begin, and for another program that spends
-- the same token.

-- From this length on, `Reset` is exact enough to spread `Remaining` over.
local LONG_WINDOW = 10000

local function memory(length)
  return max(2 * length, min(20 * length, 120000))
end

-- The other program's requests per millisecond. The added time keeps two early signs from looking like a flood.
local function foreign_rate()
  return max(0, excess) / (watched + min(3000, 9 * gap))
end

-- Compares an answer with the one before. Returns whether the provider counted more than we sent.
local function compare(permit_end, written, limit, remaining, length)
  local elapsed = max(0, written - prior_at)
  local extra = prior_remaining - remaining - (permit_end - prior_end)
  -- Requests this close may have swapped. A swap adds as much as it later takes away, so both signs
  -- count; a jump by half the limit is the edge of a window.
  local near = elapsed < min(length / 4, 250)
  if extra < 0 and not (near and -2 * extra <= limit) then
    opened_by = 0
    -- A fixed window comes back nearly whole. A sliding one gives back a little at a time.
    if remaining >= 0.6 * limit then
      sliding = 0
    elseif remaining < limit / 2 - 1 and prior_at > calm_after then
      sliding = 1
    end
    return false
  end
  -- Near ones are never left out for a slow answer nearby, or their swaps would not cancel.
  if elapsed >= length or (near and 2 * extra > limit) or (not near and prior_at <= calm_after) then return false end
  local fade, swaps = math.exp(-elapsed / memory(length)), min(length / 10, 250) * limit / length
  excess, watched = max(-swaps, excess * fade + extra), watched * fade + elapsed
  -- One sign may be a straggler of our own, but not when it comes with a 429.
  return extra > 0 and excess >= swaps + (remaining < 0 and 0.5 or 1.2)
end

-- How many slots of the limit with this window we hold, or nothing for an unknown window.
local function ours_in(length)
  for i = 1, limits do
    if window[i] == length then return used[i] + out end
  end
end

-- Leaves the other program what it takes in a window, and a margin for its swings.
local function leave_room(limit, length, unexplained)
  local theirs = max(foreign_rate() * length, sliding * unexplained)
  -- On a low limit each slot is dear, so the margin is never more than half of their rate.
  local room = max(1, floor(theirs + min(math.sqrt(theirs), theirs / 2)))
  local share = max(ceil(limit / 4), limit - room)
  if sliding == 1 and shared_own > 0 then share = min(share, shared_own + 0.05) end
  if floor(share) ~= floor(shared_own) or length ~= shared_window or review_at > shared_until then review_at = 0 end
  shared_own, shared_window = share, length
end

-- The provider has room for permits numbered below `last` until `reset`.
local function tell(last, reset, is_spread)
  -- A turn that was spread over less room comes sooner now.
  if spread == 1 and told_reset > now then
    local spacing = is_spread == 1 and max(gap, (reset - now) / max(1, last - number)) or gap
    if last > told_end or is_spread == 0 then due = min(due, max(throttled_until, now + spacing)) end
  end
  told_end, told_reset, spread = last, reset, is_spread
  keep(reset)
end

local function read_remaining(permit_end, written, answered, counted_by, usual, limit, remaining, length, reset)
  local ours, left = ours_in(length), max(0, remaining)
  if not ours then
    -- A quota that we know nothing else about: its word is all we have.
    if reset > 1500 then tell(permit_end + left, answered + reset, 1) end
    return
  end

  if written - prior_at >= length or written >= opened_by + length or remaining == limit - 1 then opened_by = 0 end
  if written - prior_at > memory(length) then excess, watched = 0, 0 end
  local foreign = false
  if usual then
    -- A sliding window would still have counted the request before.
    if remaining == limit - 1 and written - prior_at < 0.9 * length and limits == 1 then
      opener, opener_written = permit_end, written
    end
    foreign = compare(permit_end, written, limit, remaining, length)
    prior_end, prior_remaining, prior_at = permit_end, remaining, written
  end
  if opened_by == 0 then opened_by = counted_by end

  -- A sliding window shows no falls, only a count above ours. Some of ours were freed since the request.
  local unexplained = limit - left - ours - ceil((now - written) * limit / length)
  if foreign or unexplained > 0 then
    -- The 429s that led up to this were not our fault after all.
    if foreign and shared_until <= now then guard, strikes, review_at = LEAST_GUARD, 0, 0 end
    -- One high count may be a single burst, or our own from before a restart.
    shared_until = max(shared_until, now + ((foreign or sliding == 1) and memory(length) or 2 * length))
  end
  local shared = shared_until > now
  local is_spread = shared and length >= LONG_WINDOW and sliding == 0
  if is_spread then
    if shared_window ~= 0 then shared_window, review_at = 0, 0 end
  elseif shared then
    leave_room(limit, length, unexplained)
  end
  -- Alone, our own slots are more exact than the headers. And a sliding window has no reset.
  if not shared or sliding == 1 then return tell(0, 0, 0) end

  local window_end = min(opened_by + length, reset >= 0 and answered + reset or NEVER)
  if is_spread then
    local expected = foreign_rate() * max(0, window_end - written)
    left = max(left - floor(expected + (expected > 0 and 1.3 or 0)), floor(left / 4) - 1, 0)
  else
    local expected = foreign_rate() * left * gap
    left = max(0, left - floor(expected + math.sqrt(expected)))
  end
  tell(permit_end + left, window_end, is_spread and 1 or 0)
end
