nbdkit-gyre-plugin(1)

# NAME

nbdkit-gyre-plugin - serve a Gyre block target to NBD clients

# SYNOPSIS

*nbdkit gyre* [*address=*]_address_ [*volume=*_uuid_] [*timeout=*_seconds_] [*mode=*_mode_]
\[*core=*_number_] [*key-file=*_file_] [*identity=*_name_]

# DESCRIPTION

A _target_, such as *gyre-block*(1), serves a disk over the Gyre RPC library. This plugin for
*nbdkit*(1) passes NBD requests on to a target, so that *fio*, *qemu-img*, *nbdcopy* and the kernel can
use that disk.

The plugin serves requests in parallel, and splits long ones. It offers flush and multi-conn, and offers
trim, zero and FUA if the target has them.

The target must answer within 5 seconds of nbdkit's start, or nbdkit exits with an error. After that,
requests go on across broken connections and restarts of the target, until their timeout.

A target's data is a _volume_, which a UUID names. The plugin keeps to the volume that it found at the
start. If another volume comes up on the address, requests fail, and the log gives both UUIDs. A target
of release 0.1 has no UUID, so the plugin recognises its volume by the size. If the volume grows, new
NBD connections get the new size.

# PARAMETERS

*address=*_address_
	The target: *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. You may give
	several addresses of one target, best first and with commas between. With RDMA the plugin locks 32
	MiB of memory, and some more for its queues.

	To leave through one port of this host, add *@*_source_ after the port number. The _source_ is an IP
	address, an interface or an RDMA device. To name an export of *gyre-block-spdk*(1), add *#*_name_ at
	the end.

*volume=*_uuid_
	Start only if the target has this volume.

*timeout=*_seconds_
	The time limit for each request, or for each piece of a long request. It may be from 0.001 to 3600,
	and the default is 30.

*mode=*poll|event|adaptive
	What the one thread that talks to the target does when it has no work: spin, sleep, or spin briefly
	and then sleep. The default is event, which sleeps.

*core=*_number_
	The core for that thread. The default is the core that nbdkit starts on.

*key-file=*, *identity=*, *certificate=*, *private-key=*, *authority=*, *server-name=*, *unsealed=*true
	Authenticate and encrypt. *gyre-keygen*(1) describes these under their names as options.

# ERRORS

NBD clients get ENOSPC for a full disk, EPERM for a change that is not allowed, and EINVAL for a range
that is out of bounds or misaligned. They get EIO for everything else, including timeouts. The log of
nbdkit has the cause. For a target with a block size above 1, *nbdkit-blocksize-filter*(1) can align the
requests.

Two kinds of error last until you act:

*Every write fails after a restart of the target.*
	A write that got no answer may still reach the disk, so the plugin holds later writes back until
	that can no longer happen. After a restart of the target, the plugin needs proof that the old
	process has ended. *gyre-block*(1) gives that proof. With a target that cannot, all changes fail and
	the log says so. Once the old process has surely ended, restart nbdkit.

*Every flush fails after the target may have lost writes.*
	If the target's host restarts, even in good order, while the plugin has changes there that it
	has not flushed, those changes may be lost. So they may if the target restarts after one of its
	flushes has failed, which it remembers in its record. Every later flush then fails until you
	restart nbdkit.

# FILES

A build from source installs the plugin in _nbdkit/plugins_ under Gyre's own library folder. If nbdkit
looks elsewhere, give it the path of _nbdkit-gyre-plugin.so_ in place of *gyre*, or configure Gyre with
*-Dnbdkit_plugindir=$(pkg-config --variable=plugindir nbdkit)*.

# EXAMPLE

Copy an image to a target:

```
nbdkit -U - gyre address=tcp://192.0.2.1:7000 key-file=block.key \\
	--run 'nbdcopy disk.img "$uri"'
```

# SEE ALSO

*gyre-block*(1), *gyre-keygen*(1), *nbdkit*(1), *nbdcopy*(1)
