gyre-block-spdk(1)

# NAME

gyre-block-spdk - export SPDK bdevs with Gyre's block protocol, and use block targets as bdevs

# SYNOPSIS

*gyre-block-spdk* *--json* _file_ [_options_] [_bdev_ _address_...]

# DESCRIPTION

The Gyre RPC library has a block protocol, whose servers are called _targets_. Two modules bring that
protocol to any SPDK application:

- The *target module* makes the application a target. It offers bdevs to clients, each as an _export_
  with a name.
- *bdev_gyre* makes the application a client. It presents an export, or a *gyre-block*(1), as a bdev.

JSON-RPC controls both modules, and SPDK's *save_config* saves their configuration.

*gyre-block-spdk* is an SPDK application that has both. It sets up what _file_ defines. If you name a
_bdev_, it also makes that bdev the default export, listens on every _address_, and prints one line for
each. *save_config* leaves out what the command line has added.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Port 0 picks a free
port, and the host \* stands for every address of this host. Every client that the target admits can
read and write every export. So beyond loopback and *shm://* the target needs a key or a certificate, or
else *--no-key*.

As in *gyre-block*(1), the data of an export is a _volume_, which a UUID names. A _change_ is a write, a
trim or a write of zeroes. A _run_ is the life of one target process.

# EXAMPLE

Put this in _target.json_:

```
{"subsystems": [{"subsystem": "bdev", "config": [
  {"method": "bdev_malloc_create",
   "params": {"name": "disk", "block_size": 512, "num_blocks": 131072}}]}]}
```

Put this in _client.json_:

```
{"subsystems": [{"subsystem": "bdev", "config": [
  {"method": "bdev_gyre_create",
   "params": {"name": "remote", "address": "tcp://127.0.0.1:7000"}}]}]}
```

Export the disk, and have SPDK's *bdevperf* verify it through Gyre:

```
gyre-block-spdk --json target.json -m 1 disk tcp://127.0.0.1:7000 &
LD_PRELOAD=libgyre-bdev.so bdevperf --json client.json -m 2 \\
	-r /var/tmp/bdevperf.sock -w verify -o 4096 -q 32 -t 10
```

Add a second export to that target, which clients name as _tcp://127.0.0.1:7000#logs_:

```
rpc.py bdev_malloc_create -b logs 64 512
rpc.py --plugin gyre_rpc gyre_target_add_export logs
```

# OPTIONS

*gyre-block-spdk* takes SPDK's options, which *--help* lists. Among those, *--cpumask* chooses the
cores, and *--interrupt-mode* lets idle cores sleep. It adds these:

*--read-only*, *--state* _path_, *--id* _uuid_, *--write-through*
	Set the parameters *read_only*, *state*, *volume* and *write_through* for the export of _bdev_. See
	*gyre_target_add_export*.

*--vouch*
	Call *gyre_target_vouch* at the start.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--unsealed*
	Authenticate and encrypt; see *gyre-keygen*(1). For keys in SPDK's keyring, use
	*gyre_target_set_keys*.

*--no-key*
	Listen beyond loopback and *shm://* although anybody may connect.

# USING THE MODULES ELSEWHERE

To add the modules to another application, link it with *pkg-config --libs gyre-target gyre-bdev*. An
application that uses SPDK's shared libraries can also load them at its start:

```
LD_PRELOAD='libgyre-target.so libgyre-bdev.so' spdk_tgt
```

The plugin _gyre_rpc_ gives SPDK's *rpc.py* every method on this page. It is installed in _share/gyre_:

```
PYTHONPATH=/usr/local/share/gyre rpc.py --plugin gyre_rpc bdev_gyre_create --help
```

# THE TARGET MODULE

The target has the same clients as *gyre-block*(1): the nbdkit plugin, *bdev_gyre*, and a *gyre-block*
that uses the export as its mirror. A client names an export as _address_*#*_name_.

The module makes one spdk_thread for each of SPDK's cores. A request arrives, goes to the bdev and is
answered on one thread, and from one buffer.

Requests must be aligned to the bdev's blocks. A read or a write may have up to 1 MiB, and a trim or a
write of zeroes up to 128 MiB. The export offers trim if the bdev can unmap, and carries out FUA as a
write and then a flush.

An export grows with its bdev. If a bdev is removed, its export goes too, and the other exports stay.
The module refuses a bdev with interleaved metadata, protection information or zones.

## Methods

*gyre_target_add_export*
	Exports a bdev, and returns the export's name. The parameters are:

	*bdev_name*
		The bdev. This parameter is required.

	*name*
		The export's name, of up to 127 bytes. The default is the bdev's name.

	*is_default*
		True to also serve the clients that name no export. Only one export may be the default.

	*read_only*
		True to refuse every change. Otherwise the export claims the bdev, so that no other module can
		write to it.

	*write_through*
		True to state that nothing beneath the bdev has a volatile cache. See *Flushes*.

	*state*
		A file for the volume's _record_, which holds its UUID and the state of this copy. With a
		record, the export can be a mirror of *gyre-block*(1). An export cannot have mirrors of its own;
		for that, use RAID 1 over *bdev_gyre*.

	*volume*
		The UUID under which to serve the bdev, in place of the bdev's own.

*gyre_target_remove_export*
	Ends the sessions of the export with this *name*, flushes its bdev, and lets go of the bdev. The
	clients go on if the export comes back before their timeout.

*gyre_target_add_listener*
	Serves every export at one more *address*, until the application ends. The method returns the
	address as it is bound, and that is also the address that is saved. Beyond loopback and *shm://*,
	set keys first, or give *no_key*.

*gyre_target_set_keys*
	Says which clients the target admits, and ends the sessions of all others. The method reads the keys
	once, so call it again when the keyring has changed. The parameters are:

	*keys*
		A list of objects. In each, *key* is the name in SPDK's keyring of a key from *gyre-keygen*(1),
		and the optional *identity* is the name by which the client uses that key. For *rpc.py*, write
		each as _key_ or _key_*=*_identity_.

	*certificate*, *private_key*, *authority*, *unsealed*
		See the options of these names in *gyre-keygen*(1).

*gyre_target_get_exports*
	Lists each export's parameters, its *volume*, its *size* in bytes, and whether it is *stale*. A stale
	export is a mirror that lacks acknowledged writes, and so refuses clients.

*gyre_target_get_listeners*
	Lists the target's addresses.

*gyre_target_get_clients*
	Lists each client's session, with its *export*, *peer* and *thread*, and its *identity* if it has
	one.

*gyre_target_vouch*
	Tells clients that every earlier run on this storage has exited; see *Stopping and restarting*. Call
	this method only where something makes sure of that, such as a service manager or *flock*(1).
	*save_config* does not save it.

## The volume's UUID

A client keeps to one volume, and refuses any other at the same address. An export's volume has the UUID
of its bdev. A mirror takes the UUID of its primary instead, and keeps that in its record.

Some bdevs, such as aio, get a random UUID at every start. The clients of one run would then refuse the
next run. So give such a bdev a *uuid* in its configuration, or give the export a *volume*.

An export with *state* needs a bdev with a *uuid*, because the record recognises the bdev by that. For
such an export, *volume* acts like *--id* of *gyre-block*(1): it also overrides the record's doubts
about the bdev. So give *volume* only for one run, when the log advises *--id*. A saved configuration
leaves it out.

The record notices that a bdev was changed between two runs by comparing samples: the block that was
written last, and one block at each power of two. A mirror on a malloc bdev refuses clients after each
restart, until its primary has repaired it. Any other bdev that is overwritten after a crash is compared
and repaired too, but it accepts reads meanwhile.

## Flushes

A flush is only as good as the bdev's own. In SPDK v26.05, lvol and uring cannot flush, and neither can
a RAID over them. The NVMe bdev sends no flush unless *bdev_nvme_set_options* has set *enable_flush*.
With such a bdev a power cut could lose what clients have flushed, so the module refuses a writable
export of it without *write_through*.

The module does not notice an NVMe bdev beneath another bdev, so set *enable_flush* in that case too.

## Stopping and restarting

On SIGTERM or SIGINT the target stops listening, and gives the requests that have started 5 seconds to
finish. It then waits for the bdevs to return the requests that they still have, flushes, and exits. The
clients' other requests wait for a new run at the same address.

Start a new run on the same storage only after the old process has exited. A bdev may still hold a write
when the 5 seconds are over, and no lock holds the new run back.

A client whose change was in flight makes no further change until it knows that the old run has ended.
The new run can see that for itself during the same boot and in the same network namespace. Anywhere
else, tell it with *gyre_target_vouch*.

# BDEV_GYRE

Each thread that uses a Gyre bdev has its own connection to the target, which is called a _path_. The
bdev has one more connection, which asks the target for its size every second. When the volume has
grown, the bdev grows too.

## Methods

*bdev_gyre_create*
	Makes a bdev, and returns its name. The method fails if the target cannot be used, unless *lazy* is
	set. The parameters are:

	*name*
		The bdev's name. This parameter is required.

	*address*
		The target. This parameter is required. You may give several addresses of one target, best first
		and with commas between, and then *#*_export_. To leave through one port of this host, add
		*@*_source_ after a port number. The _source_ is an IP address, an interface or an RDMA device.

	*volume*
		The UUID of the only volume to accept. The default is the first volume that the bdev sees, and a
		saved configuration names that volume.

	*uuid*
		The bdev's own UUID. The default is the volume's, or a random UUID if another bdev of the
		application already has that.

	*block_size*
		A multiple of the target's block size, and at least 512. The default is the target's, or 512 if
		that is smaller.

	*queue_depth*
		The I/Os in flight on each thread, up to 1024. The default is 128. Further I/Os get NOMEM, and
		wait in SPDK's bdev layer.

	*timeout_ms*
		How long an I/O may take, including any time to reconnect. The default is 10000.

	*checksum*
		True to check all traffic with CRC32C on RDMA and shared memory too. On TCP that is the default.

	*unchecked_tcp*
		True to turn the CRC32C off on TCP.

	*key*
		The name in SPDK's keyring of a key that the target has too.

	*identity*, *certificate*, *private_key*, *authority*, *server_name*, *unsealed*
		See the options of these names in *gyre-keygen*(1).

	*lazy*
		True to succeed although the target is down or refuses. The bdev then appears once the target
		can be used, which suits modules that find their bdevs later, such as RAID and lvol. In a saved
		configuration, a bdev of the application's own export needs *lazy*.

	*num_blocks*
		With *lazy* and *block_size*, states that the target has at least this many blocks. The bdev
		then appears at once, which suits a configuration whose later steps need the bdev. Its I/O waits
		for the target, for up to *timeout_ms*. A bdev that was made without its target is writable, and
		cannot unmap.

*bdev_gyre_delete*
	Deletes the bdev with this *name*.

*bdev_gyre_get_paths*
	Lists every Gyre bdev, or the one with this *name*. Each has *registered*, which says whether the
	bdev has appeared; *link*, which describes the bdev's own connection; and *paths*. Each path has its
	*thread*, its I/Os *in_flight*, and its own *link*.

	A link has an *address* and a *state*: *connecting*, *up*, *down* or *refused*. A link that cannot
	be used also has a *cause*. SPDK's *bdev_get_bdevs* shows the bdev's link too.

## Failures

A change that fails on its way may still be carried out, and could then land on top of a newer change.
So until that can no longer happen, later changes to the bdev wait, and fail after *timeout_ms*.

Most failures end by themselves. These need your attention:

*The target has restarted, and cannot show that its old run has ended.*
	Changes fail, and the log says why. Once the old run has surely ended, create the bdev again, or
	have the target vouch.

*A thread gives up its I/O channel while a failed change of its own may still be carried out.*
	The bdev refuses changes for good. Restart the target, and create the bdev again.

*The target's host restarts, even in good order, while the bdev has unflushed changes there.*
	Every later flush fails, until you create the bdev again.

*Another volume takes the address, or a server that is not a block target.*
	I/O fails until the right volume is back.

A reset of the bdev succeeds when every earlier I/O of every thread has completed, and can take no
further effect. The reset fails if a thread has to wait longer than *timeout_ms* for that.

## RAID 1

SPDK's RAID 1 over Gyre bdevs goes on writing through the loss of a target. It passes flushes on, and
drops a member whose I/O has failed. When a member's target dies, I/O stalls for up to *timeout_ms*.

To replace a member, delete its bdev, and create a bdev for the new target. Give that bdev to
*bdev_raid_add_base_bdev*, which rebuilds it while reads and writes go on.

*With SPDK v26.05, let no client flush or unmap during a rebuild.* SPDK's RAID splits such a request at
the place that the rebuild has reached. It then writes through a pointer that it has not set, which has
corrupted both members, and it crashes if the rebuild ends between the two halves. Members on a network
make both faults likely. So stop the clients for a rebuild, unless they only read and write. With any
kind of member, the RAID can also crash if the new member fails under load.

# METHODS OF BOTH MODULES

*gyre_set_options*
	Requests pass through Gyre's pool of buffers, which takes 64 MiB of SPDK's memory. *pool_bytes*
	changes that size. *strict_ordering* has RDMA memory registered without PCIe's relaxed ordering.
	Call this method before the subsystems start: in the configuration file, or with *--wait-for-rpc*.

*gyre_get_reactors*
	Lists the threads that run Gyre, with their counters.

# EXIT STATUS

*0*
	A signal stopped the application.

*1*
	The application could not start, or the _bdev_ of the command line was removed.

*2*
	Bad usage.

# SEE ALSO

*gyre-block*(1), *gyre-keygen*(1), *nbdkit-gyre-plugin*(1), and _doc/embedding.md_ in Gyre's sources.
