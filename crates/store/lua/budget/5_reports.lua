-- Takes one report: settles its slot, and learns from its answer.

local UNUSED, ANSWERED, THROTTLED = 0, 2, 3 -- 1 is no answer

-- Fate, permit, then how long ago it was written, answered, and at the earliest counted.
local REPORT = '<BdfffB'
-- Whether the latency was usual, the provider's wait, jitter, the limit, remaining, window and reset
-- that its headers gave (negative if not), and the limits that they teach.
local ANSWER = '<BffddddBBc0'

-- A budget that was taught something outlives a break in traffic by this long.
local REMEMBER = 300000
-- A limit from headers lapses when no answer repeats it, so a wrong one cannot stop a budget for long.
local BELIEVE = 900000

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

local function throttle(permit, answered, wait, jitter, explained, has_headers)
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
  return answered + wait
end

local function read_answer(step, at, fate, permit, cost, written, answered, counted_by)
  local usual, wait, jitter, limit, remaining, length, reset, teaches, pairs
  usual, wait, jitter, limit, remaining, length, reset, teaches, pairs, at = unpack(ANSWER, step, at)
  open_lessons()
  local changed = false
  if permit > newest and permit >= born and permit < number then
    newest = permit
    if teaches == 1 then
      changed = pairs ~= learned and learned ~= ''
      learned_until = now + BELIEVE + window[limits]
      if pairs ~= learned then
        learned, prior_at, ceiling = pairs, 0, changed and 0 or ceiling
        review()
        if changed then keep(now + REMEMBER) end
      end
    end
    if remaining >= 0 then
      remaining = fate == THROTTLED and -1 or remaining
      read_remaining(permit + cost, written, answered, counted_by, usual == 1, limit, remaining, length, reset)
    end
  end

  local resume = wait >= 0 and answered + wait or 0
  if fate == THROTTLED then
    resume = throttle(permit, answered, wait, jitter, changed or shared_until > now, limit > 0)
  end
  if resume > max(now, throttled_until) then
    throttled_until, durable = resume, true
    keep(resume)
  end
  return at
end

local function note_success(permit)
  if streak_from == 0 and guard == LEAST_GUARD then return end
  if permit >= streak_from then streak_from = 0 end
  -- One growth is undone in 2,000 answers.
  guard = max(LEAST_GUARD, guard * 1.5 ^ -0.0005)
  set_spacing()
end

-- Returns where the next report starts.
local function take_report(step, at)
  local fate, permit, written, answered, earliest, has_lesson
  fate, permit, written, answered, earliest, has_lesson, at = unpack(REPORT, step, at)
  written, answered, earliest = now - written, now - answered, now - earliest
  local counted_by = min(answered, written + guard * window[1])
  if earliest > counted_by and not (earliest < answered and stayed_in_window(written, earliest)) then
    counted_by = earliest
  end
  local granted, cost = take_pending(permit)
  if granted and fate ~= UNUSED then
    hold(max(counted_by, granted), cost)
  elseif granted and permit + cost == number then
    due = min(due, max(granted, due - cost * gap)) -- nothing came after it, so its turn is free too
  end
  if fate == ANSWERED then note_success(permit) end
  if has_lesson == 1 then
    return read_answer(step, at, fate, permit, cost or 1, written, answered, counted_by)
  end
  return at
end
