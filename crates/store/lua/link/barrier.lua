-- The small write of a barrier. Whatever holds this write holds every earlier one too.
--   keys  the primary's record
--   args  'aof' if the append-only file must get the write, and not the replicas alone

return function(keys, args)
  redis.set_repl(args[1] == 'aof' and redis.REPL_ALL or redis.REPL_REPLICA)
  return redis.call('HINCRBY', keys[1], 'barriers', 1)
end
