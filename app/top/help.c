/* SPDX-License-Identifier: BSD-3-Clause */

/* The screen's help. */
#include "page.h"

#define TERM_WIDTH 12

/* An entry without a meaning is a heading. */
static const struct {
	const char *term;
	const char *meaning;
} entries[] = {
	/* clang-format off */
	{ "KEYS", NULL },
	{ "0", "All tables, each with as many rows as fit" },
	{ "1 2 3", "One table: reactors, pool, servers" },
	{ "4 5 6", "One table: methods, links with their errors, calls" },
	{ "7 8 9", "One table: streams, groups, identities" },
	{ "Tab", "The next table" },
	{ "Up Down", "Move the cursor, or scroll; so do k, j, PgUp, PgDn, Home and End" },
	{ "Left Right", "Scroll sideways, in a narrow terminal" },
	{ "Enter", "All that is known of the row at the cursor, with nothing cut" },
	{ "w", "All warnings" },
	{ "m", "Switch the mode of the reactor at the cursor" },
	{ "p", "Choose another process" },
	{ "?", "This help; scroll down for the columns" },
	{ "Esc", "Back" },
	{ "q", "Quit" },

	{ "1 REACTOR: an event loop on one thread; R in the other tables", NULL },
	{ "MODE", "When it is idle: poll spins, event sleeps, adaptive spins for a while first" },
	{ "STATE", "running; held, inside one turn of its loop; unpolled, by the program that runs "
		   "it; or slow, to answer. The tables lack what a stalled reactor runs." },
	{ "BUSY", "The share of time in turns that did work, so idle spinning is 0%" },
	{ "DAMAGED", "Frames that came with a wrong checksum; each ended a link" },
	{ "DELAY", "How long it took to answer, or has been stalled" },

	{ "2 POOL: the buffers for payloads", NULL },
	{ "APPLICATION", "Buffers that the program itself has taken" },

	{ "3 SERVER", NULL },
	{ "HELD", "Requests that handlers have not answered" },
	{ "WAITING", "Calls for which the server has no room yet" },
	{ "MEMORY", "The part of the pool that is in requests" },
	{ "SLOW", "Handlers that held their reactor too long" },

	{ "4 METHOD: times run from a handler's start to its reply", NULL },
	{ "P50 P99", "Upper bounds, from buckets that double" },

	{ "5 LINK: a channel to a server, or a session from a client", NULL },
	{ "STATE", "up, down, connecting, closing or ended; or draining, while the server finishes "
		   "its calls and takes no more" },
	{ "FRAMES", "sealed, which is encrypted; checked, with CRC32C; or plain" },
	{ "OPEN", "Unfinished calls" },
	{ "CRED", "Frames that an RDMA link may send now" },
	{ "RECONN", "Times that it has connected again" },

	{ "6 CALL: the oldest first. A call waits for:", NULL },
	{ "link", "A link that answers, and that takes the call" },
	{ "name", "The server's list of methods, to look the call's name up" },
	{ "slot", "A place among the calls that its session may have at once" },
	{ "credit", "Space on the link" },
	{ "buffer", "Room at the server, or memory for its reply" },
	{ "wire", "Its payload to move" },
	{ "handler", "The handler's reply. With link+handler, the client is away meanwhile." },

	{ "7 STREAM: those that are held up first. A stream waits for:", NULL },
	{ "link", "A link that answers" },
	{ "opening", "The call that opens it" },
	{ "sender", "The server's program to send a message" },
	{ "buffer", "Some of the server's memory for streams" },
	{ "wire", "A message to cross the link" },
	{ "reader", "The reader to take the messages, whose bytes UNREAD counts" },

	{ "8 GROUP: a client's handle to several servers, its members", NULL },
	{ "OPEN", "A group's unfinished calls; or those that a member has been sent" },
	{ "QUEUED", "Calls that wait in the group, as a member is full or down" },
	{ "RETRIES", "Calls that failed, and went to another member" },
	{ "HEDGES", "Calls that were slow, and went to a second member too" },

	{ "9 IDENTITY: the name of a client's key or certificate", NULL },
	{ "DOWN SEALED", "Its sessions that have no link; and those that are encrypted" },
	{ "OPEN OLDEST", "Its unfinished calls, and the age of the oldest" },
	/* clang-format on */
};

void page_help(GPtrArray *lines, int width)
{
	for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
		if (entries[i].meaning) {
			lines_wrap(lines, STYLE_PLAIN, width,
				   label_printf("%-*s", TERM_WIDTH, entries[i].term).text,
				   entries[i].meaning);
			continue;
		}
		if (i > 0)
			lines_add(lines, STYLE_PLAIN, "%s", "");
		lines_wrap(lines, STYLE_HEAD, width, "", entries[i].term);
	}
}
