/* SPDX-License-Identifier: BSD-3-Clause */

/* The check of this host: its parts, and the report that they add to. */
#ifndef DOCTOR_CHECKUP_H
#define DOCTOR_CHECKUP_H

#include <jansson.h>

#include "doctor.h"
#include "survey.h"

enum effect {
	STOPS,
	SLOWS,
};

struct checkup {
	struct survey *survey;
	const char *subject; /* of the facts that are being added */
	json_t *facts;       /* subject: { name: value } */
	json_t *findings;
	json_t *notes;
};

void checkup_fact(struct checkup *checkup, const char *name, const char *value, ...)
	G_GNUC_PRINTF(3, 4);
void checkup_finding(struct checkup *checkup, enum effect effect, const char *code, const char *fix,
		     const char *message, ...) G_GNUC_PRINTF(5, 6);
void checkup_note(struct checkup *checkup, const char *text, ...) G_GNUC_PRINTF(2, 3);

/* Locked memory, hugepages and cores. */
void check_resources(struct checkup *checkup);
void check_resources_near(struct checkup *checkup, const struct port *port);
void check_devices(struct checkup *checkup);
/* Loss and congestion counters, and on RoCE also PFC and ECN. */
void check_congestion(struct checkup *checkup, const struct port *port);

#endif
