-- Gathers an outbox's writes, since one command for many jobs costs a fraction of one for each.

local writes = {}

-- Lua's `unpack` fails near 8,000 values.
local MOST_ARGUMENTS = 1000

local function send(outbox, key)
  redis.call(unpack(outbox.gathered[key]))
  outbox.gathered[key] = nil
end

-- Runs a command now, after what was gathered for its key.
function writes.call(outbox, verb, key, ...)
  if outbox.gathered[key] then send(outbox, key) end
  return redis.call(verb, key, ...)
end

-- Adds one or two arguments to a command that takes any number of them.
function writes.gather(outbox, verb, key, first, second)
  local command = outbox.gathered[key]
  if command then
    local size = #command
    if command[1] == verb and size < MOST_ARGUMENTS then
      command[size + 1] = first
      if second then command[size + 2] = second end
      return
    end
    send(outbox, key)
  end
  outbox.gathered[key] = { verb, key, first, second }
end

function writes.is_gathering(outbox, verb, key)
  return outbox.gathered[key] ~= nil and outbox.gathered[key][1] == verb
end

function writes.send_all(outbox)
  for key in pairs(outbox.gathered) do send(outbox, key) end
end

-- Redis is slow to turn a number into text, and `tostring` rounds it.
function writes.digits(number)
  return string.format('%d', number)
end

return writes
