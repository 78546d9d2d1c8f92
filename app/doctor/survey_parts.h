/* SPDX-License-Identifier: BSD-3-Clause */

/* What the files that take a survey share. */
#ifndef DOCTOR_SURVEY_PARTS_H
#define DOCTOR_SURVEY_PARTS_H

#include "survey.h"

/* An empty list that lasts as long as the survey. */
GPtrArray *survey_new_list(struct survey *survey);

/* The number that the text begins with, in decimal or after "0x"; or 0. */
unsigned survey_number(const char *text);

void survey_read_netdevs(struct survey *survey);
struct netdev *survey_find_netdev(const struct survey *survey, const char *name);
/* `address` has no prefix length, and may be link-local. */
bool survey_netdev_has(const struct netdev *netdev, const char *address);

/* Call this after survey_read_netdevs(). */
void survey_read_ports(struct survey *survey);

#endif
