/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A group is one reactor's handle to a set of servers, its members. It has a channel to each, or
 * one for each of its rails, and queues, routes, retries and hedges the calls. Finding the members
 * is the application's job.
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

/* The application chooses it, and it is not 0. Clients that use the same ids map keys alike. */
typedef uint64_t gyre_member_id;

struct gyre_group_opts {
	size_t size;
	uint32_t calls; /* that may be unfinished, queued ones included; default 1024 */
	/*
	 * Retries may add this share to the calls, and so may hedges; default 10. Unused retries
	 * are saved, up to `calls` of them, so that a member's death does not exceed the budget.
	 */
	uint32_t budget_percent;
	/*
	 * How long calls that can go nowhere else wait for a member whose channel is down. Default
	 * 600 ms, which outlasts a channel's longest pause between attempts.
	 */
	uint64_t patience_ns;
	/* For each of its channels. Its on_state runs as usual, and its on_room is not used. */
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

/* -EEXIST: the id is taken. -EINVAL: it is 0. -ESHUTDOWN. And those of gyre_channel_open(). */
int gyre_group_add(struct gyre_group *group, gyre_member_id id, const char *addresses);

/*
 * As gyre_group_add(), but uses the server's rails all at once. Each rail of the first one's
 * transport gets a channel, and a call goes to the channel that has the fewest bytes under way. A
 * channel whose rail fails takes its calls to another, of any transport, and returns later.
 *
 * The rails are one member, which is up while any of them is. A rail that leads to another server
 * than the first gets no calls.
 */
int gyre_group_add_rails(struct gyre_group *group, gyre_member_id id, const char *addresses);

struct gyre_rail_stats {
	const char *address; /* valid until the member is removed */
	/* The channel that prefers this rail, or NULL for a mere fall-back. The group closes it. */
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
 * Its queued calls go elsewhere if they can, and those that it has been sent get `drain_ns`. The id
 * is free at once. -ENOENT: no member has it.
 */
int gyre_group_remove(struct gyre_group *group, gyre_member_id id, uint64_t drain_ns);

/* Any thread. */
struct gyre_reactor *gyre_group_reactor(const struct gyre_group *group);

/* As gyre_channel_set_credentials(), for every member, and for those that are added later. */
int gyre_group_set_credentials(struct gyre_group *group, struct gyre_credentials *credentials);

/*
 * A member's channel, which is the group's to close. NULL if there is no such member, or if it is
 * one of gyre_group_add_rails(), for which no single channel speaks.
 */
struct gyre_channel *gyre_group_channel(const struct gyre_group *group, gyre_member_id id);

/*
 * As gyre_channel_fence(), on all of a member's channels, in which it waits for room. It covers the
 * calls that have completed, and a quorum's once it is released. Any other may be in the group's
 * queue, or return there when its channel goes down, and so be sent after the fence.
 *
 * -ENOENT: no member has the id. -EINVAL. -ESHUTDOWN. -ENOMEM.
 */
int gyre_group_fence(struct gyre_group *group, gyre_member_id id, uint64_t timeout_ns,
		     gyre_done_fn done, void *arg);

/*
 * Gives the first `count` members for a key, at most GYRE_GROUP_FANOUT, and returns how many there
 * are. The order depends on the key and the ids alone, and is the same in every release. A member
 * that comes or goes leaves the order of the others as it is.
 */
size_t gyre_group_rank(const struct gyre_group *group, const void *key, size_t key_len,
		       gyre_member_id *members, size_t count);

/*
 * Where a call goes; leave what you do not need at zero. It is copied, with what it points to.
 *
 * The candidates are `members`, or else the first `copies` members for `key`, or else all members.
 * A call goes to the first candidate that is up; among all members, to the least loaded one.
 *
 * If it fails there, and was not run or is idempotent, it goes to a candidate that it has not
 * tried, for as long as its timeout and the group's budget last. A handler's status is no failure.
 */
struct gyre_policy {
	const gyre_member_id *members;
	size_t member_count;
	const void *key;
	size_t key_len;
	uint32_t copies; /* 0 stands for 1 */
	/*
	 * If not 0, the call goes to every candidate, and completes once this many have replied
	 * with status 0, or no longer can. The result is that of the member that decided it. Such a
	 * call needs `members` or a `key`, has no `reply` memory, and is not retried or hedged.
	 * Members that are one server count once; a second reply from it is a failure, -ENOTUNIQ.
	 */
	uint32_t need;
	/*
	 * With `need`: runs after the result, with the call's `arg`, when every member has answered
	 * or failed. The payload is lent until then, so a call that has one must give this. Its
	 * error is 0 if all have succeeded, else the first failure's: -EREMOTEIO for a status.
	 */
	gyre_done_fn released;
	/*
	 * An idempotent call that has no reply after this time goes to a second candidate too, and
	 * the first reply wins. The second uses pool buffers, and is copied into `reply` memory if
	 * it wins; a call with more than 1 MiB of that, or with `memory_for`, is not hedged.
	 */
	uint64_t hedge_ns;
	/* From 1 to 99: hedge no sooner than that percentile of the method's recent times. */
	uint32_t hedge_percentile;
	uint32_t reserved[7]; /* zero; space for later members, since the size cannot change */
};

/*
 * Starts a call, as gyre_call_start() does; `policy` and `id` may be NULL. A call for which a
 * channel has no room is queued, with its timeout running. Whatever can befall a correct call goes
 * to `fn`, which beside a channel's errors can get these, as not run unless the outcome says so:
 *   -EAGAIN     the group has `calls` unfinished
 *   -ENOTCONN   no candidate is a member, or all have been down for `patience_ns`
 *
 * A bad method, flag or segment goes to `fn` too, as -EINVAL.
 *
 * -EINVAL: a bad policy, timeout, `fn` or `args`. -EMSGSIZE: the arguments are over the limit.
 * -ESHUTDOWN: closing. -ENOMEM: the group is full, and not even that can be noted.
 */
int gyre_group_call(struct gyre_group *group, const struct gyre_call *call,
		    const struct gyre_policy *policy, gyre_result_fn fn, void *arg,
		    gyre_call_id *id);

/* As gyre_call_cancel(), on every member. A reply that has arrived already is still delivered. */
int gyre_group_cancel(struct gyre_group *group, gyre_call_id id);

/* Inside a call's `fn`: the member that the result is from, or 0 if it is from none. */
gyre_member_id gyre_group_answerer(const struct gyre_group *group);

#ifdef __cplusplus
}
#endif
#endif
