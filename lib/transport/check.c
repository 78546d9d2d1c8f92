/* SPDX-License-Identifier: BSD-3-Clause */

/* Checking frames with CRC32C, in the same way on every transport. */
#include "transport/check.h"

#include <isa-l/crc.h>

#include "env/log.h"

uint32_t check_sum(uint32_t sum, const void *data, size_t length)
{
	return length > 0 ? ~crc32_iscsi((unsigned char *)data, (int)length, ~sum) : sum;
}

uint32_t check_sum_vector(struct vector *vector, uint32_t at, uint32_t length)
{
	uint32_t sum = 0;

	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		sum = check_sum(sum, piece.iov_base, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
	return sum;
}

static uint32_t sum_lengths(const struct frame *frame, uint32_t serial)
{
	const uint32_t words[] = { frame->head_len, frame->body_len, serial };

	return check_sum(0, words, sizeof(words));
}

static uint32_t sum_head(const struct frame_check *check, const struct frame *frame)
{
	return check_sum(check_sum(0, check, offsetof(struct frame_check, head)), frame->head,
			 frame->head_len);
}

struct frame_check check_make(struct link *link, const struct frame *frame, uint32_t body_sum)
{
	struct frame_check check = { .serial = link->sent_serial++, .body = body_sum };

	check.lengths = sum_lengths(frame, check.serial);
	check.head = sum_head(&check, frame);
	return check;
}

bool check_lengths(struct link *link, const struct frame_check *check, const struct frame *frame)
{
	return (check->serial == link->received_serial &&
		check->lengths == sum_lengths(frame, check->serial)) ||
	       check_mismatch(link, "the start of a frame");
}

bool check_head(struct link *link, const struct frame_check *check, const struct frame *frame)
{
	return check->head == sum_head(check, frame) || check_mismatch(link, "the head of a frame");
}

bool check_body(struct link *link, const struct frame_check *check, uint32_t body_sum)
{
	link->received_serial++;
	return check->body == body_sum || check_mismatch(link, "the body of a frame");
}

bool check_contents(struct link *link, const struct frame_check *check, const struct frame *frame)
{
	return check_head(link, check, frame) &&
	       check_body(link, check, check_sum(0, frame->body, frame->body_len));
}

bool check_and_strip(struct link *link, struct frame *frame)
{
	struct frame_check check;

	if (frame->head_len < sizeof(check))
		return check_mismatch(link, "the start of a frame");
	frame->head_len -= sizeof(check);
	memcpy(&check, frame->head + frame->head_len, sizeof(check));
	return check_lengths(link, &check, frame) && check_contents(link, &check, frame);
}

bool check_mismatch(struct link *link, const char *what)
{
	static const struct attachment_key logged_at_key = { sizeof(uint64_t) };
	struct gyre_reactor *reactor = link->reactor;
	uint64_t *logged_at = attachment_get(&reactor->attachments, &logged_at_key);

	if (link_has_ended(link))
		return false;
	reactor->counters.damaged_frames++;
	link_fail(link, -EBADMSG,
		  link->seal ? "%s failed its seal: it was changed, repeated or moved on its way"
			     : "%s failed its checksum: it changed on its way, or while it was "
			       "being sent",
		  what);
	if (logged_at && log_due(logged_at, reactor->now))
		log_line(GYRE_LOG_WARNING, "%s: %s", link->address.text, link->cause);
	return false;
}
