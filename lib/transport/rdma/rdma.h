/* SPDX-License-Identifier: BSD-3-Clause */

/* rdma://host:port: reliable connections through rdma_cm. */
#pragma once

#include "transport/transport.h"

extern const struct transport rdma_transport;
