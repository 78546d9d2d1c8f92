gyre-block(1)

# NAME

gyre-block - export a file or a block device through Gyre, with mirrors

# SYNOPSIS

*gyre-block serve* _file_ _address_... [*--mirror* _address_]... [*--resync*]
\[*--drop-mirror* _address_]... [*--state* _path_] [*--id* _uuid_] [*--cores* _list_]
\[*--mode* _mode_] [*--pool* _size_] [*--strict-ordering*] [*--read-only*]
\[_key options_ | *--no-key*]

# DESCRIPTION

*gyre-block serve* lets other processes and hosts use _file_ as a disk, over RDMA, TCP or shared
memory. The running program is called a _target_, and the disk that its clients see a _volume_.
Clients can read, write, flush, trim and write zeroes, at any offset and length.
*nbdkit-gyre-plugin*(1) makes a volume available to NBD clients.

The target listens on every _address_, prints one line for each, and serves until SIGTERM or SIGINT.
It then gives the requests that have started 5 seconds to finish, and flushes the file.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. The host \* means
every IPv4 and IPv6 address of this machine, and port 0 picks a free port. Beyond loopback and
*shm://* the target needs a key or a certificate, or else *--no-key*. Every client that it admits can
read and write the file.

## The file

The file must exist and have its size. If it grows, so does the volume. Requests that start and end
on multiples of 4 KiB use O_DIRECT where the file allows it. A device that is mounted is refused.

The target uses io_uring. Where that is forbidden, as by Docker's default seccomp profile or the
sysctl *kernel.io_uring_disabled*, it says so once and uses up to 32 worker threads for each reactor
(see *--cores*). That costs more CPU, and changes none of the guarantees below.

The file stays a raw image. The volume's id, which is logged at the start, and the state of this copy
are kept in a _record_, _file_*.gyre*. If the file has been replaced, has shrunk, or was written to
since the target last stopped, it becomes a new volume, which running clients refuse. Where no record
can be made, as for a device, the id is derived from the file itself, and mirroring needs *--state*.

## Durability

A write that was acknowledged survives the death of the process. It survives a power cut once it
has been flushed, or if it had the flag FUA (force unit access).

After a flush has failed, every later flush fails too, because Linux may have dropped the writes.
Flushes also fail after a change with FUA has failed, unless that was for lack of space. The target
logs such an error, and ends with status 1.

A flush covers what this process has acknowledged. It can succeed though an earlier target of the file
has lost writes: to a power cut, or to a write error that only that target was told of.

## Restarts

While another *gyre-block* can still write to the file, a new one says so and waits. It ends if the
name leads to another file after the wait.

Once the target holds the file, it tells its clients that no earlier target can still carry out their
changes, so that they can send them again. A target with *--read-only* does not tell them that. Stop
any other kind of program that writes to the file before you start a target.

# OPTIONS

*--mirror* _address_
	Another *gyre-block*, with a file of the same size, that gets every change and every flush
	too. Up to 8. Several addresses of one mirror go with commas between, and *#*_name_ after
	them names an export of *gyre-block-spdk*(1). See *MIRRORS*.

*--resync*
	Overwrite mirrors that hold data which no record explains, and compare all others in full.
	A mirror that has newer data, or another volume, is never overwritten.

*--drop-mirror* _address_
	Forget the mirror that was last given as _address_, and so serve without waiting for it. That
	mirror cannot know that it falls behind, so keep clients away from it.

*--state* _path_
	Keep the record at _path_.

*--id* _uuid_
	Serve the file as that volume, though it has been moved, restored or edited. The option is
	needed only once. A file that its record shows to hold another volume is refused.

*--cores* _list_
	The cores that each get a _reactor_, a thread that serves requests, as in 0,2-3. The default
	is every core that the process may use. Under a smaller CPU quota, as in a container, the
	default is one unpinned reactor for each whole CPU of the quota, and at least one.

*--mode* poll|event|adaptive
	What a reactor does without work: spin, sleep, or spin briefly and then sleep (the default).
	Without *--cores*, *poll* becomes *adaptive* if spinning would use up a CPU quota.

*--pool* _size_
	Memory for requests, in bytes or with *k*, *m* or *g*. RDMA locks it. The default is 64m.

*--strict-ordering*
	Register RDMA memory without PCIe's relaxed ordering. Relaxed ordering is on by default,
	because some processors need it for their full bandwidth.

*--read-only*
	Refuse every change with EROFS.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	See *gyre-keygen*(1). A target proves itself to its mirrors with its certificate, or else its
	*--key-file*. On SIGHUP it reads the files again, and disconnects clients whose keys have gone.
	If a file cannot be read, all keys stay as they were. If the folder has no key left, the target
	says so, and locks those clients out.

*--no-key*
	Listen beyond loopback and *shm://* although anybody may connect.

*--help*, *--version*
	Print a summary of the options, or the version.

# MIRRORS

A target with *--mirror* is a _primary_. It acknowledges a change when its own file and every mirror
have it, and changes that overlap reach all copies in the same order. If a mirror has not answered by
the client's deadline the change fails, and the log names the mirror. Reads use the primary's file.

A mirror that is blank or behind, or may differ after a failed change or a crash, is repaired in the
background. It refuses clients for as long as it lacks acknowledged writes. A mirror that holds
unknown data is compared, and accepted if it is equal; otherwise it waits for *--resync*.

A primary serves nothing until each mirror in its record has answered. If a mirror has newer data, the
primary refuses clients for good: start it without *--mirror*, and name it as a mirror of the other.
A mirror takes no second primary, and has no mirrors of its own.

Any copy that accepts reads can take over from a primary that is gone. Its first change waits until
the primary has been silent for 3 seconds. Other mirrors cannot know of the takeover, so restart that
copy as their primary, or keep clients away from them. There is no membership and no automatic
fail-over.

Some mirrors, such as SPDK's, take whole blocks only. The primary then refuses any other change,
before a copy takes it.

If a mirror restarts and cannot show that its earlier process has ended, the changes that were in
flight fail, and so do later ones near them. Once that process has surely ended, restart the primary.

# ENVIRONMENT

*NOTIFY_SOCKET*
	If this is set, the target tells the service manager once it listens. The Debian package's unit
	*gyre-block@.service* relies on that.

# EXIT STATUS

*0*
	The target has stopped after a signal.

*1*
	The target could not start, could not flush the file or write its record, or found that its
	mirrors form a cycle or are named twice.

*2*
	Bad usage, a bad address or key, or a core that the process may not use.

# EXAMPLE

Host a serves a volume of 10 GiB, with a mirror on host b:

```
a$ gyre-keygen block.key && scp block.key b:
b$ truncate -s 10G copy.img && gyre-block serve copy.img tcp://192.0.2.2:7000 \\
       --key-file block.key
a$ truncate -s 10G disk.img && gyre-block serve disk.img tcp://192.0.2.1:7000 \\
       --key-file block.key --mirror tcp://192.0.2.2:7000
```

# SEE ALSO

*nbdkit-gyre-plugin*(1), *gyre-doctor*(1), *gyre-keygen*(1), *gyre-top*(1)
