/* SPDX-License-Identifier: BSD-3-Clause */

/* The output of the forms that print once. */
#pragma once

#include <stdio.h>

#include "view.h"

void print_json(const json_t *value);

/* Up to `rows` of each section. The text fits a terminal, and is not cut for a file or a pipe. */
void print_tables(const json_t *view, size_t rows);

void print_processes(FILE *out, const json_t *listing);
