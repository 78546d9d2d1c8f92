/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the kernel's files and folders into memory that a survey owns. */
#include <string.h>

#include "survey_parts.h"

static void *keep(GPtrArray *owner, void *object)
{
	g_ptr_array_add(owner, object);
	return object;
}

void *survey_new_block(struct survey *survey, size_t bytes)
{
	return keep(survey->blocks, g_malloc0(bytes));
}

GPtrArray *survey_new_list(struct survey *survey)
{
	return keep(survey->lists, g_ptr_array_new());
}

const char *survey_format(struct survey *survey, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = g_strdup_vprintf(format, args);
	va_end(args);
	return keep(survey->blocks, text);
}

/* A file that is absent, or that a driver has no value for, is no gap in the survey. */
static void record_failure(struct survey *survey, const char *path, const GError *error)
{
	if (error->code != G_FILE_ERROR_ACCES && error->code != G_FILE_ERROR_PERM &&
	    error->code != G_FILE_ERROR_IO)
		return;
	if (!g_ptr_array_find_with_equal_func(survey->unreadable, path, g_str_equal, NULL))
		g_ptr_array_add(survey->unreadable, keep(survey->blocks, g_strdup(path)));
}

const char *survey_read(struct survey *survey, const char *path, ...)
{
	g_autoptr(GError) error = NULL;
	va_list args;
	char *text;

	va_start(args, path);
	g_autofree char *name = g_strdup_vprintf(path, args);
	va_end(args);
	if (!g_file_get_contents(name, &text, NULL, &error)) {
		record_failure(survey, name, error);
		return "";
	}
	return g_strstrip(keep(survey->blocks, text));
}

static int by_version(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *survey_list(struct survey *survey, const char *path, ...)
{
	GPtrArray *names = survey_new_list(survey);
	va_list args;

	va_start(args, path);
	g_autofree char *name = g_strdup_vprintf(path, args);
	va_end(args);

	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) folder = g_dir_open(name, 0, &error);

	if (!folder)
		record_failure(survey, name, error);
	for (const char *entry; folder && (entry = g_dir_read_name(folder));)
		g_ptr_array_add(names, keep(survey->blocks, g_strdup(entry)));
	g_ptr_array_sort(names, by_version);
	return names;
}

unsigned survey_number(const char *text)
{
	return (unsigned)strtoul(text, NULL, 0);
}

const char *survey_status(struct survey *survey, const char *name)
{
	const char *key = survey_format(survey, "\n%s:", name);
	const char *value = strstr(survey_read(survey, "/proc/self/status"), key);

	if (!value)
		return "";
	value += strlen(key);
	value += strspn(value, " \t");
	return survey_format(survey, "%.*s", (int)strcspn(value, "\n"), value);
}
