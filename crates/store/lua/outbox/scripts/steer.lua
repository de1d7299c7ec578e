-- Holds an account's jobs, or lets them go on. The request is a `Steer` of `src/outbox/mod.rs`.
-- Returns whether they were held before.

local halts = require('outbox.halts')
local marks = require('outbox.marks')
local script = require('outbox.script')

return script.of(function(outbox, request)
  local was_held = outbox.record.held or false
  if request == 'hold' then marks.hold(outbox) else marks.go_on(outbox) end
  if request == 'resume' then halts.end_all(outbox) end
  return was_held
end)
