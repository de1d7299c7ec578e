-- Notices that Redis has gone back in time, as after a restart from a snapshot.
--
-- An outbox's mark counts its writes. Coordinators and workers remember the newest that was durable,
-- and an outbox that is behind it is held. Sends are counted apart from people's changes, so that new
-- jobs cannot cover up lost claims before a worker has been heard.

local events = require('outbox.events')

local marks = {}

-- More jobs than can have been lost, so that no id is given twice.
local LOST_IDS = 1e9

function marks.hold(outbox)
  local record = outbox.record
  if record.held then return end
  record.held, record.went_back_at, record.last_id = true, outbox.now, math.max(record.last_id, outbox.now) + LOST_IDS
  outbox.changed, outbox.news = true, true
  events.halted(outbox, 'Redis has gone back in time, so the jobs are held')
end

function marks.check(outbox, known)
  local mark = outbox.record.mark
  if mark.sends < known.sends or mark.changes < known.changes then marks.hold(outbox) end
end

-- `kind` is 'sends' or 'changes'.
function marks.advance(outbox, kind)
  outbox.record.mark[kind], outbox.changed = outbox.record.mark[kind] + 1, true
end

-- An outbox is written less than once a microsecond, so this is past every mark that anyone remembers.
function marks.begin(outbox)
  local record = outbox.record
  record.held, record.mark, outbox.changed = nil, { sends = outbox.now * 1000, changes = outbox.now * 1000 }, true
end

function marks.go_on(outbox)
  if not outbox.record.held then return end
  marks.begin(outbox)
  outbox.news = true
  if not next(outbox.record.halts) then events.resumed(outbox) end
end

return marks
