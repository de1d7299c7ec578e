-- What the coordinators tell each other about an account: how many of its sends are unanswered, and
-- what keeps it from using its limit. Both lapse, so a dead coordinator holds nobody back.

local constants = require('constants')

local obstacles = {}

-- Notes the caller's unanswered sends. Returns those of the other coordinators.
function obstacles.share_unanswered(outbox, count)
  local all, elsewhere = outbox.record.unanswered, 0
  if count > 0 or all[outbox.caller] then outbox.changed = true end
  all[outbox.caller] = count > 0 and { count, outbox.now + constants.UNANSWERED_LASTS } or nil
  for caller, entry in pairs(all) do
    if entry[2] <= outbox.now then
      all[caller] = nil
    elseif caller ~= outbox.caller then
      elsewhere = elsewhere + entry[1]
    end
  end
  return elsewhere
end

-- `cause` is one of the API's, or 0 for none.
function obstacles.note(outbox, cause)
  local record = outbox.record
  if cause > 0 or record.obstacle then outbox.changed = true end
  record.obstacle = cause > 0 and { cause, outbox.now + constants.OBSTACLE_LASTS } or nil
end

function obstacles.latest(outbox)
  local obstacle = outbox.record.obstacle
  return obstacle and obstacle[2] > outbox.now and obstacle[1] or 0
end

return obstacles
