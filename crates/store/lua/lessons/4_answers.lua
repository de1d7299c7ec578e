-- Learns from an answer: its wait, its limits, and what a 429 says about our own pace.

-- After a slow answer, the fastest latency; the provider's wait; jitter; the limit, remaining, window
-- and reset that its headers gave; and the limits that they teach. What is not given is negative.
local ANSWER = '<fffddddBBc0'

-- A budget that was taught something outlives a break in traffic by this long.
local REMEMBER = 300000
-- A limit from headers lapses when no answer repeats it, so a wrong one cannot stop a budget for long.
local BELIEVE = 900000

-- No answer comes while we wait out a spent quota, so a plausible one lasts for its whole window.
local function believed_for(pairs)
  local span = BELIEVE
  each_pair(pairs, function(count, length)
    if length / count <= BELIEVE then span = max(span, length) end
  end)
  return span
end

-- 429s that neither headers nor another program explain mean that the true limit is lower.
local function strike(has_headers)
  strikes = strikes * math.exp((struck_at - now) / (10 * window[1])) + 1
  struck_at = now
  local raised_lately = raise_at > 0 and now < raise_at + window[1] and now > raise_at - 5 * window[1]
  if strikes < (has_headers and 3.2 or 2.3) and not raised_lately then return end
  -- What the provider let through is the best guess, as long as it is no more than a halving.
  ceiling = max(1, ceil(own[1] / 2), min(own[1] - 1, used[1] + out - 1))
  quiet = raised_lately and min(2 * quiet, 480) or 30
  raise_at, strikes, guard = now + quiet * window[1], 0, LEAST_GUARD
end

-- Returns how long to pause.
local function throttle(permit, wait, jitter, explained, has_headers)
  if permit >= episode and permit < number then
    episode, streak, streak_from = number, streak_from > 0 and streak + 1 or 1, number
    if not explained and streak == 1 then
      guard = min(MOST_GUARD, guard * 1.5)
      strike(has_headers)
    end
    review_at = 0
  end
  -- A provider that keeps refusing while it asks for no wait gets the backoff too.
  if wait < 0 or (wait < 100 and streak > 2) then
    wait = min(30000, 1000 * 2 ^ max(0, streak - 1) * (1 + jitter / 4))
  end
  keep(now + REMEMBER)
  return wait
end

-- This report's ANSWER.
local fastest, wait, jitter, limit, remaining, length, reset, teaches, taught

local function learn(throttled, permit, cost, written, answered, counted_by)
  -- It may have arrived late, among the requests that followed it.
  if fastest >= 0 then calm_after = max(calm_after, answered - fastest) end
  local changed = false
  if permit > newest and permit >= born and permit < number then
    newest = permit
    if teaches == 1 then
      changed = taught ~= learned and learned ~= ''
      learned_until = now + believed_for(taught)
      if taught ~= plan then keep(now + REMEMBER) end
      if taught ~= learned then
        learned, prior_at, ceiling = taught, 0, changed and 0 or ceiling
        review()
      end
    end
    if remaining >= 0 then
      local left = throttled and -1 or remaining
      read_remaining(permit + cost, written, answered, counted_by, fastest < 0, limit, left, length, reset)
    end
  end

  local resume = wait >= 0 and answered + wait or 0
  if throttled then
    resume = answered + throttle(permit, wait, jitter, changed or shared_until > now, limit > 0)
  end
  if resume > max(now, throttled_until) then
    throttled_until, due, durable = resume, max(due, resume), true
    keep(resume)
  end
end

-- After a slow answer, a fixed window's headers can show whether the request arrived late, and
-- whether that matters. Returns when to count it, or nothing if they cannot.
local function place_in_window(permit_end, written, answered, usual)
  if fastest < 0 or strict or remaining < 0 or length ~= window[1] or now - opener_written > 3 * length then return end
  local latest = answered - fastest
  -- Still in the window that it was meant for, which ends for all its requests at once.
  if written > opener_written and latest < opener_written + length then return usual end
  -- Counted nearer the start of a window than it was sent: it slipped into the next. On a high limit
  -- ordinary jitter does that, and the guard covers it.
  if gap > guard * length and limit - remaining <= (permit_end - opener) % limit then return max(usual, latest) end
end

-- Reads the ANSWER at `at`. Returns where it ends, and what `place_in_window` says.
local function read_answer(step, at, permit_end, written, answered, usual)
  fastest, wait, jitter, limit, remaining, length, reset, teaches, taught, at = unpack(ANSWER, step, at)
  open()
  return at, place_in_window(permit_end, written, answered, usual)
end

return {
  review = review, obey = obey, set_spacing = set_spacing, read_answer = read_answer, learn = learn, close = close,
}
