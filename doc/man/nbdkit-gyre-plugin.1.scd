nbdkit-gyre-plugin(1)

# NAME

nbdkit-gyre-plugin - serve a Gyre block target to NBD clients

# SYNOPSIS

*nbdkit gyre* [*address=*]_address_ [*volume=*_uuid_] [*timeout=*_seconds_] [*mode=*_mode_]
\[*core=*_number_] [*key-file=*_file_] [*identity=*_name_]

# DESCRIPTION

This plugin for *nbdkit*(1) passes NBD requests to a target such as *gyre-block*(1), so that *fio*,
*qemu-img*, *nbdcopy* and the kernel can use it. It serves requests in parallel, splits long ones,
and offers flush, multi-conn, and what the target has of trim, zero and FUA.

The target must answer within 5 seconds of the start, or nbdkit ends with an error. Later, requests
go on across broken links and restarts of the target, until their timeout.

The plugin keeps to the volume that it found at the start. If another comes up on the address,
requests fail, and the log gives both ids. A target of release 0.1 has no id, and is known by its
size. If the volume grows, new NBD connections get the new size.

A write that has timed out may still reach the disk. Later writes wait until it no longer can, so it
never overwrites them. After a restart of the target that takes proof that the old run has ended,
which *gyre-block*(1) gives. With a target that cannot, changes fail and the log says so; once the
old run has surely ended, restart nbdkit.

A flush covers what the present run of the target has acknowledged, and can succeed though an
earlier run has lost writes. But if the target's host restarts, even in good order, while the plugin
has changes there that it has not flushed, every later flush fails until nbdkit is restarted.

The plugin is installed in *nbdkit/plugins* under Gyre's own library folder. If nbdkit looks
elsewhere, give it the path of *nbdkit-gyre-plugin.so* in place of *gyre*, or configure Gyre with
*-Dnbdkit_plugindir=$(pkg-config --variable=plugindir nbdkit)*.

# PARAMETERS

*address=*_address_
	*rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Several addresses of one
	target go with commas between, best first. RDMA locks 32 MiB of memory, and some more for
	queues. *@*_source_ after a port names the IP address, the interface or the RDMA device to
	leave through. *#*_name_ at the end names an export of *gyre-block-spdk*(1).

*volume=*_uuid_
	Start only if the target has this volume.

*timeout=*_seconds_
	For each request, or each piece of a long one. From 0.001 to 3600; the default is 30.

*mode=*poll|event|adaptive
	Of the one reactor that talks to the target. The default is event.

*core=*_number_
	For that reactor. The default is the one that nbdkit starts on.

*key-file=*, *identity=*, *certificate=*, *private-key=*, *authority=*, *server-name=*, *unsealed=*true
	As the options of *gyre-keygen*(1).

# ERRORS

NBD clients get ENOSPC for a full disk, EPERM for a change that is not allowed, EINVAL for a range
that is out of bounds or misaligned, and EIO for all else, timeouts included. The log of nbdkit has
the cause. For a target with a block size above 1, *nbdkit-blocksize-filter*(1) aligns requests.

# EXAMPLE

```
nbdkit -U - gyre address=tcp://192.0.2.1:7000 key-file=block.key \\
	--run 'nbdcopy disk.img "$uri"'
```

# SEE ALSO

*gyre-block*(1), *gyre-keygen*(1), *nbdkit*(1), *nbdcopy*(1)
