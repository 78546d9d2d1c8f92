/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre_request_fetch(): moving a payload, or a range of it, into the application's memory. */
#include "rpc/server/reply.h"

static void call_back(struct request *request)
{
	request->fetch.done(request->fetch.error, request->fetch.arg);
}

void fetch_finish(struct request *request, int error)
{
	request_move(request, REQUEST_RUNNING);
	request->fetch.error = error;
	travel_back(request, call_back);
}

static bool is_bulk(const struct request *request)
{
	return request->payload_len > request->session->terms.eager_bytes;
}

static void begin(struct request *request)
{
	uint32_t length = request->inbound.length;

	request_move(request, REQUEST_FETCHING);
	request->history.fetched = true;
	if (is_bulk(request) && length > 0 && !request->history.error) {
		transfer_start(request);
		return;
	}
	if (!is_bulk(request))
		vector_write(&request->inbound, 0,
			     (uint8_t *)request->buffers.iov->iov_base + request->inbound_at,
			     length);
	request->transfer.hold.moved = length;
	request->transfer.one_sided = false;
	request_advance_later(request);
}

static int check(const struct request *request, gyre_done_fn done)
{
	int error = request_check_running(request);

	if (!error && (!request->method->own_memory || !done))
		return fail(-EINVAL, "only a GYRE_METHOD_OWN_MEMORY method can fetch its payload, "
				     "and with a callback");
	return error;
}

static int start(struct gyre_request *handle, struct request *request, size_t offset,
		 const struct iovec *iov, size_t length, struct fetch fetch)
{
	if (handle_is_cancelled(handle))
		return fail(-ECANCELED, "the request has been cancelled");
	request->traits.fetched = true;
	request->fetch = fetch;
	request->inbound_at = (uint32_t)offset;
	vector_init(&request->inbound, iov, (uint32_t)length);
	travel_home(handle, begin);
	return 0;
}

int gyre_request_fetch(struct gyre_request *handle, const struct iovec *iov, size_t count,
		       gyre_done_fn done, void *arg)
{
	struct request *request = handle_find(handle);
	int error = check(request, done);

	if (error)
		return error;
	if (request->traits.fetched)
		return fail(-EINVAL, "the payload, or a range of it, has been fetched already");
	if (iov_length(iov, count) < request->payload_len)
		return fail(-EMSGSIZE, "the payload has %u bytes, and the memory for it only %zu",
			    request->payload_len, iov_length(iov, count));
	return start(handle, request, 0, iov, request->payload_len, (struct fetch){ done, arg, 0 });
}

int gyre_request_fetch_range(struct gyre_request *handle, size_t offset, const struct iovec *iov,
			     size_t count, gyre_done_fn done, void *arg)
{
	struct request *request = handle_find(handle);
	size_t length = iov_length(iov, count);
	int error = check(request, done);

	if (error)
		return error;
	if (offset > request->payload_len || length > request->payload_len - offset)
		return fail(-ERANGE, "the payload has %u bytes, and the range is %zu from %zu on",
			    request->payload_len, length, offset);
	if (is_bulk(request) && offset + length < request->payload_len &&
	    !request->session->takes_ranges)
		return fail(-EPROTONOSUPPORT,
			    "the client runs Gyre 0.1, which sends a payload only "
			    "to its end; upgrade it");
	return start(handle, request, offset, iov, length, (struct fetch){ done, arg, 0 });
}
