/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/protocol.h"

#include <stdio.h>
#include <uuid.h>

struct block_id_text block_id_format(const struct block_id *id)
{
	struct block_id_text formatted;

	uuid_unparse_lower(id->bytes, formatted.text);
	return formatted;
}

bool block_id_parse(const char *text, struct block_id *id)
{
	return uuid_parse(text, id->bytes) == 0 && block_id_is_set(id);
}

int block_info_decode(const void *bytes, size_t length, struct block_info *info)
{
	if (length < sizeof(*info))
		return -EPROTO;
	memcpy(info, bytes, sizeof(*info));
	if (!(info->features & BLOCK_HAS_VOLUME))
		info->volume = (struct block_id){ 0 };
	if (info->magic != BLOCK_MAGIC || info->size > INT64_MAX || info->block_size == 0 ||
	    info->max_transfer < info->block_size || info->max_extent < info->block_size)
		return -EPROTO;
	return 0;
}

bool block_offers(const struct block_info *info, uint32_t method, uint32_t flags)
{
	uint32_t known = (block_method_changes(method) ? BLOCK_FUA : 0) |
			 (method == BLOCK_ZERO ? BLOCK_MAY_TRIM : 0);
	uint32_t needed = (method == BLOCK_TRIM ? BLOCK_CAN_TRIM : 0) |
			  (method == BLOCK_ZERO ? BLOCK_CAN_ZERO : 0) |
			  (flags & BLOCK_FUA ? BLOCK_CAN_FUA : 0);

	return !(flags & ~known) && !(needed & ~info->features);
}

uint64_t block_length_max(const struct block_info *info, uint32_t method)
{
	if (method == BLOCK_TRIM || method == BLOCK_ZERO)
		return info->max_extent;
	return method == BLOCK_FLUSH ? 0 : info->max_transfer;
}

int block_range_check(const struct block_info *info, uint32_t method, uint64_t offset,
		      uint64_t length)
{
	if (offset > info->size || length > info->size - offset)
		return -ERANGE;
	if (offset % info->block_size || length % info->block_size ||
	    length > block_length_max(info, method))
		return -EINVAL;
	return 0;
}

/* FNV-1a. It must stay so, or an upgrade would pass for a reboot. */
uint64_t block_boot_of_host(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	if (!file)
		return 0;
	for (int c; (c = getc(file)) != EOF;)
		hash = (hash ^ (uint64_t)c) * UINT64_C(0x100000001b3);
	fclose(file);
	return hash;
}
