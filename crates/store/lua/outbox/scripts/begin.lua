-- Gives a new account its outbox, unless it has one.

local marks = require('outbox.marks')
local script = require('outbox.script')

return script.of(function(outbox)
  if outbox.is_new then marks.begin(outbox) end
  return true
end)
