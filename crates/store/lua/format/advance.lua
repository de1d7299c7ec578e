-- Moves the mark of the data's format on by one step, unless another coordinator has.
--
-- keys  the mark
-- args  the mark that the caller saw, and the next one

return function(keys, args)
  if redis.call('GET', keys[1]) == args[1] then redis.call('SET', keys[1], args[2]) end
  return 1
end
