group_sources = files('attempt.c', 'choice.c', 'group.c', 'hedge.c', 'member.c', 'order.c')
