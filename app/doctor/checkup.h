/* SPDX-License-Identifier: BSD-3-Clause */

/* The check of this host: its parts, and the report that they add to. */
#ifndef DOCTOR_CHECKUP_H
#define DOCTOR_CHECKUP_H

#include <jansson.h>

#include "doctor.h"
#include "survey.h"

#define THIS_HOST "this host" /* the subject of what concerns no one port */

enum effect {
	STOPS,
	SLOWS,
};

struct checkup {
	struct survey *survey;
	GPtrArray *ports_in_use; /* active, with an address, and of a kind that Gyre can use */
	const char *subject;     /* THIS_HOST or a port's name: what the current check is about */
	json_t *facts;           /* subject: { name: value } */
	json_t *findings;
	json_t *notes;
	json_t *unchecked; /* a check that could not be made: [ its subjects ] */
};

void checkup_fact(struct checkup *checkup, const char *name, const char *value, ...)
	G_GNUC_PRINTF(3, 4);
/* `fix` may have several lines. */
void checkup_finding(struct checkup *checkup, enum effect effect, const char *code, const char *fix,
		     const char *message, ...) G_GNUC_PRINTF(5, 6);
void checkup_note(struct checkup *checkup, const char *text, ...) G_GNUC_PRINTF(2, 3);
/* Records a check of the subject that could not be made. `what` names the check and the reason. */
void checkup_unchecked(struct checkup *checkup, const char *what, ...) G_GNUC_PRINTF(2, 3);
/* The number of findings so far that have this effect. */
size_t checkup_count(const struct checkup *checkup, enum effect effect);

/* This check comes first, since it fills `ports_in_use` for the others. */
void check_devices(struct checkup *checkup);
void check_subnets(struct checkup *checkup);
void check_io_uring(struct checkup *checkup);
void check_memory(struct checkup *checkup);
void check_cores(struct checkup *checkup);
void check_counters(struct checkup *checkup);
void check_congestion(struct checkup *checkup);

/* The parts of check_devices(). */
void check_link(struct checkup *checkup, const struct port *port);
void check_connection_manager(struct checkup *checkup);
void check_verbs(struct checkup *checkup, const struct port *port);
void report_unsupported(struct checkup *checkup, const struct port *port);

#endif
