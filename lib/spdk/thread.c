/* SPDX-License-Identifier: BSD-3-Clause */

/* A reactor as a poller of an spdk_thread. */
#include <spdk/string.h>

#include "internal.h"

struct attachment {
	struct spdk_thread *thread;
	struct gyre_reactor *reactor;
	struct spdk_poller *poller;
	struct spdk_interrupt *interrupt;
	int fd; /* a dup() of the reactor's: SPDK still watches it after the reactor is freed */
	unsigned holds;
	struct completion *detached;
	bool drained;
	int drain_error;
	LIST_ENTRY(attachment) entry; /* listed while its thread has a hold on it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, attachment) attachments;

static const void *identity(void)
{
	return spdk_get_thread();
}

static struct attachment *current(void)
{
	struct attachment *attachment;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(attachment, &attachments, entry) {
		if (attachment->thread == spdk_get_thread())
			break;
	}
	pthread_mutex_unlock(&lock);
	return attachment;
}

/* Frees an attachment whose reactor is gone. */
static void release(struct attachment *attachment)
{
	spdk_interrupt_unregister(&attachment->interrupt);
	spdk_poller_unregister(&attachment->poller);
	if (attachment->fd >= 0)
		close(attachment->fd);
	if (attachment->detached)
		completion_send(attachment->detached, attachment->drain_error);
	free(attachment);
	runtime_leave();
}

static int gyre_poll(void *arg)
{
	struct attachment *attachment = arg;
	int worked = gyre_reactor_poll(attachment->reactor);

	/* It is refused for as long as a handler holds a request that the drain cut short. */
	if (attachment->drained && gyre_reactor_destroy(attachment->reactor) == 0)
		release(attachment);
	return worked > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static void follow_mode(struct spdk_poller *poller, void *reactor, bool interrupt_mode)
{
	gyre_reactor_set_mode(reactor, interrupt_mode ? GYRE_MODE_EVENT : GYRE_MODE_POLL);
}

static int start_polling(struct attachment *attachment)
{
	attachment->poller = SPDK_POLLER_REGISTER(gyre_poll, attachment, 0);
	if (!attachment->poller)
		return refuse(-ENOMEM, "cannot register a poller");
	if (!spdk_interrupt_mode_is_enabled())
		return 0;

	attachment->fd = fcntl(gyre_reactor_fd(attachment->reactor), F_DUPFD_CLOEXEC, 0);
	if (attachment->fd < 0)
		return refuse(-EMFILE, "cannot copy a descriptor: %s", spdk_strerror(errno));
	attachment->interrupt = SPDK_INTERRUPT_REGISTER(attachment->fd, gyre_poll, attachment);
	if (!attachment->interrupt)
		return refuse(-ENOMEM, "cannot register an interrupt");
	spdk_poller_register_interrupt(attachment->poller, follow_mode, attachment->reactor);
	return 0;
}

static int attachment_new(struct attachment **result)
{
	struct gyre_reactor_opts opts;
	struct gyre *gyre;
	int error = runtime_enter(&gyre, &opts);

	if (error)
		return error;

	struct attachment *attachment = malloc(sizeof(*attachment));

	if (!attachment) {
		runtime_leave();
		return refuse(-ENOMEM, "no memory to attach a thread");
	}
	*attachment = (struct attachment){ .thread = spdk_get_thread(), .fd = -1 };
	opts.mode = GYRE_MODE_POLL;
	opts.identity = identity;
	error = gyre_reactor_create(gyre, &opts, &attachment->reactor);
	error = error ? refuse(error, "%s", gyre_last_error()) : start_polling(attachment);
	if (error) {
		if (attachment->reactor)
			gyre_reactor_destroy(attachment->reactor);
		release(attachment);
		return error;
	}
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&attachments, attachment, entry);
	pthread_mutex_unlock(&lock);
	*result = attachment;
	return 0;
}

int gyre_spdk_attach(struct gyre_reactor **reactor)
{
	struct attachment *attachment = current();
	int error = attachment ? 0 : attachment_new(&attachment);

	if (error)
		return error;
	attachment->holds++;
	*reactor = attachment->reactor;
	return 0;
}

static void note_drained(int error, void *arg)
{
	struct attachment *attachment = arg;

	attachment->drained = true;
	attachment->drain_error = error;
}

int gyre_spdk_detach(uint64_t drain_ns, gyre_done_fn done, void *arg)
{
	struct attachment *attachment = current();

	if (!attachment)
		return refuse(-ENOENT, "the calling thread is not attached");

	struct completion *completion = completion_new(done, arg);

	if (!completion)
		return refuse(-ENOMEM, "no memory to detach a thread");
	if (--attachment->holds > 0) {
		completion_send(completion, 0);
		return 0;
	}
	pthread_mutex_lock(&lock);
	LIST_REMOVE(attachment, entry);
	pthread_mutex_unlock(&lock);
	attachment->detached = completion;
	/* If the host has begun a drain of its own, the reactor goes as soon as it is empty. */
	if (gyre_reactor_drain(attachment->reactor, drain_ns, note_drained, attachment) != 0) {
		attachment->drained = true;
		gyre_reactor_set_mode(attachment->reactor, GYRE_MODE_POLL);
	}
	return 0;
}

struct gyre_reactor *gyre_spdk_reactor(void)
{
	struct attachment *attachment = current();

	return attachment ? attachment->reactor : NULL;
}
