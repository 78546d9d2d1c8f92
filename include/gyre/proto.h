/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Typed services: calls whose arguments are Protocol Buffers messages. Link with
 * `pkg-config gyre-proto`.
 *
 * Applications call most of these functions through the stubs that protoc-gen-gyre generates for
 * each method. A stub calls the function whose name ends in the same word, and passes the method:
 * pkg__service__method__start() calls gyre_proto_start(). A stub's messages have their real types,
 * where these functions have `void`.
 *
 * A message is serialised before the function that takes it returns, and NULL stands for an empty
 * message. An attachment is bulk data that travels beside a message, and is not serialised. Arrays
 * of iovecs are copied, and the memory that they name is lent.
 */
#ifndef GYRE_PROTO_H
#define GYRE_PROTO_H

#include <gyre/gyre.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GYRE_PROTO_MESSAGE_MAX (4U << 20) /* bytes of a received message, by default */
#define GYRE_PROTO_NESTING_MAX 100U       /* levels of messages within a received message */

/* gRPC's status codes. A handler fails a call by giving one to gyre_reply_error(). */
enum gyre_code {
	GYRE_CODE_OK,
	GYRE_CODE_CANCELLED,
	GYRE_CODE_UNKNOWN,
	GYRE_CODE_INVALID_ARGUMENT,
	GYRE_CODE_DEADLINE_EXCEEDED,
	GYRE_CODE_NOT_FOUND,
	GYRE_CODE_ALREADY_EXISTS,
	GYRE_CODE_PERMISSION_DENIED,
	GYRE_CODE_RESOURCE_EXHAUSTED,
	GYRE_CODE_FAILED_PRECONDITION,
	GYRE_CODE_ABORTED,
	GYRE_CODE_OUT_OF_RANGE,
	GYRE_CODE_UNIMPLEMENTED,
	GYRE_CODE_INTERNAL,
	GYRE_CODE_UNAVAILABLE,
	GYRE_CODE_DATA_LOSS,
	GYRE_CODE_UNAUTHENTICATED,
};

/* The name of a code, such as "NOT_FOUND"; "UNKNOWN" for a number that is none. Any thread. */
const char *gyre_code_name(enum gyre_code code);

/* --- Servers --- */

struct gyre_proto_schema;

/* A service with its handlers, as pkg__service__service() returns it. */
struct gyre_service {
	const struct gyre_proto_schema *schema;
	const void *handlers;          /* a method whose handler is NULL is not served */
	void *arg;                     /* for the handlers; NULL stands for the server's */
	const char *const *identities; /* that may call its methods, as in struct gyre_method */
};

struct gyre_proto_opts {
	size_t size;
	/* The longest message of a request; default GYRE_PROTO_MESSAGE_MAX. */
	size_t max_message;
	/*
	 * The number of arenas for each class of methods; default 4. An arena is a block of
	 * `arena_bytes` into which a request's message is decoded if it does not fit a pool buffer,
	 * or if the pool is empty. The request keeps its arena until the reply, and waits its turn
	 * if none is free. An arena's pages take memory only once they have been used.
	 */
	uint32_t arenas;
	size_t arena_bytes; /* default 0: 16 times max_message, and at least 1 MiB */
	/*
	 * A threshold for the memory of replies that wait for their clients, counting long messages
	 * and copied attachments. Above it, stalled clients lose their replies. No other reply
	 * fails because of it. Default 256 MiB.
	 */
	size_t reply_bytes;
	bool reflection; /* gives clients the services' descriptors; default true */
};

void gyre_proto_opts_init(struct gyre_proto_opts *opts, size_t size);

/*
 * As gyre_server_create(), for a server that has the methods of `services` beside any raw methods
 * in `opts`. The typed methods' numbers count down from GYRE_METHOD_PING, and may differ in the
 * next release of the service. `proto_opts` and `opts` may be NULL.
 *
 * A handler gets an ordinary request, and a message that lasts until the request is answered. A
 * message that is malformed or nested too deep is refused with GYRE_CODE_INVALID_ARGUMENT, and one
 * that is too large with GYRE_CODE_RESOURCE_EXHAUSTED; the handler does not run then.
 */
int gyre_proto_server_create(struct gyre *gyre, const struct gyre_service *services, size_t count,
			     const struct gyre_proto_opts *proto_opts,
			     const struct gyre_server_opts *opts, struct gyre_server **server);

/*
 * A request's attachment, and its length. The attachment lies in the request's buffer, so from 512
 * bytes on each segment is 4 KiB-aligned pool memory. The array lasts until the reply. So does the
 * memory, unless you call gyre_request_hold(). A method with the option own_memory gets only the
 * length, and no segments.
 */
const struct iovec *gyre_proto_attachment(const struct gyre_request *request, size_t *count);
size_t gyre_proto_attachment_len(const struct gyre_request *request);

/*
 * For a method with the option own_memory: as gyre_request_fetch(), for the attachment alone. To
 * fetch it in parts, use gyre_request_fetch_range(): the attachment is the start of the payload.
 */
int gyre_proto_fetch(struct gyre_request *request, const struct iovec *iov, size_t count,
		     gyre_done_fn done, void *arg);

/* The attachment of a reply. */
struct gyre_attachment {
	const struct iovec *iov;
	size_t count;
	/*
	 * If this is set, the memory is lent as by gyre_reply_lend(). If it is NULL, the memory is
	 * copied. No copy is needed for the request's own attachment, if the reply's message has at
	 * most GYRE_ARGS_MAX bytes.
	 */
	gyre_done_fn released;
	void *arg;
};

/*
 * Answers a request, as gyre_reply() does. `attachment` may be NULL.
 *
 * After these errors the request is over and the call fails: -EBADMSG: the message has another
 * type, or was not initialised. -EINVAL: the request is not a typed one. -ENOMEM. -EMSGSIZE.
 * If on_cancel or on_drain has answered first, it returns -EINVAL and reads neither argument.
 */
int gyre_proto_reply(struct gyre_request *request, const void *message,
		     const struct gyre_attachment *attachment);

struct gyre_proto_method;

/*
 * Sends a message on a stream that gyre_stream_accept() has made, and copies the attachment. The
 * errors are those of gyre_stream_send(), and -EBADMSG and -ENOMEM as for gyre_proto_reply(). The
 * stream goes on after those two.
 */
int gyre_proto_send(struct gyre_stream *stream, const struct gyre_proto_method *method,
		    const void *message, const struct iovec *attachment, size_t count);

/* --- Clients --- */

/*
 * For a call with `reply` memory: promises that the whole reply fits in that memory. That means the
 * attachment, followed by the message if that has more than GYRE_ARGS_MAX bytes. The server then
 * sets the room aside in advance, which saves a bulk reply one round trip.
 */
#define GYRE_PROTO_REPLY_FITS (1U << 31)

/* What a call has beside its message. Leave what you do not need at zero, or pass NULL. */
struct gyre_proto_call {
	uint32_t flags;      /* GYRE_CALL_FAIL_FAST and GYRE_PROTO_REPLY_FITS */
	uint64_t timeout_ns; /* 0: the channel's */
	const struct iovec *attachment;
	size_t attachment_count;
	/*
	 * Where the reply's attachment goes. The part of this memory after the attachment may be
	 * overwritten too. Without this memory, the attachment may have any size, and arrives in
	 * pool buffers.
	 */
	const struct iovec *reply;
	size_t reply_count;
	const struct gyre_request *parent; /* see gyre_call_set_parent() */
	uint64_t trace_id;
	size_t max_message;   /* of the reply; 0 stands for GYRE_PROTO_MESSAGE_MAX */
	uint64_t reserved[4]; /* zero; space for later members, since the size cannot change */
};

/* The result of a typed call. In a callback, all that it points to is valid until that returns. */
struct gyre_proto_result {
	enum gyre_code code; /* the handler's, or the one that stands for `error` */
	const char *text;    /* the handler's, or the cause of `error`; never NULL */
	/*
	 * As in struct gyre_result. A reply that cannot be decoded gives GYRE_RAN, with -EBADMSG
	 * if it is malformed and -EMSGSIZE if it is too large.
	 */
	int error;
	enum gyre_outcome outcome;
	const void *message; /* NULL unless the code is GYRE_CODE_OK */
	const struct iovec *attachment;
	size_t attachment_count;
	size_t attachment_len;
	const void *internal;
	uint64_t reserved[4]; /* space for later members, since the size cannot change */
};

/* Stands for a callback or a handler of any method. The stubs convert to it and back. */
typedef void (*gyre_proto_any_fn)(void);

/*
 * As gyre_call_start() and gyre_group_call(). The stub's `fn` also gets the result's message.
 * -EBADMSG: the message has another type, or was not initialised. -ENOMEM.
 */
int gyre_proto_start(struct gyre_channel *channel, const struct gyre_proto_method *method,
		     const void *message, const struct gyre_proto_call *call, gyre_proto_any_fn fn,
		     void *arg, gyre_call_id *id);
int gyre_proto_group(struct gyre_group *group, const struct gyre_proto_method *method,
		     const void *message, const struct gyre_proto_call *call,
		     const struct gyre_policy *policy, gyre_proto_any_fn fn, void *arg,
		     gyre_call_id *id);

/*
 * As gyre_call_blocking(). The reply's message and attachment last until gyre_proto_free(), and the
 * text until the thread's next call into Gyre. The stub's `result` may be NULL.
 *
 * Returns the result's error, or -EREMOTEIO if the server has failed the call with a code. Either
 * way gyre_last_error() has the cause.
 */
int gyre_proto_blocking(struct gyre_channel *channel, const struct gyre_proto_method *method,
			const void *message, const struct gyre_proto_call *call,
			struct gyre_proto_result *result);

/*
 * Keeps a reply beyond the callback that got `result`; call it inside that callback. It fills in
 * `kept`, whose message and attachment last until gyre_proto_free(). A long attachment is not
 * copied. -EINVAL: the result has no message. -ENOMEM.
 */
int gyre_proto_keep(const struct gyre_proto_result *result, struct gyre_proto_result *kept);

/*
 * Frees a message that was kept or that a blocking function gave, with its attachment; or does
 * nothing for NULL. Any thread, before gyre_stop().
 */
void gyre_proto_free(const void *message);

typedef void (*gyre_proto_end_fn)(const struct gyre_proto_result *result, void *arg);

/*
 * As gyre_reader_open(), except that it allocates. Pass `id` to gyre_reader_pause() and the like. A
 * message that cannot be decoded ends the stream with the error of decoding it. The result that
 * `on_end` gets has no message.
 */
int gyre_proto_open(struct gyre_channel *channel, const struct gyre_proto_method *method,
		    const void *message, const struct gyre_proto_call *call,
		    gyre_proto_any_fn on_message, gyre_proto_end_fn on_end, void *arg,
		    gyre_reader_id *id);

/*
 * A blocking reader of a stream, for one thread that is not a reactor. It reads up to a few MiB
 * ahead.
 */
struct gyre_typed_reader;

/*
 * Opens a blocking reader. The call's attachment is lent until gyre_proto_close(). The errors are
 * those of gyre_proto_open(), and -EDEADLK as for gyre_call_blocking().
 */
int gyre_proto_reader(struct gyre_channel *channel, const struct gyre_proto_method *method,
		      const void *message, const struct gyre_proto_call *call,
		      struct gyre_typed_reader **reader);

/*
 * Waits for the next message, and returns it in `result` as gyre_proto_blocking() does. At the
 * stream's end the result has no message, and the function returns 0 or the stream's error, however
 * often it is called. A `timeout_ns` of 0 waits for ever.
 *
 * -EAGAIN: nothing came in `timeout_ns`, and the stream goes on. -EINVAL: the reader was opened for
 * another method.
 */
int gyre_proto_next(struct gyre_typed_reader *reader, const struct gyre_proto_method *method,
		    uint64_t timeout_ns, struct gyre_proto_result *result);

/* Ends the stream if need be, and frees the reader. It blocks. Before gyre_stop(). */
void gyre_proto_close(struct gyre_typed_reader *reader);

/* --- For generated code --- */

struct ProtobufCMessageDescriptor;

struct gyre_proto_method {
	const char *name; /* "pkg.Service/Method" */
	const struct ProtobufCMessageDescriptor *input, *output;
	uint32_t flags; /* those of struct gyre_method */
	uint32_t class_id;
	uint32_t *named; /* caches gyre_method_named(), and is 0 at first */
	/* `handle` and `deliver` convert `fn` back to its real type, and call it. */
	void (*handle)(gyre_proto_any_fn fn, struct gyre_request *request, const void *message,
		       void *arg);
	void (*deliver)(gyre_proto_any_fn fn, const struct gyre_proto_result *result, void *arg);
};

struct gyre_proto_schema {
	const char *name;                        /* "pkg.Service" */
	const struct gyre_proto_method *methods; /* in the order of the table of handlers */
	size_t method_count;
	struct iovec files; /* a FileDescriptorSet: all imports, then the service's file */
};

#ifdef __cplusplus
}
#endif
#endif
