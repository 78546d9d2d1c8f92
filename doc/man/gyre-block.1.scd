gyre-block(1)

# NAME

gyre-block - export a file or a block device through Gyre, with mirrors

# SYNOPSIS

*gyre-block serve* _file_ _address_... [*--mirror* _address_]... [*--resync*]
\[*--drop-mirror* _address_]... [*--state* _path_] [*--id* _uuid_] [*--cores* _list_]
\[*--mode* _mode_] [*--pool* _size_] [*--strict-ordering*] [*--read-only*]
\[_key options_ | *--no-key*]

# DESCRIPTION

*gyre-block serve* listens on every _address_, prints one line for each, and serves _file_ until
SIGTERM or SIGINT. It then gives the requests that have started 5 seconds to finish, and flushes the
file. Clients can read, write, flush, trim and write zeroes, at any offset and length.
*nbdkit-gyre-plugin*(1) makes a target available to NBD clients.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Port 0 picks a
free one. Beyond loopback and *shm://* it needs a key or a certificate, or else *--no-key*. Every client
that it admits can read and write the file.

The file must exist and have its size. It needs io_uring, which some containers forbid. Requests
that start and end on multiples of 4 KiB use O_DIRECT where the file allows it. If the file grows,
so does the volume.

The file stays a raw image. The volume's id, which is logged at the start, and the state of this copy
are kept in a record, _file_*.gyre*. If the file has been replaced, has shrunk, or was written to
since the last run stopped, it becomes a new volume, which running clients refuse. Where no record
can be made, as for a device, the id is derived from the file itself, and mirroring needs *--state*.

A write that was acknowledged survives the death of the process. It survives a power cut once it
has been flushed, or if it had FUA. After a flush has failed, every later one fails too. So they do
after a change with FUA has failed, unless that was for lack of space.

A flush covers what this run of the target has acknowledged. It can succeed though an earlier run
has lost writes: to a power cut, or to a write error that only that run was told of. A run that knows of such an error logs it, and ends with status 1.

While another *gyre-block* can still write to the file, a new one says so and waits. It ends if the
name leads to another file after that. A device that is mounted is refused.

Once it holds the file, it tells its clients that no earlier run can still carry out their changes,
so that they can send them again. It does not with *--read-only*. Stop any other kind of program
that writes to the file before you start it.

# OPTIONS

*--mirror* _address_
	Another *gyre-block*, with a file of the same size, that gets every change and every flush
	too. Up to 8. Several addresses of one mirror go with commas between, and *#*_name_ after
	them names an export of *gyre-block-spdk*(1).

*--resync*
	Overwrite mirrors that hold data which no record explains, and compare all others in full.
	It never overwrites a mirror that has newer data, or another volume.

*--drop-mirror* _address_
	Forget the mirror that was last given as _address_, and so serve without waiting for it. It
	cannot know that it falls behind, so keep clients away from it.

*--state* _path_
	Keep the record there.

*--id* _uuid_
	Serve the file as that volume, though it has been moved, restored or edited. It is needed for
	one run. A file that its record shows to hold another volume is refused.

*--cores* _list_
	The cores that each get a reactor, as in 0,2-3. The default is all that it may use.

*--mode* poll|event|adaptive
	What a reactor does without work: spin, sleep, or spin briefly and then sleep (the default).

*--pool* _size_
	Memory for requests, in bytes or with *k*, *m* or *g*. RDMA locks it. The default is 64m.

*--strict-ordering*
	Register RDMA memory without PCIe's relaxed ordering. That is on by default, because some
	processors need it for their full bandwidth.

*--read-only*
	Refuse every change with EROFS.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	See *gyre-keygen*(1). A primary proves itself to its mirrors with its certificate, or else its
	*--key-file*. On SIGHUP it reads the files again, and ends the sessions of keys that have gone.
	If one cannot be read, all stay as they were. If the folder has no key left, it says so, and
	locks those clients out.

*--no-key*
	Listen beyond loopback and *shm://* although anybody may connect.

*--help*, *--version*
	Print a summary of the options, or the version.

# MIRRORS

A target with *--mirror* is a primary. A change is acknowledged when its file and every mirror have
it, and changes that overlap reach all copies in the same order. If a mirror has not answered by the
client's deadline the change fails, and the log names the mirror. Reads use the local file.

A mirror that is blank or behind, or may differ after a failed change or a crash, is brought level
in the background. It refuses clients for as long as it lacks acknowledged writes. One that holds
unknown data is compared, and taken if it is equal; otherwise it waits for *--resync*.

A primary serves nothing until each mirror in its record has answered. If one has newer data, the
primary refuses clients for good: start it without *--mirror*, and name it as a mirror of the other.
A mirror takes no second primary, and has no mirrors of its own.

Any copy that lets itself be read can take over from a primary that is gone. Its first change waits
until the primary has been silent for 3 seconds. Other mirrors cannot know of that, so restart it as
their primary, or keep clients away from them. There is no membership and no automatic fail-over.

A mirror may take whole blocks only. Any other change is then refused before a copy takes it.

If a mirror restarts and cannot show that its earlier run has ended, the changes that were in flight
fail, and so do later ones near them. Once that run has surely ended, restart the primary.

# EXIT STATUS

0 after a signal. 1 if it could not start, could not flush the file or write its record, or found
that its mirrors form a cycle or are named twice. 2 for bad usage, a bad
address or key, or a forbidden core.

# EXAMPLE

```
a$ gyre-keygen block.key && scp block.key b:
b$ truncate -s 10G copy.img && gyre-block serve copy.img tcp://192.0.2.2:7000 \\
       --key-file block.key
a$ truncate -s 10G disk.img && gyre-block serve disk.img tcp://192.0.2.1:7000 \\
       --key-file block.key --mirror tcp://192.0.2.2:7000
```

# SEE ALSO

*nbdkit-gyre-plugin*(1), *gyre-doctor*(1), *gyre-keygen*(1)
