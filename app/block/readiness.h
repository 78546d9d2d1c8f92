/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef BLOCK_READINESS_H
#define BLOCK_READINESS_H

/* Tells the service manager, if one has set NOTIFY_SOCKET, that the target is listening. */
void readiness_announce(void);

#endif
