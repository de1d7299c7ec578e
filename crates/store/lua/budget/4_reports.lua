-- Takes one report: settles its slot, and passes its answer on to the lessons.

local UNUSED, ANSWERED, THROTTLED = 0, 2, 3 -- 1 is no answer

-- Fate, permit; how long ago it was written, answered, and at the earliest counted; whether an ANSWER follows.
local REPORT = '<BdfffB'

local loaded

local function taught()
  loaded = loaded or load_lessons()
  return loaded
end

local function note_success(permit)
  if permit >= streak_from then streak_from = 0 end
  if guard > LEAST_GUARD then
    -- One growth is undone in 2,000 answers.
    guard = max(LEAST_GUARD, guard * 1.5 ^ -0.0005)
    taught().set_spacing()
  end
end

-- Returns where the next report starts.
local function take_report(step, at)
  local fate, permit, written, answered, earliest, has_answer, placed
  fate, permit, written, answered, earliest, has_answer, at = unpack(REPORT, step, at)
  written, answered, earliest = now - written, now - answered, now - earliest
  local granted, cost = take_pending(permit)
  local usual = min(answered, written + guard * window[1])
  if has_answer == 1 then
    at, placed = taught().read_answer(step, at, permit + (cost or 1), written, answered, usual)
  end
  local counted_by = placed or max(usual, earliest)

  if granted and fate ~= UNUSED then
    hold(max(counted_by, granted), cost)
  elseif granted and permit + cost == number then
    -- Nothing came after it, so its turn is free too.
    due = min(due, max(granted, throttled_until, due - cost * gap))
  end
  if fate == ANSWERED then note_success(permit) end
  if has_answer == 1 then loaded.learn(fate == THROTTLED, permit, cost or 1, written, answered, counted_by) end
  return at
end
