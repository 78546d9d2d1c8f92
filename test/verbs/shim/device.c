/* SPDX-License-Identifier: BSD-3-Clause */

/* The device as Gyre sees it: its limits, windows, registrations and completion queues. */
#include <dlfcn.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "internal.h"

#undef ibv_reg_mr

#define REMOTE_RIGHTS   (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define MELLANOX_VENDOR 0x02c9
#define TYPE_2_CLAIMS   (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)

/* No mutex, because the conformance suite counts those that a call takes. */
static sem_t lock;

static struct ibv_device *devices[8];

const struct profile *profile;
struct shim_counts counts;
struct ibv_context_ops provider;

bool shim_lock(void)
{
	while (sem_wait(&lock) != 0)
		continue;
	return true;
}

void shim_unlock(const bool *locked)
{
	sem_post(&lock);
}

void breach(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	fputs("verbs shim: ", stderr);
	vfprintf(stderr, format, values);
	fputc('\n', stderr);
	va_end(values);
	abort();
}

/* By handle, because RTLD_NEXT finds a symbol's oldest version in some C libraries. */
void *real_function(const char *name)
{
	static void *_Atomic library;

	if (!library)
		library = dlopen("librdmacm.so.1", RTLD_LAZY);

	void *function = library ? dlsym(library, name) : NULL;

	if (!function)
		breach("cannot find %s", name);
	return function;
}

/* librdmacm goes by this too, and disconnects as it would on iWARP. */
static void set_transport(struct ibv_device *device)
{
	device->transport_type = profile->quirks & IWARP ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
}

static void adopt(struct ibv_device *device)
{
	size_t at = 0;

	while (devices[at] && devices[at] != device) {
		if (++at == sizeof(devices) / sizeof(*devices) - 1)
			breach("there are too many devices");
	}
	devices[at] = device;
	set_transport(device);
}

void shim_reset(const char *name)
{
	LOCKED;

	profile = profile_named(name);
	for (struct ibv_device **device = devices; *device; device++)
		set_transport(*device);
	counts = (struct shim_counts){
		.queue_pairs = counts.queue_pairs,
		.completion_queues = counts.completion_queues,
		.windows = counts.windows,
		.registrations = counts.registrations,
		.thread_domains = counts.thread_domains,
	};
}

__attribute__((constructor)) static void start(void)
{
	const char *name = getenv("GYRE_TEST_DEVICE");

	sem_init(&lock, 0, 1);
	shim_reset(name ? name : "plain");
}

struct shim_counts shim_counts(void)
{
	LOCKED;

	return counts;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	LOCKED;

	if (!(profile->quirks & GRANTS_WINDOWS) || !provider.alloc_mw) {
		errno = EOPNOTSUPP;
		return NULL;
	}

	struct ibv_mw *mw = provider.alloc_mw(pd, type);

	if (mw)
		window_adopt(mw);
	counts.windows += mw != NULL;
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	LOCKED;

	window_forget(mw);

	int error = provider.dealloc_mw(mw);

	counts.windows -= error == 0;
	return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);
	LOCKED;

	if (!context)
		return NULL;
	if (provider.post_send && provider.post_send != context->ops.post_send)
		breach("it can stand in front of only one kind of device");
	provider = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	context->ops.req_notify_cq = req_notify_cq;
	context->ops.alloc_mw = alloc_mw;
	context->ops.dealloc_mw = dealloc_mw;
	domains_attach(context);
	events_attach(context);
	adopt(context->device);
	return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int error = REAL(ibv_query_device)(context, device_attr);
	LOCKED;

	if (error)
		return error;
	device_attr->max_sge = MIN(device_attr->max_sge, profile->sge_max);
	device_attr->max_sge_rd = MIN(device_attr->max_sge_rd, profile->read_sge_max);
	device_attr->max_cqe = MIN(device_attr->max_cqe, profile->entries_max);
	device_attr->max_qp_rd_atom = MIN(device_attr->max_qp_rd_atom, profile->reads_max);
	device_attr->max_qp_init_rd_atom =
		MIN(device_attr->max_qp_init_rd_atom, profile->reads_max);
	if (profile->quirks & MELLANOX)
		device_attr->vendor_id = MELLANOX_VENDOR;
	if (!(profile->quirks & CLAIMS_WINDOWS))
		device_attr->device_cap_flags &= ~(unsigned)TYPE_2_CLAIMS;
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned access)
{
	bool relaxed = access & IBV_ACCESS_RELAXED_ORDERING;

	if (relaxed && (profile->quirks & REFUSES_RELAXED)) {
		errno = EINVAL;
		return NULL;
	}

	struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
	LOCKED;

	if (access & REMOTE_RIGHTS)
		breach("%zu bytes were registered with remote rights", length);
	if (mr && !counts.first_registration.address)
		counts.first_registration = (struct target){ addr, length, mr->rkey ?: mr->lkey };
	counts.registrations += mr != NULL;
	counts.relaxed_registrations += mr && relaxed;
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	int error = REAL(ibv_dereg_mr)(mr);
	LOCKED;

	counts.registrations -= error == 0;
	return error;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	LOCKED;

	if (cqe > profile->entries_max) {
		errno = EINVAL;
		return NULL;
	}

	struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);

	counts.completion_queues += cq != NULL;
	counts.vectors |= UINT64_C(1) << comp_vector % 64;
	return cq;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return EOPNOTSUPP;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	int error = REAL(ibv_destroy_cq)(cq);
	LOCKED;

	counts.completion_queues -= error == 0;
	return error;
}
