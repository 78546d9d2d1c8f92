gyre-call(1)

# NAME

gyre-call - list a Gyre server's methods, or call one

# SYNOPSIS

*gyre-call* _address_

*gyre-call* _address_ _pkg.Service/Method_ [_request_] [_options_]

*gyre-call* _address_ *--raw* _method_ [_arguments_] [_options_]

# DESCRIPTION

With an _address_ alone, *gyre-call* lists the server's methods that have a name. With a method, it asks
the server for that method's types, makes the call, and prints the reply as one line of JSON. A stream
gives a line for each message, until it ends or *gyre-call* is interrupted.

The _request_ is in the JSON form of Protocol Buffers, and is *{}* by default. *@*_file_ reads it from a
file in UTF-8, and *@-* from standard input. In that form, bytes are in base64, 64-bit numbers are printed
as strings, and a field that has its default value is left out. A name that is wrong gets the nearest
right one.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_, or several of one
server with commas between. *@*_source_ after a port names the IP address, the interface or the RDMA
device of this host to leave through.

# OPTIONS

*-a*, *--attachment* _file_
	Sends the file beside the request, or as the payload of a raw call. *-* is standard input.

*-o*, *--output* _file_
	Saves the reply's attachment, or those of a stream one after the other. A call that fails leaves
	the file as it was: the bytes go to a new file in the same folder, which takes its place and its
	mode at the end. A device or a pipe gets them as they come.
	With *-* the bytes go to standard output, and the JSON to standard error.

*-t*, *--timeout* _seconds_
	Of the call, or until a stream has begun; by default 10. Asking for the types has as long again.

*-w*, *--wait*
	Waits that long for a server that is not up. Without it the call fails at once.

*-r*, *--raw*
	The _method_ is a name or a number, and the _arguments_ are sent as they are. The reply's
	*status*, *args* and *payload* are printed, the last two in hexadecimal.

*-x*, *--hex*
	With *--raw*: the _arguments_ are in hexadecimal.

*--reply-size* _bytes_
	With *--raw*: has the server set that much room aside, for a handler that builds a long reply in
	the request's buffer.

*--key-file*, *--identity*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	See *gyre-keygen*(1).

# EXIT STATUS

*0*
	The call has succeeded.

*1*
	It has failed, or a raw handler's status is not 0. The message says if it may have run even so.

*2*
	Bad usage, such as an unknown method or field. No call was made.

# EXAMPLES

```
gyre-call tcp://storage1:7000 store.Store/Put '{"key": "a"}' -a photo.jpg
gyre-call tcp://storage1:7000 store.Store/List | jq -r .key
```

# SEE ALSO

*gyre-top*(1), *gyre-doctor*(1), *gyre-keygen*(1)
