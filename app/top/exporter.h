/* SPDX-License-Identifier: BSD-3-Clause */

/* Serving metrics over HTTP. */
#pragma once

#include "process.h"

/* Runs until SIGINT or SIGTERM, and returns an exit status. A pid of 0 stands for every process. */
int exporter_run(struct process *process, const char *address);
