/* SPDX-License-Identifier: BSD-3-Clause */

/* tcp://host:port: non-blocking sockets. */
#pragma once

#include "transport/transport.h"

extern const struct transport tcp_transport;
