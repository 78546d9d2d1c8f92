/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A record describes a disk only for as long as nothing else writes to that. So a target leaves a
 * stamp of the disk when it stops, and the next one compares it with what it finds.
 */
#include "block/copy.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>
#include <uuid.h>

static struct block_id random_id(void)
{
	struct block_id id;

	uuid_generate_random(id.bytes);
	return id;
}

static bool is_read_only(const struct copy *copy)
{
	return copy->opts->features & BLOCK_READ_ONLY;
}

/* Whether other copies depend on what the record says. */
static bool is_entangled(const struct record *record)
{
	return record->member_count > 0 || block_id_is_set(&record->primary) ||
	       (record->flags & RECORD_BEHIND);
}

static int complain(struct copy *copy, const char *verb, int error)
{
	const char *cause = error == -EBADMSG
				    ? "it is damaged, or is no record; restore or remove it"
			    : error == -EPROTO ? "it is from a later release of Gyre"
			    : error == -EBUSY  ? "another target uses it"
					       : strerror(-error);

	block_say(&copy->opts->log, "cannot %s the record %s: %s", verb, copy->opts->record, cause);
	return error;
}

static void forget_file(struct copy *copy)
{
	if (copy->fd >= 0)
		close(copy->fd);
	copy->fd = -1;
}

/* Returns 0, -ENODATA if there is no record yet, or an error that it has logged. */
static int find_record(struct copy *copy)
{
	const struct block_target_opts *opts = copy->opts;

	if (!opts->record)
		return -ENODATA;

	/* A reader makes the record too, so that the id is the same when a writer follows. */
	int opened = record_open(opts->record, O_CREAT | (is_read_only(copy) ? O_EXCL : 0));
	int fd = opened >= 0 ? opened : open(opts->record, O_RDONLY | O_CLOEXEC);
	bool may_do_without = opts->record_optional || is_read_only(copy);

	if (fd < 0)
		return may_do_without && access(opts->record, F_OK) != 0
			       ? -ENODATA
			       : complain(copy, "open", opened == -EEXIST ? -errno : opened);

	int error = record_load(fd, &copy->record);

	copy->fd = fd;
	if (opened < 0)
		forget_file(copy);
	if (error && error != -ENODATA)
		return complain(copy, "read", error);
	if (opened < 0 && !is_read_only(copy) &&
	    (!may_do_without || opened == -EBUSY || (!error && is_entangled(&copy->record))))
		return complain(copy, "write", opened);
	return error;
}

static bool samples_match(const struct record *record, const struct block_stamp *stamp)
{
	return memcmp(record->stamp.samples, stamp->samples, sizeof(stamp->samples)) == 0;
}

/* What shows that the record is not this disk's, or NULL. Growth changes a file's time too. */
static const char *sign_of_replacement(const struct record *record, const struct block_stamp *stamp,
				       uint64_t size)
{
	if (!block_id_equal(&record->stamp.identity, &stamp->identity))
		return "has been replaced";
	if (size < record->stamp_size || size < record->size)
		return "has shrunk";
	if (!(record->flags & RECORD_RUNNING) &&
	    (!samples_match(record, stamp) ||
	     (stamp->modified != record->stamp.modified && size == record->stamp_size)))
		return "was written to while it was not served";
	return NULL;
}

static void start_afresh(struct copy *copy, struct block_id volume, uint32_t flags)
{
	copy->record = (struct record){ .volume = volume, .copy = random_id(), .flags = flags };
}

static void note_how_it_stopped(struct copy *copy, const struct block_stamp *stamp, bool replaced)
{
	const struct block_target_opts *opts = copy->opts;
	struct record *record = &copy->record;
	uint64_t boot = block_boot_of_host();
	bool crashed = record->flags & RECORD_RUNNING;
	/* A crash leaves no stamp to compare with, but a disk that was wiped since still shows. */
	bool wiped = crashed && is_entangled(record) && opts->ops->is_blank &&
		     opts->ops->is_blank(opts->disk, true);
	/* What passes for a crash may be a backup that was taken while the target ran. */
	bool restored =
		crashed && is_entangled(record) && copy->fd >= 0 && record_was_touched(copy->fd);
	/* A backup that was restored with its record keeps all times but this one. */
	bool touched = !crashed && stamp->changed != record->stamp.changed &&
		       opts->size == record->stamp_size;
	bool leads = record->member_count > 0 && opts->mirrors[0];

	copy->rebooted = crashed && (boot != record->boot || boot == 0);
	if (crashed)
		record->flags |= RECORD_CRASHED;
	/* A primary that was restored so learns of it from its mirrors' count of joins. */
	if (replaced || wiped || restored || (touched && is_entangled(record) && !leads))
		record->flags |= RECORD_UNPROVEN;
	if (replaced || wiped || restored || copy->rebooted || opts->forgetful)
		record->flags |= RECORD_LOSSY;
	if (opts->forgetful && is_entangled(record))
		record->flags |= RECORD_BEHIND;
	for (unsigned i = 0; i < record->member_count; i++)
		record->members[i].level &= !crashed;
}

static int take_record(struct copy *copy, const struct block_stamp *stamp)
{
	const struct block_target_opts *opts = copy->opts;
	const struct record *record = &copy->record;
	struct block_id was = record->volume;
	const char *sign = sign_of_replacement(record, stamp, opts->size);
	bool named = block_id_is_set(&opts->id);

	if (named && !block_id_equal(&opts->id, &was)) {
		if (!sign && record->generation.number > 0) {
			block_say(
				&opts->log,
				"%s holds volume %s, not %s; to call it that all the same, remove "
				"%s",
				opts->label, block_id_format(&was).text,
				block_id_format(&opts->id).text, opts->record);
			return -EMEDIUMTYPE;
		}
		start_afresh(copy, opts->id, RECORD_UNPROVEN);
	} else if (sign && !named) {
		/* An id that is not kept must be one that the next run arrives at too. */
		start_afresh(copy, copy->fd >= 0 ? random_id() : stamp->identity, RECORD_UNPROVEN);
		block_say(
			&opts->log,
			"%s %s, so it is a new volume; if it still holds volume %s, start it once "
			"with --id and that",
			opts->label, sign, block_id_format(&was).text);
	} else {
		note_how_it_stopped(copy, stamp, sign != NULL);
	}
	return 0;
}

static void drop_mirrors(struct copy *copy)
{
	struct record *record = &copy->record;
	unsigned kept = 0;

	for (unsigned i = 0; i < record->member_count; i++) {
		const char *const *address = copy->opts->dropped;

		while (*address && !member_has_address(&record->members[i], *address))
			address++;
		if (*address)
			block_say(&copy->opts->log,
				  "mirror %s is dropped; it cannot know that it falls behind, so "
				  "keep clients away from it",
				  *address);
		else
			record->members[kept++] = record->members[i];
	}
	if (kept < record->member_count)
		lineage_begin_generation(&record->generation);
	record->member_count = kept;
}

static int take_stamp(struct copy *copy, uint64_t size, struct block_stamp *stamp)
{
	const struct block_target_opts *opts = copy->opts;

	*stamp = (struct block_stamp){ .latest_write =
					       copy->latest_write < size ? copy->latest_write : 0 };

	int error = opts->ops->stamp(opts->disk, size, stamp);

	if (error)
		block_say(&opts->log, "cannot examine %s: %s", opts->label, strerror(-error));
	return error;
}

/* A record that is new may be given up, as on a file system that is full. */
static int first_save(struct copy *copy, bool is_new)
{
	const struct block_target_opts *opts = copy->opts;
	int error = copy->fd >= 0 ? record_save(copy->fd, &copy->record) : 0;

	if (error && is_new && ftruncate(copy->fd, 0) == 0 && opts->record_optional) {
		unlink(opts->record);
		forget_file(copy);
	} else if (error) {
		return complain(copy, "write", error);
	}
	if (is_new && copy->fd < 0 && !block_id_is_set(&opts->id))
		copy->record.volume = copy->record.stamp.identity;
	if (is_read_only(copy))
		forget_file(copy);
	return 0;
}

static int establish(struct copy *copy)
{
	const struct block_target_opts *opts = copy->opts;
	struct record *record = &copy->record;
	struct block_stamp stamp;
	int error = find_record(copy);
	bool is_new = error == -ENODATA;

	copy->latest_write = is_new ? 0 : record->stamp.latest_write;
	/* The samples can be compared only if they cover the same bytes. */
	if (!error)
		error = take_stamp(copy, MIN(record->stamp_size, opts->size), &stamp)
				?: take_record(copy, &stamp);
	if (error && !is_new)
		return error;
	error = take_stamp(copy, opts->size, &stamp);
	if (error)
		return error;
	if (is_new && block_id_is_set(&opts->id))
		start_afresh(copy, opts->id, RECORD_UNPROVEN);
	else if (is_new)
		start_afresh(copy, opts->identity_is_id ? stamp.identity : random_id(), 0);
	drop_mirrors(copy);
	record->size = record->member_count > 0 ? MIN(record->size, opts->size) : opts->size;
	record->stamp = stamp;
	record->stamp_size = opts->size;
	record->boot = block_boot_of_host();
	record->flags |= is_read_only(copy) ? 0 : RECORD_RUNNING;
	return first_save(copy, is_new);
}

int copy_open(struct copy *copy, const struct block_target_opts *opts)
{
	*copy = (struct copy){ .opts = opts, .fd = -1, .version = lineage_random() };

	int error = establish(copy);

	if (error)
		forget_file(copy);
	copy->earlier_losses = copy->record.losses;
	return error;
}

int copy_update(struct copy *copy, struct record *next)
{
	int error = copy->fd >= 0 ? record_save(copy->fd, next) : 0;

	copy->version++;
	if (!error)
		copy->record = *next;
	else if (block_throttle_passes(&copy->complaints))
		complain(copy, "write", error);
	return error;
}

int copy_note_loss(struct copy *copy)
{
	struct record next = copy->record;

	next.flags |= RECORD_LOSSY;
	next.losses = (uint16_t)(copy->earlier_losses + 1);
	if (next.flags == copy->record.flags && next.losses == copy->record.losses)
		return 0;
	return copy_update(copy, &next);
}

int copy_close(struct copy *copy, uint64_t size, bool flushed)
{
	struct record next = copy->record;

	if (copy->fd < 0)
		return 0;

	int error = flushed ? take_stamp(copy, size, &next.stamp) : 0;

	next.stamp_size = size;
	next.flags &= ~RECORD_RUNNING;
	error = (flushed && !error ? copy_update(copy, &next) : copy_note_loss(copy)) ?: error;
	forget_file(copy);
	return error;
}

bool copy_is_blank(const struct copy *copy)
{
	const struct block_target_opts *opts = copy->opts;

	return opts->ops->is_blank && opts->ops->is_blank(opts->disk, false);
}

struct block_state copy_state(const struct copy *copy)
{
	const struct record *record = &copy->record;

	return (struct block_state){
		.volume = record->volume,
		.copy = record->copy,
		.generation = record->generation,
		.size = record->size,
		.joins = record->joins,
		.version = copy->version,
		.flags = (record->flags & RECORD_BEHIND ? STATE_BEHIND : 0) |
			 (record->flags & RECORD_LOSSY ? STATE_LOSSY : 0) |
			 (record->flags & RECORD_CRASHED ? STATE_CRASHED : 0) |
			 (record->flags & RECORD_UNPROVEN ? STATE_UNPROVEN : 0),
	};
}
