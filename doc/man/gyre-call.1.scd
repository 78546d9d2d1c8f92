gyre-call(1)

# NAME

gyre-call - list a Gyre server's methods, or call one

# SYNOPSIS

*gyre-call* _address_

*gyre-call* _address_ _pkg.Service/Method_ [_request_] [_options_]

*gyre-call* _address_ *--raw* _method_ [_arguments_] [_options_]

# DESCRIPTION

*gyre-call* lets you try a server of the Gyre RPC library from the shell, without writing a client. With
an _address_ alone, it lists the server's methods that have a name.

A _typed_ method is one that was declared in a *.proto* file. You do not need that file: *gyre-call*
asks the server for the method's types, makes the call, and prints the reply as one line of JSON. For a
method that returns a stream, it prints a line for each message, until the stream ends or you interrupt
it.

The _request_ is in the JSON form of Protocol Buffers, and is *{}* by default. *@*_file_ reads the
request from a file in UTF-8, and *@-* reads it from standard input. In that form of JSON, bytes are in
base64, 64-bit numbers are printed as strings, and a field that has its default value is left out. If
you misspell a method or a field, the error suggests the nearest name.

A typed request or reply can also carry an _attachment_: raw bytes beside the message, such as the data
of an object.

A _raw_ method has no types. It takes and returns up to 256 bytes of _arguments_, and a _payload_ of any
bytes. Call it with *--raw*.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. You may give
several addresses of one server, with commas between. To leave through one port of this host, add
*@*_source_ after the port number. The _source_ is an IP address, an interface or an RDMA device.

# OPTIONS

*-a*, *--attachment* _file_
	Send the file as the request's attachment, or as the payload of a raw call. The limit is 1 GiB. The
	name *-* stands for standard input.

*-o*, *--output* _file_
	Save the reply's attachment, or the payload of a raw reply. The attachments of a stream are saved one
	after another.

	A call that fails leaves a regular file as it was: the bytes go to a new file in the same folder,
	which takes the old file's place and mode at the end. A device or a pipe gets the bytes as they
	come. With the name *-* the bytes go to standard output, and the JSON goes to standard error.

*-t*, *--timeout* _seconds_
	The time limit for the call, or for a stream to begin. The default is 10. Asking for the types has a
	limit of the same length.

*-w*, *--wait*
	Wait for a server that is not up, until the timeout. Without this option the call fails at once.

*-r*, *--raw*
	Call a raw _method_, by its name or its number, and send the _arguments_ as they are. The output has
	the reply's *status*, and in hexadecimal its *args* and, without *--output*, its *payload*.

*-x*, *--hex*
	With *--raw*, take the _arguments_ as hexadecimal.

*--reply-size* _bytes_
	With *--raw*, have the server set this much memory aside for the reply. A handler needs that if it
	builds a long reply in the request's own buffer.

*--key-file*, *--identity*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	Authenticate and encrypt; see *gyre-keygen*(1).

*--help*, *--version*
	Print a summary of the options, or the version.

# EXIT STATUS

*0*
	The call succeeded.

*1*
	The call failed, or a raw method returned a status other than 0. The error message says whether the
	method may have run all the same.

*2*
	Bad usage, such as an unknown method or field. No call was made.

# EXAMPLES

List the methods of Gyre's example object store, store a file, and list the keys:

```
gyre-call tcp://storage1:7000
gyre-call tcp://storage1:7000 store.Store/Put '{"key": "a"}' -a photo.jpg
gyre-call tcp://storage1:7000 store.Store/List | jq -r .key
```

# SEE ALSO

*gyre-top*(1), *gyre-doctor*(1), *gyre-keygen*(1)
