/* SPDX-License-Identifier: BSD-3-Clause */

/* The live screen. */
#pragma once

#include "process.h"

/* Runs until the user quits, and returns an exit status. With a pid of 0 it offers a choice. */
int screen_run(struct process *process, double interval_s);
