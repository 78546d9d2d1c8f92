gyre-block-spdk(1)

# NAME

gyre-block-spdk - export SPDK bdevs with Gyre's block protocol, and use block targets as bdevs

# SYNOPSIS

*gyre-block-spdk* *--json* _file_ [_options_] [_bdev_ _address_...]

# DESCRIPTION

Gyre has two modules for any SPDK application. The *target module* exports bdevs by name, and
*bdev_gyre* makes a bdev of a block target. JSON-RPC controls both, and *save_config* saves them.

*gyre-block-spdk* is an SPDK application with both. It sets up what _file_ defines. Given a _bdev_,
it exports that one as the default export at every _address_, and prints one line for each.
*save_config* leaves out what the command line has added.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Port 0 is any
free one. Beyond loopback and *shm://* the target needs a key or a certificate, or else *--no-key*. Every
client that it admits can read and write every export.

To add the modules to another application, link it with *pkg-config --libs gyre-target gyre-bdev*.
One that uses SPDK's shared libraries can also load them:

```
LD_PRELOAD='libgyre-target.so libgyre-bdev.so' spdk_tgt
```

The plugin _gyre_rpc_ gives SPDK's *rpc.py* every method below. It is installed in _share/gyre_:

```
PYTHONPATH=/usr/local/share/gyre rpc.py --plugin gyre_rpc bdev_gyre_create --help
```

# OPTIONS

It takes SPDK's options, which *--help* lists. *--cpumask* chooses the cores, and with
*--interrupt-mode* idle ones sleep. And:

*--read-only*, *--state* _path_, *--id* _uuid_, *--write-through*
	The parameters *read_only*, *state*, *volume* and *write_through* of the export.

*--vouch*
	As *gyre_target_vouch*.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--unsealed*
	See *gyre-keygen*(1). For keys of SPDK's keyring, use *gyre_target_set_keys*.

*--no-key*
	Listen beyond loopback and *shm://* although anybody may connect.

# THE TARGET MODULE

Its clients are those of *gyre-block*(1): the nbdkit plugin, a primary that has it as a mirror, and
*bdev_gyre*. A client names an export as _address_*#*_name_.

It makes one spdk_thread for each of SPDK's cores. A request arrives, goes to the bdev and is
answered on one of them, from one buffer.

Requests must be aligned to the bdev's blocks. A read or write may have 1 MiB, and a trim or a
write of zeroes 128 MiB. Trim is offered if the bdev can unmap. FUA is a write and then a flush. An
export grows with its bdev. A bdev that is removed takes its own export along, and no other. One
with interleaved metadata, protection information or zones is refused.

*gyre_target_add_export*
	Returns the export's name. It takes:

	*bdev_name*
		Required.

	*name*
		Up to 127 bytes; by default the bdev's.

	*is_default*
		True to also serve the clients that name no export. Only one export may.

	*read_only*
		True to refuse every change. Otherwise the bdev is claimed, so that no other module
		can write to it.

	*write_through*
		True states that nothing beneath the bdev has a volatile cache. See *Flushes*.

	*state*
		The file for the volume's record. With one, the export can be a mirror of
		*gyre-block*(1). It cannot be a primary: for that, use RAID 1 over *bdev_gyre*.

	*volume*
		A UUID to serve the bdev under, in place of its own.

*gyre_target_remove_export*
	Takes the *name*. It ends the export's sessions, flushes the bdev, and lets go of it. Clients
	go on if the export comes back before their timeout.

*gyre_target_add_listener*
	Serves every export at one more *address*, until the application ends. Returns the address as
	it is bound, which is also the one that is saved. Beyond loopback and *shm://* it needs keys to
	have been set, or *no_key*.

*gyre_target_set_keys*
	Says which clients the target admits, and ends the sessions of all others. It reads the keys
	once, so call it again when the keyring has changed. It takes:

	*keys*
		Objects with *key*, the name in SPDK's keyring of a key from *gyre-keygen*(1), and
		optionally *identity*. For *rpc.py* each is _key_ or _key_*=*_identity_.

	*certificate*, *private_key*, *authority*, *unsealed*
		As the options of *gyre-keygen*(1).

*gyre_target_get_exports*
	Lists each export's parameters, its *volume*, its *size* in bytes, and whether it is *stale*:
	a mirror that lacks acknowledged writes, and so refuses clients.

*gyre_target_get_listeners*
	Lists the addresses.

*gyre_target_get_clients*
	Lists each session's *export*, *peer* and *thread*, and its *identity* if it has one.

*gyre_target_vouch*
	Tells clients that every earlier run on this storage has exited. Call it only where something
	makes sure of that, such as a service manager or *flock*(1). It is not saved.

## The volume's id

A client keeps to one volume, and refuses any other at its address. An export's id is its bdev's
UUID; a mirror takes its primary's, and keeps that in its record.

Some bdevs, such as aio, get a random UUID at every start unless their configuration has a *uuid*.
Give them one, or use *volume*. Otherwise the clients of one run refuse the next.

For an export with *state*, give the bdev a *uuid*: its record knows the bdev by that. Use *volume*
only for one run there, since it also silences the record's doubts; a saved configuration leaves it
out. Where the log advises *--id*, give *volume*. The record notices a bdev that was changed between
two runs by the block that was written last, and one at each power of two. A mirror on a malloc bdev refuses clients after each restart, until it is level again. Any other
bdev that is overwritten after a crash is compared and repaired, but can be read meanwhile.

## Flushes

A flush is only as good as the bdev's. In SPDK v26.05, lvol and uring cannot flush, nor can a RAID
over them. The NVMe bdev sends no flush unless *bdev_nvme_set_options* has set *enable_flush*. A
writable export of such a bdev is refused without *write_through*, since a power cut could lose what
clients have flushed.

An NVMe bdev beneath another bdev goes unnoticed, so set *enable_flush* there too.

## Stopping

On SIGTERM or SIGINT the target stops listening, gives the requests that have started 5 seconds,
waits for the bdevs to return those that they still have, flushes, and ends. The clients' other
requests wait for a successor at the same address.

Start a successor on the same storage only after the old process has exited. A bdev may still hold
a write when the 5 seconds are over, and no lock holds the successor back.

A client whose change was in flight makes no further one until it knows that the old run has ended.
A successor sees that for itself on the same boot and in the same network namespace. Anywhere else
it has to vouch.

# BDEV_GYRE

*bdev_gyre_create*
	Returns the bdev's name. It fails if the target cannot be used, unless *lazy* is set.
	It takes:

	*name*, *address*
		Required. Several addresses of one target may be given with commas between, best
		first, and then *#*_export_. *@*_source_ after a port names the IP address, the
		interface or the RDMA device to leave through.

	*volume*
		The id of the only volume to accept; by default the first that is seen. A saved
		configuration has it.

	*uuid*
		The bdev's own. By default it is the volume's id, or a random one if another bdev of
		the application has that.

	*block_size*
		A multiple of the target's, and at least 512. The default is the target's, or 512.

	*queue_depth*
		The I/Os in flight on each thread, up to 1024; by default 128. Further ones get NOMEM,
		and wait in SPDK's bdev layer.

	*timeout_ms*
		How long an I/O may take, reconnecting included; by default 10000.

	*checksum*
		True to check all traffic with CRC32C on RDMA and shared memory too, as is done on TCP
		anyway.

	*unchecked_tcp*
		True to turn that check off on TCP.

	*key*
		The name in SPDK's keyring of a key that the target has too.

	*identity*, *certificate*, *private_key*, *authority*, *server_name*, *unsealed*
		As the options of *gyre-keygen*(1).

	*lazy*
		True to succeed though the target is down, or refuses. The bdev then appears when the
		target can be used. That suits what finds its bdevs later, such as RAID and lvol.
		A bdev of the application's own export needs it in a saved configuration.

	*num_blocks*
		With *lazy* and *block_size*: the target has at least this many blocks, and the bdev
		appears at once. That suits a configuration whose later steps need the bdev. Its I/O
		waits for the target, up to *timeout_ms*. A bdev that was made without its target is
		writable, and cannot unmap.

*bdev_gyre_delete*
	Takes the *name*.

*bdev_gyre_get_paths*
	Lists every Gyre bdev, or the one with that *name*: whether it is *registered* yet, its
	*link*, and its *paths*. A path is one thread's connection, with its *thread*, the I/Os
	*in_flight*, and its own *link*.

A link has an *address*, a *state* (*connecting*, *up*, *down* or *refused*), and a *cause* if it
cannot be used. *bdev_get_bdevs* shows it too. The bdev's own link is one more session at the
target, which asks for the size every second; when the volume has grown, so does the bdev.

A write, unmap or write of zeroes that fails on the way may still be carried out. Until that can no
longer happen, later changes to the bdev wait, and fail after *timeout_ms*. If the thread that made
the write gives up its I/O channel before then, the bdev refuses changes for good: restart the
target, and create the bdev again.

This keeps an old write from landing on top of a newer one. A target that has been restarted must
also show that its old run has ended. If it cannot, the log says so: once that run has surely ended,
create the bdev again, or have the target vouch.

If the target's host restarts, even in good order, while the bdev has changes there that it has not
flushed, every later flush fails until the bdev is created again.

If another volume takes the address, or a server that is no block target, I/O fails until the volume
is back.

A reset succeeds when every earlier I/O of every thread has completed and can take no further
effect. It fails if a thread has to wait longer than *timeout_ms* for that.

## RAID 1

SPDK's RAID 1 over Gyre bdevs passes flushes on, and drops a member whose I/O has failed. To replace
it, delete its bdev, create one for the new target, and give that to *bdev_raid_add_base_bdev*,
which rebuilds it while reads and writes go on. I/O stalls for up to *timeout_ms* when a member's target dies.

*With SPDK v26.05, let no client flush or unmap during a rebuild.* Its RAID splits such a request at
the place that the rebuild has reached. It then writes through a pointer that it has not set, which
has corrupted both members, and it crashes if the rebuild ends between the two halves. Members on a
network make both likely. It can also crash if the new member fails under load, with any kind of
member. So stop the clients for a rebuild, unless they only read and write.

# THE POOL

Requests pass through Gyre's pool, which takes 64 MiB of SPDK's memory. *gyre_set_options* changes
that with *pool_bytes*, and with *strict_ordering* has RDMA memory registered without PCIe's relaxed
ordering. The method must come before the subsystems start: in the configuration file, or with
*--wait-for-rpc*.

# EXIT STATUS

0 after a signal. 1 if it could not start, or the _bdev_ of the command line was removed. 2 for bad
usage.

# EXAMPLE

With this in _target.json_:

```
{"subsystems": [{"subsystem": "bdev", "config": [
  {"method": "bdev_malloc_create",
   "params": {"name": "disk", "block_size": 512, "num_blocks": 131072}}]}]}
```

and this in _client.json_:

```
{"subsystems": [{"subsystem": "bdev", "config": [
  {"method": "bdev_gyre_create",
   "params": {"name": "remote", "address": "tcp://127.0.0.1:7000"}}]}]}
```

SPDK's *bdevperf* verifies the disk through Gyre:

```
gyre-block-spdk --json target.json -m 1 disk tcp://127.0.0.1:7000 &
LD_PRELOAD=libgyre-bdev.so bdevperf --json client.json -m 2 \\
	-r /var/tmp/bdevperf.sock -w verify -o 4096 -q 32 -t 10
```

This adds a second export to that target, which clients name as _tcp://127.0.0.1:7000#logs_:

```
rpc.py bdev_malloc_create -b logs 64 512
rpc.py --plugin gyre_rpc gyre_target_add_export logs
```

# SEE ALSO

*gyre-block*(1), *gyre-keygen*(1), and _doc/embedding.md_ in Gyre's sources.
