/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre_request_hold(): the application keeps a request's buffer beyond the reply. */
#include "rpc/server/reply.h"

int gyre_request_hold(struct gyre_request *handle, struct gyre_hold **hold)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request);

	if (error)
		return error;
	if (request->traits.extras & EXTRA_HELD)
		return fail(-EALREADY, "the request's buffer has been held before");
	request->traits.extras |= EXTRA_HELD;
	request->keeping.released = false;
	*hold = handle_of(request->keeping.handle);
	return 0;
}

static void release_at_home(struct job *job)
{
	struct request *request = container_of(job, struct request, keeping.job);

	handle_renew(request->keeping.handle);
	request->keeping.released = true;
	if (request->state == REQUEST_BUFFER_HELD)
		request_advance_later(request);
}

int gyre_hold_release(struct gyre_hold *hold)
{
	struct request *request = hold ? handle_find(hold) : NULL;

	if (!request || !handle_claim(hold))
		return fail(-EINVAL, "the hold has been released already");
	request->keeping.job.run = release_at_home;
	if (request_is_at_home(request))
		release_at_home(&request->keeping.job);
	else
		reactor_post(request->session->reactor, &request->keeping.job);
	return 0;
}
