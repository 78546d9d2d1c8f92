/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking a survey, and freeing it. */
#include "survey.h"

#include <unistd.h>

#include "survey_parts.h"

/* Linux offers this setting in its first network namespace alone. */
static bool has_own_network(void)
{
	return access("/proc/sys/net/core", F_OK) == 0 &&
	       access("/proc/sys/net/core/netdev_max_backlog", F_OK) < 0;
}

struct survey *survey_take_netdevs(void)
{
	struct survey *survey = g_new0(struct survey, 1);

	survey->blocks = g_ptr_array_new_with_free_func(g_free);
	survey->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	survey->ports = survey_new_list(survey);
	survey->netdevs = survey_new_list(survey);
	survey->unreadable = survey_new_list(survey);
	survey->own_network = has_own_network();
	survey_read_netdevs(survey);
	return survey;
}

struct survey *survey_take(void)
{
	struct survey *survey = survey_take_netdevs();

	survey_read_ports(survey);
	return survey;
}

void survey_free(struct survey *survey)
{
	g_ptr_array_unref(survey->lists);
	g_ptr_array_unref(survey->blocks);
	g_free(survey);
}
