/* SPDX-License-Identifier: BSD-3-Clause */

/* The scenes with a key. Their tapes hold the messages as they are before they are sealed. */
#include "scenes.h"
#include "seals.h"
#include "tls.h"

/* The key comes from a file, so this scene also pins what a key file means. */
SCENE(sealed)
{
	struct gyre_key key = { "alice", .file = file_new(SCENE_KEY, sizeof(SCENE_KEY) - 1) };
	struct setting setting = setting_new();

	setting.server.credentials = setting.channel.credentials = KEYS(key);
	setting.channel.unchecked_tcp = false;
	setting.channel.checksum = true;

	struct stage *stage = stage_new(name, cast, &setting);

	shakes_hands_with_key(stage, "alice", true);
	finishes(held(stage, HOLD, 1, 0));
	finishes(held(stage, HOLD, 513, 4095));
	goes_as_data(exchange_new(stage, HOLD, SEALED_BODY_MAX + 1, SEALED_BODY_MAX + 1));
}

SCENE(unsealed)
{
	struct setting setting = setting_new();

	setting.server.key = setting.channel.key = SCENE_KEY;
	setting.server.link.unsealed = setting.channel.link.unsealed = true;

	struct stage *stage = stage_new(name, cast, &setting);

	shakes_hands_with_key(stage, "", false);
	finishes(held(stage, HOLD, 513, 1));
}
