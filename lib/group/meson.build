group_sources = files('attempt.c', 'choice.c', 'fence.c', 'group.c', 'hedge.c', 'leg.c',
  'member.c', 'order.c', 'quorum.c', 'spread.c', 'stats.c')
