/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a record of the monitor's protocol: one JSON object on one line. */
#include "monitor/record.h"

#include <inttypes.h>

/* Decodes the UTF-8 character at `text`, and returns its length, or 0 if it is not valid. */
static unsigned decode(const uint8_t *text, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	unsigned length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

	*code = *text;
	if (*text < 0x80)
		return 1;
	if (*text < 0xc0 || *text >= 0xf8)
		return 0;
	*code &= 0x7fU >> length;
	for (unsigned i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}

	bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

	return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static void put_string(FILE *out, const char *text)
{
	fputc('"', out);
	while (*text) {
		uint32_t code;
		unsigned length = decode((const uint8_t *)text, &code);

		if (length == 0)
			fputs("\\ufffd", out);
		else if (code < ' ' || code == '"' || code == '\\' || (code >= 0x7f && code < 0xa0))
			fprintf(out, "\\u%04x", code);
		else
			fwrite_unlocked(text, 1, length, out);
		text += length ? length : 1;
	}
	fputc('"', out);
}

void record_begin(FILE *out, const char *type)
{
	fprintf(out, "{\"type\":\"%s\"", type);
}

void record_end(FILE *out)
{
	fputs("}\n", out);
}

void record_number(FILE *out, const char *key, int64_t value)
{
	fprintf(out, ",\"%s\":%" PRId64, key, value);
}

void record_numbers(FILE *out, const char *key, const uint64_t *values, size_t count)
{
	fprintf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s%" PRId64, i ? "," : "", (int64_t)values[i]);
	fputc(']', out);
}

void record_flag(FILE *out, const char *key, bool value)
{
	fprintf(out, ",\"%s\":%s", key, value ? "true" : "false");
}

void record_text(FILE *out, const char *key, const char *text)
{
	fprintf(out, ",\"%s\":", key);
	if (text)
		put_string(out, text);
	else
		fputs("null", out);
}

void record_texts(FILE *out, const char *key, const char *const *texts, size_t count)
{
	fprintf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? "," : "", out);
		put_string(out, texts[i]);
	}
	fputc(']', out);
}
