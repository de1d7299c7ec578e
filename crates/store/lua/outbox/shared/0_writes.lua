-- Gathers writes, since one command for many jobs costs a fraction of one for each.

local gathered = {} -- by key, the command that is still to be sent

local function send(key)
  redis.call(unpack(gathered[key]))
  gathered[key] = nil
end

-- Runs a command now, after what was gathered for its key.
local function call(verb, key, ...)
  if gathered[key] then send(key) end
  return redis.call(verb, key, ...)
end

-- Adds one or two arguments to a command that takes any number of them.
local function gather(verb, key, first, second)
  local command = gathered[key]
  if command and (command[1] ~= verb or #command > 1000) then send(key) end
  command = gathered[key] or { verb, key }
  local size = #command
  gathered[key], command[size + 1], command[size + 2] = command, first, second
end

local function send_all()
  for key in pairs(gathered) do send(key) end
end
