/* SPDX-License-Identifier: BSD-3-Clause */

/* Everything that a test file needs. */
#pragma once

#include <gyre/gyre.h>

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "check.h"
#include "client.h"
#include "keys.h"
#include "load.h"
#include "log.h"
#include "pattern.h"
#include "poison.h"
#include "process.h"
#include "server.h"
#include "world.h"
