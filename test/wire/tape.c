/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading and writing tapes. */
#include "tape.h"

#define RUN_MIN    9U
#define WORD_BYTES 8U

static const char arrows[] = { [TO_SERVER] = '>', [TO_CLIENT] = '<' };

static void close_tape(void *tape)
{
	CHECK_OK(fclose(tape));
}

static const char *path_of(const char *scene)
{
	return text("%s/%s.tape", TAPES, scene);
}

bool tape_exists(const char *scene)
{
	return access(path_of(scene), F_OK) == 0;
}

FILE *tape_open(const char *scene, bool recording)
{
	FILE *tape = fopen(path_of(scene), recording ? "we" : "re");

	if (!tape)
		FAIL("cannot open the tape of %s: %s", scene, strerror(errno));
	defer(close_tape, tape);
	return tape;
}

static uint32_t run_at(struct bytes bytes, uint32_t at)
{
	uint32_t end = at;

	while (end < bytes.length && bytes.data[end] == bytes.data[at])
		end++;
	return end - at;
}

static void spell(FILE *file, struct bytes bytes)
{
	bool in_word = false;

	for (uint32_t at = 0; at < bytes.length;) {
		uint32_t run = run_at(bytes, at);

		fprintf(file, in_word && run < RUN_MIN ? "%02x" : " %02x", bytes.data[at]);
		if (run >= RUN_MIN)
			fprintf(file, "*%u", run);
		at += run >= RUN_MIN ? run : 1;
		in_word = run < RUN_MIN && at % WORD_BYTES != 0;
	}
}

const char *tape_spell(struct frame message)
{
	size_t size = 3 * ((size_t)message.head.length + message.body.length) + sizeof(" |");
	char *line = scratch(size);
	FILE *file = fmemopen(line, size, "w");

	spell(file, message.head);
	if (message.body.length > 0)
		fputs(" |", file);
	spell(file, message.body);
	fclose(file);
	return line;
}

void tape_write(FILE *tape, enum direction way, const char *name, struct frame message)
{
	fprintf(tape, "%c %-9s%s\n", arrows[way], name, tape_spell(message));
}

/* Returns how many bytes the text stands for, and writes them unless `to` is NULL. */
static uint32_t unspell(const char *from, uint8_t *to)
{
	uint32_t length = 0;

	while (from += strspn(from, " \n"), from[0] && from[1]) {
		int byte = (int)strtoul((char[]){ from[0], from[1], '\0' }, NULL, 16);
		char *end = (char *)from + 2;
		uint32_t run = *end == '*' ? (uint32_t)strtoul(end + 1, &end, 10) : 1;

		if (to)
			memset(to + length, byte, run);
		length += run;
		from = end;
	}
	return length;
}

static struct bytes bytes_of(const char *words)
{
	struct bytes bytes = bytes_new(unspell(words, NULL));

	unspell(words, bytes.data);
	return bytes;
}

struct frame tape_read(FILE *tape, enum direction way, const char *name)
{
	const char *start = text("%c %s ", arrows[way], name);
	char line[4096] = "";

	if (!fgets(line, sizeof(line), tape) || strncmp(line, start, strlen(start)) != 0)
		FAIL("the scene has \"%s\" where the tape has \"%.12s\"", start, line);

	char *rest = line + strlen(start);
	const char *head = strsep(&rest, "|");

	return (struct frame){ bytes_of(head), bytes_of(rest ? rest : "") };
}
