/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Memory windows. Soft-RoCE lets an access reach beyond its window, up to the registration's end.
 * Where both ends are in this process, the shim does not.
 */
#include <stdlib.h>
#include <sys/queue.h>

#include "internal.h"

struct binding {
	const struct ibv_mw *mw;
	struct target target; /* of no length unless it is bound */
	LIST_ENTRY(binding) entry;
};

static LIST_HEAD(, binding) bindings;

static struct binding *binding_of(const struct ibv_context *context, uint32_t key)
{
	struct binding *binding;

	LIST_FOREACH(binding, &bindings, entry) {
		if (binding->target.length > 0 && binding->target.key == key &&
		    binding->mw->context == context)
			break;
	}
	return binding;
}

static struct binding *must_find(const struct ibv_mw *mw)
{
	struct binding *binding;

	LIST_FOREACH(binding, &bindings, entry) {
		if (binding->mw == mw)
			return binding;
	}
	breach("a window was used after its end");
}

void window_adopt(const struct ibv_mw *mw)
{
	struct binding *binding = malloc(sizeof(*binding));

	if (!binding)
		breach("out of memory");
	*binding = (struct binding){ .mw = mw };
	LIST_INSERT_HEAD(&bindings, binding, entry);
}

void window_forget(const struct ibv_mw *mw)
{
	struct binding *binding = must_find(mw);

	LIST_REMOVE(binding, entry);
	free(binding);
}

static void note_bind(const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	struct binding *binding = must_find(wr->bind_mw.mw);

	if (info->length == 0 || binding->target.length > 0)
		breach("a window has no length, or is bound already");
	if (wr->bind_mw.rkey == binding->target.key)
		breach("a window is bound with the key that it had before");
	counts.bound_bytes += info->length;
	counts.latest_window = binding->target =
		(struct target){ (uint8_t *)(uintptr_t)info->addr, info->length, wr->bind_mw.rkey };
}

static void check_access(const struct target *window, const struct ibv_send_wr *wr)
{
	uint64_t start = wr->wr.rdma.remote_addr - (uintptr_t)window->address;
	uint64_t end = start;

	for (int i = 0; i < wr->num_sge; i++)
		end += wr->sg_list[i].length;
	if (start > window->length || end > window->length)
		breach("an access reaches outside its window");
}

void window_note_closed(const struct ibv_context *context, uint32_t key)
{
	struct binding *binding = binding_of(context, key);

	if (binding)
		binding->target.length = 0;
}

void window_follow(const struct ibv_context *context, const struct ibv_send_wr *wr)
{
	struct binding *binding;

	if (wr->opcode == IBV_WR_BIND_MW) {
		note_bind(wr);
	} else if (wr->opcode == IBV_WR_LOCAL_INV) {
		binding = binding_of(context, wr->invalidate_rkey);
		if (!binding)
			breach("no window is bound with the key to invalidate");
		binding->target.length = 0;
	} else if (wr->opcode == IBV_WR_RDMA_READ || wr->opcode == IBV_WR_RDMA_WRITE) {
		binding = binding_of(context, wr->wr.rdma.rkey);
		if (binding)
			check_access(&binding->target, wr);
	}
}
