/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A group is one reactor's handle to a set of servers, its members. It keeps a channel to each
 * member, or one to each of a member's rails, and queues, routes, retries and hedges the calls. To
 * hedge a call is to send it to a second member if the first is slow. Finding the members is the
 * application's job.
 *
 * Everything here is reactor only.
 */
#ifndef GYRE_GROUP_H
#define GYRE_GROUP_H

#include <gyre/channel.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GYRE_GROUP_FANOUT 8U /* the most members that one call can name, or be sent to */

struct gyre_group;

/*
 * A member's id, which the application chooses. It must not be 0. Clients that use the same ids map
 * each key to the same members.
 */
typedef uint64_t gyre_member_id;

struct gyre_group_opts {
	size_t size;
	uint32_t calls; /* the most unfinished calls, queued ones included; default 1024 */
	/*
	 * Retries may add this percentage to the number of calls, and hedges as much again; default
	 * 10. Unused retries are saved, up to `calls` of them, to cover the burst when a member
	 * dies.
	 */
	uint32_t budget_percent;
	/*
	 * How long calls that can go nowhere else wait for a member whose channel is down. Default
	 * 600 ms, which outlasts a channel's longest pause between attempts.
	 */
	uint64_t patience_ns;
	/* The options of the group's channels. on_state runs as usual, and on_room is not used. */
	const struct gyre_channel_opts *channel;
};

void gyre_group_opts_init(struct gyre_group_opts *opts, size_t size);

/*
 * Opens a group without members. It lasts until it is closed, or its reactor drained.
 * -EINVAL: a bad option. -ENOMEM. -ESHUTDOWN: the reactor is being drained.
 */
int gyre_group_open(struct gyre_reactor *reactor, const struct gyre_group_opts *opts,
		    struct gyre_group **group);

/* As gyre_channel_close(). Queued calls have `drain_ns` too. */
int gyre_group_close(struct gyre_group *group, uint64_t drain_ns, gyre_done_fn done, void *arg);

/*
 * Adds a member. `addresses` is as for gyre_channel_open().
 *
 * -EEXIST: the id is taken. -EINVAL: the id is 0. -ESHUTDOWN. The errors of gyre_channel_open().
 */
int gyre_group_add(struct gyre_group *group, gyre_member_id id, const char *addresses);

/*
 * As gyre_group_add(), but uses the server's rails all at once. Each rail that has the same
 * transport as the first gets a channel, and a call goes to the channel that has the fewest bytes
 * under way. A channel whose rail fails takes its calls to another rail, of any transport, and
 * returns later.
 *
 * The rails are one member, which is up while any of them is. A rail that leads to a different
 * server than the first rail gets no calls.
 */
int gyre_group_add_rails(struct gyre_group *group, gyre_member_id id, const char *addresses);

struct gyre_rail_stats {
	const char *address; /* valid until the member is removed */
	/*
	 * The channel that prefers this rail, or NULL if the rail serves only for failover. Do not
	 * close it: the group does.
	 */
	struct gyre_channel *channel;
	bool in_use;    /* a channel is up on this rail, and may be given calls */
	uint64_t calls; /* whose replies came over this rail */
	uint64_t bytes; /* of those calls' payloads, in both directions */
};

/*
 * Describes one of the addresses of gyre_group_add_rails(); the first is rail 0. `size` is
 * sizeof(*stats). -ENOENT: there is no such member or rail.
 */
int gyre_group_rail_stats(const struct gyre_group *group, gyre_member_id id, uint32_t rail,
			  struct gyre_rail_stats *stats, size_t size);

/*
 * Removes a member. Its queued calls go to other members if they can, and the calls that it has
 * been sent get `drain_ns` to finish. The id is free at once. -ENOENT: no member has the id.
 */
int gyre_group_remove(struct gyre_group *group, gyre_member_id id, uint64_t drain_ns);

/* Any thread. */
struct gyre_reactor *gyre_group_reactor(const struct gyre_group *group);

/* As gyre_channel_set_credentials(), for every member, and for those that are added later. */
int gyre_group_set_credentials(struct gyre_group *group, struct gyre_credentials *credentials);

/*
 * A member's channel. Do not close it: the group does. NULL if there is no such member, or if the
 * member was added with gyre_group_add_rails(), and so may have several channels.
 */
struct gyre_channel *gyre_group_channel(const struct gyre_group *group, gyre_member_id id);

/*
 * As gyre_channel_fence(), on all of a member's channels. If a channel is full, the fence waits for
 * a place.
 *
 * The fence covers the calls that have completed, and a quorum's call once its `released` has run.
 * It does not cover other calls. Those may be in the group's queue, or return there when their
 * channel goes down, and so be sent after the fence.
 *
 * -ENOENT: no member has the id. -EINVAL. -ESHUTDOWN. -ENOMEM.
 */
int gyre_group_fence(struct gyre_group *group, gyre_member_id id, uint64_t timeout_ns,
		     gyre_done_fn done, void *arg);

/*
 * Ranks the members for a key. Writes the first `count`, at most GYRE_GROUP_FANOUT, to `members`,
 * and returns how many it wrote. The order depends on the key and the ids alone, and is the same in
 * every release. Adding or removing a member leaves the order of the others as it is.
 */
size_t gyre_group_rank(const struct gyre_group *group, const void *key, size_t key_len,
		       gyre_member_id *members, size_t count);

/*
 * Says where a call goes; leave what you do not need at zero. The policy is copied, with what it
 * points to.
 *
 * The call's candidates are `members`, or else the first `copies` members in the ranking for `key`,
 * or else all members. The call goes to the first candidate that is up. If all members are
 * candidates, it goes to the least loaded one.
 *
 * If the call fails there, and was not run or is idempotent, it goes to a candidate that it has not
 * tried, for as long as its timeout and the group's budget last. A handler's reply is not retried,
 * whatever its status.
 */
struct gyre_policy {
	const gyre_member_id *members;
	size_t member_count;
	const void *key;
	size_t key_len;
	uint32_t copies; /* 0 stands for 1 */
	/*
	 * If not 0, the call is a quorum's: it goes to every candidate, and completes once this
	 * many have replied with status 0, or that is no longer possible. The result is that of the
	 * member that decided it. Such a call needs `members` or a `key`, has no `reply` memory,
	 * and is not retried or hedged.
	 *
	 * A server that was added twice counts once, even if it restarts during the call. Its
	 * second reply is a failure, -ENOTUNIQ. The call also fails with -ENOTUNIQ if the group
	 * cannot prove that `need` of the replies came from different servers.
	 */
	uint32_t need;
	/*
	 * With `need`: runs after the result, with the call's `arg`, when every candidate has
	 * answered or failed. The payload is lent until then, so a call with a payload must set
	 * this. The error is 0 if all have succeeded. Otherwise it is that of the first failure, or
	 * -EREMOTEIO if that was a reply with a status other than 0.
	 */
	gyre_done_fn released;
	/*
	 * An idempotent call that has no reply after this time goes to a second candidate too, and
	 * the first reply wins. The second candidate's reply goes into pool buffers, and is copied
	 * to the call's `reply` memory if it wins. A call with more than 1 MiB of `reply` memory,
	 * or with `memory_for`, is not hedged.
	 */
	uint64_t hedge_ns;
	/* From 1 to 99: hedge no sooner than that percentile of the method's recent times. */
	uint32_t hedge_percentile;
	uint32_t reserved[7]; /* zero; space for later members, since the size cannot change */
};

/*
 * Starts a call, as gyre_call_start() does; `policy` and `id` may be NULL. If the chosen channel is
 * full, the call is queued, with its timeout running.
 *
 * Nearly every failure is reported to `fn`. Beside a channel's errors it can get these, with the
 * outcome GYRE_NOT_RUN unless the call may have run at a member:
 *   -EAGAIN     the group already has `calls` unfinished calls
 *   -ENOTCONN   no candidate is a member, or all have been down for `patience_ns`
 *   -EINVAL     the call has a bad method, flag or segment
 *
 * The function itself returns only these errors. -EINVAL: a bad policy, timeout, `fn` or `args`.
 * -EMSGSIZE: the arguments are over the limit. -ESHUTDOWN: the group is closing. -ENOMEM: the group
 * is full, and has no memory with which to report that to `fn`.
 */
int gyre_group_call(struct gyre_group *group, const struct gyre_call *call,
		    const struct gyre_policy *policy, gyre_result_fn fn, void *arg,
		    gyre_call_id *id);

/* As gyre_call_cancel(), on every member. A reply that has arrived already is still delivered. */
int gyre_group_cancel(struct gyre_group *group, gyre_call_id id);

/* Inside a call's `fn`: the member that the result is from, or 0 if it is from none. */
gyre_member_id gyre_group_answerer(const struct gyre_group *group);

/* Walks the reactor's groups, as the functions of <gyre/stats.h> walk their sets. */
int gyre_reactor_groups(struct gyre_reactor *reactor,
			void (*fn)(struct gyre_group *group, void *arg), void *arg);

struct gyre_group_stats {
	uint32_t number; /* counts the groups that the process has opened, from 0 */
	uint32_t members;
	uint32_t members_up;
	uint32_t in_flight; /* calls that count towards the option `calls`, queued ones included */
	uint64_t calls;     /* that it has taken */
	uint64_t retries; /* that its budget has paid for; moving a call that never left is free */
	uint64_t hedges;  /* calls that it has given to a second member, as the first was slow */
	uint64_t refused; /* calls that got -EAGAIN, and are not among `calls` */
	bool closing;
};

/* `size` is sizeof(*stats). */
int gyre_group_stats(const struct gyre_group *group, struct gyre_group_stats *stats, size_t size);

/* Its strings are valid only during the callback. */
struct gyre_member_info {
	gyre_member_id id;
	enum gyre_channel_state state; /* connecting, up or down */
	const char *cause;             /* of its being down; else "" */
	/* The `address` and the `id` in the statistics of a channel of its, an up one if any is. */
	const char *address;
	uint64_t channel_id;
	uint32_t channels;    /* 1, or as many as gyre_group_add_rails() has opened */
	uint32_t channels_up; /* those that may be given calls */
	uint32_t in_flight;   /* the group's calls that its channels have */
	uint32_t queued;      /* the calls that wait for it, since its channels are full or down */
	uint64_t calls;       /* that its channels have started */
};

/* Walks the members, as the functions of <gyre/stats.h> walk their sets. */
int gyre_group_members(const struct gyre_group *group,
		       void (*fn)(const struct gyre_member_info *member, void *arg), void *arg);

#ifdef __cplusplus
}
#endif
#endif
