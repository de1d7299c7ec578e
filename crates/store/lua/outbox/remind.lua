-- Has upkeep run no later than `time`.
return function(outbox, time)
  if time < outbox.record.upkeep_at then outbox.record.upkeep_at, outbox.news = time, true end
end
