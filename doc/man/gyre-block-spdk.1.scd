gyre-block-spdk(1)

# NAME

gyre-block-spdk - export an SPDK bdev with Gyre's block protocol

# SYNOPSIS

*gyre-block-spdk* *--json* _file_ [_options_] _bdev_ _address_...

# DESCRIPTION

*gyre-block-spdk* is an SPDK application. It sets up the bdevs that _file_ defines, exports the one
named _bdev_ at every _address_, and prints one line for each. Its clients are those of
*gyre-block*(1): the nbdkit plugin, a target that has it as a mirror, and *bdev_gyre*, which is
described below.

It makes one spdk_thread for each of SPDK's cores. A request arrives, goes to the bdev and is
answered on one of them, from one buffer.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Port 0 is any
free one. Whoever can reach an address can read and write the bdev.

Requests must be aligned to the bdev's blocks. A read or write may have 1 MiB, and a trim or a
write of zeroes 128 MiB. Trim is offered if the bdev can unmap. FUA is a write and then a flush.
The size is that of the bdev at the start.

A flush covers what this run of the target has acknowledged, and can succeed though an earlier run
has lost writes.

A flush is only as good as the bdev's. If the bdev cannot flush, as raid1, lvol and uring cannot in
SPDK v23.05, flushes and FUA succeed and make nothing durable; a writable target warns of that at
its start. The NVMe bdev of that version completes a flush without sending it, and draws no warning.
Use all of these only on devices without a volatile write cache.

On SIGTERM or SIGINT it stops listening, gives the requests that have started 5 seconds, waits for
the bdev to return those that it still has, and ends. The clients' other requests wait for a
successor at the same address.

Start a successor on the same storage only after the old process has exited. The bdev may still hold
a write when the 5 seconds are over, and no lock holds the successor back.

A client whose change was in flight makes no further one until it knows that the old run has ended.
A successor sees that for itself on the same boot and in the same network namespace. Anywhere else
it needs *--vouch*.

# OPTIONS

It takes SPDK's options, which *--help* lists; *--cpumask* chooses the cores. And:

*--read-only*
	Refuse every change. Otherwise it claims the bdev, so that no other module can write to it.

*--vouch*
	Tell clients that every earlier run on this storage has exited. Give it only where something
	makes sure of that, such as a service manager or *flock*(1).

*--interrupt-mode*
	Run SPDK in interrupt mode, so that idle cores sleep. A bdev module that does not support
	that mode keeps its core busy.

# BDEV_GYRE

*bdev_gyre* makes a bdev of a block target. It is part of *gyre-block-spdk*. Link it into another
application with *pkg-config --libs gyre-bdev*, or load it into one that uses SPDK's shared
libraries with *LD_PRELOAD=libgyre-bdev.so*.

The JSON-RPC method *bdev_gyre_create* returns the bdev's name, and fails if the target cannot be
reached. *bdev_gyre_delete* takes the *name*. A saved configuration includes these parameters:

*name*, *address*
	Required. Several addresses of one target may be given with commas between, best first.

*block_size*
	A multiple of the target's, and at least 512. The default is the target's, or 512.

*queue_depth*
	The I/Os in flight on each thread, up to 1024; by default 128. Further ones get NOMEM, and wait
	in SPDK's bdev layer.

*timeout_ms*
	How long an I/O may take, reconnecting included; by default 10000.

*checksum*
	True to check all traffic with CRC32C on RDMA and shared memory too, as is done on TCP
	anyway. The default is false.

*unchecked_tcp*
	True to turn that check off on TCP. The default is false.

*uuid*
	By default a random one.

A write, unmap or write of zeroes that fails on the way may still be carried out. So its failure is
held back, for up to *timeout_ms* more, until that can no longer happen. If the target stays silent,
the I/O fails all the same, and so does every other change to the bdev until the target answers or
has been restarted. If the thread that made the write gives up its I/O channel before then, the bdev
refuses changes for good: restart the target, and create the bdev again.

This keeps an old write from landing on top of a newer one. A target that has been restarted must
also show that its old run has ended. If it cannot, the log says so: once that run has surely ended,
create the bdev again, or restart the target with *--vouch*.

If the target's host restarts, even in good order, while the bdev has changes there that it has not
flushed, every later flush fails until the bdev is created again.

If a server that is no block target takes the address, I/O fails until a target is back.

A reset succeeds when every earlier I/O of every thread has completed and can take no further
effect. It fails if a thread has to wait longer than *timeout_ms* for that.

# EXIT STATUS

0 after a signal. 1 if it could not start, or the bdev was removed. 2 for bad usage.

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

# SEE ALSO

*gyre-block*(1), and _doc/embedding.md_ in Gyre's sources.
