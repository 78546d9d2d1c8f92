/* SPDX-License-Identifier: BSD-3-Clause */

/* Turning the failures of verbs into errors that say what to check. */
#pragma once

#include "transport/rdma/device.h"

#define PORT_COUNTERS 16U

/* A failed completion, which the reactor hands to the control thread to be logged. */
struct explanation {
	struct job job;
	struct ibv_wc completion;
};

/* On the control thread: reads the counters of loss and congestion of the link's port. */
void explain_read_counters(const struct rdma_link *link, uint64_t values[PORT_COUNTERS]);

/* On the reactor: fails the link, because of a completion that has an error. */
void explain_completion(struct rdma_link *link, const struct ibv_wc *completion);

/*
 * On a reactor: takes note that the provider has refused to post a SEND_WITH_INV, with `result`.
 * The device then neither sends one nor offers to take one, so clients close their own windows.
 */
void explain_refused_invalidation(struct rdma_device *device, int result) __attribute__((cold));

/* On the control thread: logs the loss counters of a link that was given up for its silence. */
void explain_silence(const struct rdma_link *link);

/* Each of these sets gyre_last_error(), and returns the error. The last two read errno. */
int explain_post(const struct rdma_device *device, const char *what, int result)
	__attribute__((cold));
int explain_creation(const struct rdma_device *device, const char *what);
int explain_registration(const struct rdma_device *device, size_t length);
