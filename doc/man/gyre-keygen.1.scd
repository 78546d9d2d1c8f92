gyre-keygen(1)

# NAME

gyre-keygen - make a pre-shared key for Gyre

# SYNOPSIS

*gyre-keygen* _file_

# DESCRIPTION

Without a key or a certificate, a server of the Gyre RPC library admits anybody who can reach it, and
its traffic is not encrypted. With one, the two sides prove themselves to each other, and their traffic
on TCP and RDMA is encrypted and authenticated.

*gyre-keygen* makes such a key. It writes 32 random bytes to a new _file_, which only its owner can
read, and it never overwrites a file. Copy the file to the other side in a way that nobody else can
read, such as *scp*(1). Then give it to both sides with *--key-file*.

# KEY OPTIONS

These are not options of *gyre-keygen*. They are common to Gyre's tools that make or accept connections.
A tool warns if other users can read a key or a private key.

An _identity_ is the name by which a server knows a client, for example in *gyre-top*(1).

*--key-file* _file_
	Use this key, which the other side has too. The file has exactly 32 bytes, with no newline.

*--identity* _name_
	The name of the key in *--key-file*, which must be the same on both sides. The name becomes the
	client's identity. By default the key has no name.

*--key-dir* _folder_
	For a server whose clients each have a key of their own. The server admits each key _name_.key in
	the folder as the identity _name_, in addition to any *--key-file*. While you replace a client's
	key, put a plus sign and any text after the second key's name, as in *alice+new.key*.

	The server warns of any other file in the folder that is not hidden. It does not start if the folder
	has no key.

*--certificate* _file_, *--private-key* _file_, *--authority* _file_
	Use certificates in place of a key. Give all three files, in PEM: this side's certificate, with any
	intermediate certificates; its private key; and the authorities whose signature the other side's
	certificate needs. A client's identity is the common name in its certificate.

*--server-name* _name_
	For a client with a certificate: the subject alternative name that the server's certificate must
	have. The default is the host in the server's address. An *shm://* address has no host, and so needs
	this option.

*--unsealed*
	If both sides give this option, they still prove themselves to each other, but the traffic after
	that is neither encrypted nor authenticated. Use it only on a network that nobody else can read or
	write.

# EXIT STATUS

*0*
	The key was written.

*1*
	The file exists, or cannot be written.

*2*
	Bad usage.

# EXAMPLE

Make a key on the host a, and use it for a block target there and for its client on the host b:

```
a$ gyre-keygen block.key && scp block.key b:
a$ gyre-block serve disk.img tcp://192.0.2.1:7000 --key-file block.key
b$ nbdkit gyre tcp://192.0.2.1:7000 key-file=block.key
```

# SEE ALSO

*gyre-block*(1), *gyre-call*(1), *gyre-doctor*(1), *gyre-perf*(1), *nbdkit-gyre-plugin*(1), and
_doc/security.md_ in Gyre's sources.
