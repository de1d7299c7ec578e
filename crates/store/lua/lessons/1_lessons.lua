-- What answers and operators have taught a budget. The files of this folder are the body of one
-- function, `load_lessons`, so that a call that needs none of them does not pay for their closures.

local cap -- the operator's pairs
local learned, learned_until -- the provider's pairs
local ceiling, raise_at, quiet -- a cut of the shortest limit after 429s that nothing else explains
local streak, episode, strikes, struck_at -- 429s in a row, and the first permit number after the last one
local newest -- the newest permit whose answer was read
local prior_end, prior_remaining, prior_at, calm_after -- the last answer that the next is compared with
local sliding -- 1 once the headers have shown that the provider's window is not a fixed one
local opener, opener_written -- our last request that surely opened a fixed window: its number, and its write
local opened_by -- the provider's present window opened no later than this
local excess, watched -- requests counted by the provider that were not ours, and the time watched for them
local shared_until, shared_window, shared_own

local LESSONS = '<dddddddddddddI4I4I4ffffHBBc0Bc0'
local is_open

local function open()
  if is_open then return end
  is_open = true
  learned_until, raise_at, episode, struck_at, newest, prior_end, prior_remaining, prior_at, calm_after, opener,
    opener_written, opened_by, shared_until, ceiling, streak, shared_window, strikes, excess, watched, shared_own,
    quiet, sliding, cap, learned = unpack(LESSONS, lessons ~= '' and lessons or string.rep('\0', 256))
end

local function close()
  if not is_open then return end
  is_open = false
  lessons = pack(LESSONS, learned_until, raise_at, episode, struck_at, newest, prior_end, prior_remaining, prior_at,
    calm_after, opener, opener_written, opened_by, shared_until, ceiling, streak, shared_window, strikes, excess,
    watched, shared_own, quiet, sliding, #cap, cap, #learned, learned)
  -- Nothing learned yet, which is worth no space.
  if newest + episode + calm_after == 0 and cap == '' then lessons = '' end
end
