-- Counts the jobs of an account or of one batch.
--
-- ARGV  account, batch (or empty), the span over which to count sent jobs
-- Returns the counts by state; then, for the whole account, jobs that are due by priority, the
-- longest wait among them, the jobs sent within the span, and the view.

local counts, due, oldest = {}, {}, now
for state = QUEUED, EXPIRED do counts[state] = call('ZCARD', state_key(state, ARGV[2] ~= '' and ARGV[2] or nil)) end
for rank = URGENT, BULK do
  due[rank] = call('ZCARD', due_key(rank))
  oldest = math.min(oldest, tonumber(call('ZRANGE', due_key(rank), '0', '0', 'WITHSCORES')[2]) or now)
end
return { counts, due, now - oldest, call('ZCOUNT', ended_key(SENT), '(' .. text(now - ARGV[3]), '+inf'), view() }
