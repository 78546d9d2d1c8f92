gyre-block(1)

# NAME

gyre-block - export a file or a block device through Gyre, with mirrors

# SYNOPSIS

*gyre-block serve* _file_ _address_... [*--mirror* _address_]... [*--cores* _list_]
\[*--mode* _mode_] [*--pool* _size_] [*--read-only*]

# DESCRIPTION

*gyre-block serve* listens on every _address_, prints one line for each, and serves _file_ until
SIGTERM or SIGINT. It then gives the requests that have started 5 seconds to finish, and flushes the
file. Clients can read, write, flush, trim and write zeroes, at any offset and length.
*nbdkit-gyre-plugin*(1) makes a target available to NBD clients.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Port 0 picks a
free one. Whoever can reach an address can read and write the file.

The file must exist and have its size. It needs io_uring, which some containers forbid. Requests
that start and end on multiples of 4 KiB use O_DIRECT where the file allows it.

A write that was acknowledged survives the death of the process. It survives a power cut once it
has been flushed, or if it had FUA. After a flush has failed, every later one fails too. So they do
after an aligned write with FUA has failed on the file, unless that was for lack of space.

A flush covers what this run of the target has acknowledged. It can succeed though an earlier run,
of the target or of a mirror, has lost writes: to a power cut, or to a write error that only that
run was told of. A run that knows of such an error logs it, and ends with status 1.

While another *gyre-block* can still write to the file, a new one says so and waits. It ends if the
name leads to another file after that. A device that is mounted is refused.

Once it holds the file, it tells its clients that no earlier run can still carry out their changes,
so that they can send them again. It does not with *--read-only*. Stop any other kind of program
that writes to the file before you start it.

# OPTIONS

*--mirror* _address_
	Another *gyre-block*, with a file of the same size and content, that gets every change and
	every flush too. Up to 8. Several addresses of one mirror go with commas between.

*--cores* _list_
	The cores that each get a reactor, as in 0,2-3. The default is all that it may use.

*--mode* poll|event|adaptive
	What a reactor does without work: spin, sleep, or spin briefly and then sleep (the default).

*--pool* _size_
	Memory for requests, in bytes or with *k*, *m* or *g*. RDMA locks it. The default is 64m.

*--read-only*
	Refuse every change with EROFS.

*--help*, *--version*
	Print a summary of the options, or the version.

# MIRRORS

A change is acknowledged when the file and every mirror have it. Changes that overlap reach all
copies in the same order. If a mirror has not answered by the client's deadline the change fails,
and the log names the mirror. Reads use the local file.

A mirror may have tighter limits, such as whole blocks only. A change beyond them is refused before
any copy takes it, and the log gives the limit. Until every mirror has answered once, changes wait.

If a mirror's host restarts, even in good order, while the mirror has changes from this run that
were not flushed, every later flush fails with EIO. Make the copies alike, and restart the primary.

If a mirror restarts and cannot show that its earlier run has ended, the changes that were in flight
fail, and so do later ones of the same bytes. Once that run has surely ended, restart the primary.

A mirror serves one primary, and logs it when another takes over. It does not keep out one that
still runs: two take it from each other, and the copies come to differ.

This is an example of replicated writes, not a cluster. It has no membership and no
resynchronisation: after a change that failed or was never acknowledged, the copies may differ in
its range until that is written again.

# EXIT STATUS

0 after a signal. 1 if it could not start or could not flush the file. 2 for bad usage, a bad
address or a forbidden core.

# EXAMPLE

```
b$ truncate -s 10G copy.img && gyre-block serve copy.img tcp://192.0.2.2:7000
a$ truncate -s 10G disk.img && gyre-block serve disk.img tcp://192.0.2.1:7000 \\
       --mirror tcp://192.0.2.2:7000
```

# SEE ALSO

*nbdkit-gyre-plugin*(1), *gyre-doctor*(1)
