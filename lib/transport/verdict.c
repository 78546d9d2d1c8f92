/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's answer to a connect request, which every transport carries in the same form. */
#include "transport/verdict.h"

#include "transport/check.h"

static uint32_t sum_of(struct verdict verdict)
{
	verdict.sum = 0;
	return check_sum(0, &verdict, sizeof(verdict));
}

struct verdict verdict_make(const struct link *link, int error)
{
	struct verdict verdict = { .error = error };

	if (error)
		error_copy_printable(verdict.text, sizeof(verdict.text), gyre_last_error(),
				     CAUSE_MAX);
	if (link && link->checked) {
		verdict.checked = UINT8_MAX;
		verdict.sum = sum_of(verdict);
	}
	return verdict;
}

int verdict_read(struct link *link, const struct verdict *verdict)
{
	char text[sizeof(verdict->text) + 1];
	bool plausible = verdict->error <= 0 && verdict->error >= -ERRNO_MAX;

	/* Bytes with neither a plausible error nor `checked` of 0xff are another protocol's. */
	if (verdict->checked && (plausible || verdict->checked == UINT8_MAX) &&
	    verdict->sum != sum_of(*verdict))
		return fail(-EBADMSG, "the answer to the connect request failed its checksum");
	if (!plausible)
		return fail(-EPROTO, "what listens there is not a Gyre server; check the address");
	if (verdict->error == 0) {
		link->checked = verdict->checked != 0;
		return 0;
	}
	error_copy_printable(text, sizeof(text), verdict->text, sizeof(verdict->text));
	return fail(verdict->error, "the server refused: %s", text);
}
