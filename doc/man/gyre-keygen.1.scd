gyre-keygen(1)

# NAME

gyre-keygen - make a pre-shared key for Gyre

# SYNOPSIS

*gyre-keygen* _file_

# DESCRIPTION

Writes 32 random bytes to a new _file_, which only its owner can read. It never
overwrites one. Copy the file to the other side by a way that nobody else can
read, and give it to both.

# KEY OPTIONS

Every tool of Gyre that makes or takes connections has these options. With a key
or a certificate the two sides prove themselves to each other, and their traffic
on TCP and RDMA is encrypted and authenticated. A key or a private key that other
users can read gets a warning.

*--key-file* _file_
	A key that both sides have: exactly 32 bytes, with no newline.

*--identity* _name_
	That key's name, which must be the same on both sides. The server shows it
	as the client's identity. By default the key has none.

*--key-dir* _folder_
	For a server: also admit each key _name_.key in this folder, as the
	identity _name_. A second key of that identity is _name_+_anything_.key.
	Any other file that is not hidden gets a warning. A server does not start
	with a folder that has no key.

*--certificate* _file_, *--private-key* _file_, *--authority* _file_
	In PEM, and all three together: this side's certificate with any
	intermediate ones, its private key, and the authorities whose signature
	the peer's certificate needs. A client's identity is its common name.

*--server-name* _name_
	For a client: the subject alternative name that the server's certificate
	must have. By default it is the host in the address, so *shm://* needs this.

*--unsealed*
	If both sides give this, only the handshake is protected. It is for a
	fabric that nobody else can read or write.

# EXIT STATUS

0; 1 if the file exists or cannot be written; 2 for bad usage.

# EXAMPLE

```
gyre-keygen block.key
gyre-block serve disk.img tcp://192.0.2.1:7000 --key-file block.key
nbdkit gyre tcp://192.0.2.1:7000 key-file=block.key
```

# SEE ALSO

*gyre-block*(1), *gyre-doctor*(1), *gyre-perf*(1), *nbdkit-gyre-plugin*(1)
