/* SPDX-License-Identifier: BSD-3-Clause */

/* A relay that knows where frames begin. */
#include "meddler.h"

#include "fixture.h"

#include <isa-l/crc.h>
#include <sys/socket.h>

#define LANE_BYTES (512 * KIB)
#define TAPE_BYTES (4 * MIB)

#define REQUEST_BYTES 48U
#define VERDICT_BYTES 144U
#define CHECKED_BYTES 24U
#define SEAL_BYTES    48U

/* One direction of one link. */
struct lane {
	size_t came, goes;
	bool has_begun; /* the request or the verdict has passed */
	bool is_checked;
	uint8_t in[LANE_BYTES], out[2 * LANE_BYTES];
};

/* A seal starts as a check does, with a sum of three words. But it has no sum of the head. */
static bool is_sealed(uint8_t *frame)
{
	uint32_t words[6];

	memcpy(words, frame, sizeof(words));
	return words[3] == ~crc32_iscsi(frame, 12, ~0U) &&
	       words[5] != ~crc32_iscsi(frame + CHECKED_BYTES, (int)words[0],
					crc32_iscsi(frame + 8, 12, ~0U));
}

/* The length of what starts at `at`, or 0 if not all of it has come. */
static size_t whole_length(struct lane *lane, enum direction way, size_t at)
{
	size_t length = way == TO_SERVER ? REQUEST_BYTES : VERDICT_BYTES;
	uint32_t lengths[2];

	if (lane->came - at < CHECKED_BYTES)
		return 0;
	memcpy(lengths, lane->in + at, sizeof(lengths));
	if (lane->has_begun && lane->is_checked && lane->came - at < CHECKED_BYTES + lengths[0])
		return 0;
	if (lane->has_begun)
		length = lengths[0] + roundup(lengths[1], 8) +
			 (is_sealed(lane->in + at) ? SEAL_BYTES
			  : lane->is_checked       ? CHECKED_BYTES
						   : sizeof(lengths));
	return length <= lane->came - at ? length : 0;
}

static uint8_t *put(struct lane *lane, const uint8_t *bytes, size_t length)
{
	lane->goes += length;
	return memcpy(lane->out + lane->goes - length, bytes, length);
}

/* Passes the sealed frame at `at` on, and returns how many bytes that has used up. */
static size_t mistreat(struct meddler *meddler, struct lane lanes[2], enum direction way, size_t at)
{
	struct lane *lane = &lanes[way];
	const uint8_t *frame = lane->in + at;
	size_t length = whole_length(lane, way, at), next = whole_length(lane, way, at + length);
	enum mischief mischief = random_next(&meddler->dice) % MISCHIEFS;

	if (!meddler->odds || random_next(&meddler->dice) % meddler->odds != 0 ||
	    (next == 0 && (mischief == MISCHIEF_SWAP || mischief == MISCHIEF_DROP))) {
		bool has_body = memcmp(frame + 4, "\0\0\0", 4) != 0;

		put(lane, frame, length)[length - 1] ^= meddler->spoils_bodies && has_body;
		return length;
	}
	meddler->done[mischief]++;
	if (mischief == MISCHIEF_SWAP || mischief == MISCHIEF_DROP)
		put(lane, frame + length, next);
	else
		next = 0;
	if (mischief == MISCHIEF_REPEAT || mischief == MISCHIEF_RETURN)
		put(&lanes[mischief == MISCHIEF_RETURN ? !way : way], frame, length);
	if (mischief == MISCHIEF_CHANGE) {
		/* Half of the flips go to the start, which has the seal and the head. */
		size_t span = random_next(&meddler->dice) % 2 ? length : MIN(length, 96);

		put(lane, frame, length)[random_next(&meddler->dice) % MAX(span, 1)] ^= 1;
	} else if (mischief != MISCHIEF_DROP) {
		put(lane, frame, length);
	}
	return length + next;
}

static void take_whole(struct meddler *meddler, struct lane lanes[2], enum direction way)
{
	struct lane *lane = &lanes[way];
	size_t at = 0;

	for (size_t length; (length = whole_length(lane, way, at)) > 0;) {
		if (lane->has_begun && is_sealed(lane->in + at)) {
			at += mistreat(meddler, lanes, way, at);
			continue;
		}
		if (!lane->has_begun && way == TO_SERVER)
			lanes[TO_SERVER].is_checked = lanes[TO_CLIENT].is_checked = lane->in[10];
		lane->has_begun = true;

		uint8_t *copy = put(lane, lane->in + at, length);

		at += length;
		lane->goes -= length;
		if (meddler->edit)
			meddler->edit(meddler, way, copy, &length);
		lane->goes += length;
	}
	memmove(lane->in, lane->in + at, lane->came -= at);
}

static bool pass(struct relay *relay, unsigned index, enum direction way)
{
	struct meddler *meddler = relay->user;
	struct lane *lanes = &meddler->lanes[2 * (size_t)index], *lane = &lanes[way];
	const int *link = relay->links[index];
	ssize_t came = -1;

	errno = EAGAIN;
	if (lane->goes < LANE_BYTES / 4)
		came = recv(link[!way], lane->in + lane->came, LANE_BYTES / 4, 0);

	bool has_ended = came == 0 || (came < 0 && errno != EAGAIN);

	if (came > 0) {
		size_t kept = MIN((size_t)came, TAPE_BYTES - meddler->taped);

		memcpy(meddler->tape + meddler->taped, lane->in + lane->came, kept);
		meddler->taped += kept;
		lane->came += (size_t)came;
		take_whole(meddler, lanes, way);
	}

	ssize_t went = lane->goes ? send(link[way], lane->out, lane->goes, MSG_NOSIGNAL) : 0;

	if (went > 0)
		memmove(lane->out, lane->out + went, lane->goes -= (size_t)went);
	if (has_ended) {
		relay_end_link(relay->links[index], false);
		memset(&lanes[0], 0, offsetof(struct lane, in));
		memset(&lanes[1], 0, offsetof(struct lane, in));
	}
	return came > 0 || went > 0;
}

struct meddler *meddler_new(const struct server *server)
{
	struct meddler *meddler = scratch(sizeof(*meddler));

	meddler->tape = scratch(TAPE_BYTES);
	meddler->lanes = scratch(2 * sizeof(struct lane) * RELAY_LINKS);

	struct relay *relay = relay_new(server);

	meddler->address = relay->address;
	relay->user = meddler;
	relay->pass = pass;
	return meddler;
}

static int compare_words(const void *a, const void *b)
{
	return memcmp(a, b, 8);
}

bool meddler_saw(const struct meddler *meddler, const void *bytes, size_t length)
{
	size_t count = length - 7;
	uint8_t(*words)[8] = scratch(count * sizeof(*words));

	CHECK(meddler->taped < TAPE_BYTES);
	for (size_t i = 0; i < count; i++)
		memcpy(words[i], (const uint8_t *)bytes + i, 8);
	qsort(words, count, sizeof(*words), compare_words);
	for (size_t i = 0; i + 8 <= meddler->taped; i++) {
		if (bsearch(meddler->tape + i, words, count, sizeof(*words), compare_words))
			return true;
	}
	return false;
}
