/* SPDX-License-Identifier: BSD-3-Clause */

/* gRPC's status codes, for libgyre-proto and the Python package alike. */
#pragma once

#include <gyre/proto.h>

/* The code that stands for a result's error or, if it has none, for its status. */
enum gyre_code code_of(int error, int32_t status);
