/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * gyre._core: the least that Python needs of libgyre. _core.pyi describes the functions.
 *
 * The reactor never takes the GIL. A function keeps the GIL while it hands work to the reactor, so
 * that no other thread can close the channel meanwhile, and releases it while it waits for a peer.
 */
#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codes.h"
#include "mailbox.h"
#include "util.h"

#define POOL_BYTES      (16U << 20)
#define SIGNAL_CHECK_NS (100 * GYRE_MSEC)
#define PAYLOAD_PIECES  2 /* an attachment, and a long message */

#define CREDENTIALS "gyre credentials"
#define CHANNEL     "gyre channel"
#define CALL        "gyre call"

static struct gyre *runtime;
static pid_t owner; /* a child of fork() has the runtime's memory, but not its threads */

struct channel {
	struct gyre_channel *open; /* NULL once it is closed */
};

struct call {
	struct mailbox *mailbox;
	Py_buffer pieces[PAYLOAD_PIECES];
	struct iovec payload[PAYLOAD_PIECES];
	struct iovec reply; /* on the heap, if the call gives a size */
};

/* What a thread waits for that has neither a mailbox nor a way to cancel. */
struct errand {
	sem_t done;
	struct gyre_channel *channel;
	uint64_t timeout_ns;
	int error;
	char cause[CAUSE_BYTES];
	struct gyre_method_info *methods; /* on the heap, with their names behind them */
	size_t count;
};

static PyObject *text_of(const char *text)
{
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

/* Raises OSError(-error, cause), which Python turns into the subclass for that number. */
static PyObject *raise_error(int error, const char *cause)
{
	PyObject *arguments = Py_BuildValue("iN", -error, text_of(cause));

	if (arguments)
		PyErr_SetObject(PyExc_OSError, arguments);
	Py_XDECREF(arguments);
	return NULL;
}

static bool is_owner(void)
{
	if (owner == getpid())
		return true;
	PyErr_SetString(PyExc_RuntimeError,
			"Gyre was used before this process was forked, and does not work in it; "
			"fork first, or have multiprocessing spawn its processes");
	return false;
}

/* The converter of PyArg_ParseTuple() for a channel that is open. */
static int to_channel(PyObject *capsule, void *open)
{
	const struct channel *channel = PyCapsule_GetPointer(capsule, CHANNEL);

	if (!channel || !is_owner())
		return false;
	if (!channel->open)
		raise_error(-ESHUTDOWN, "the channel has been closed");
	*(struct gyre_channel **)open = channel->open;
	return channel->open != NULL;
}

static void await(struct errand *errand)
{
	PyThreadState *state = PyEval_SaveThread();

	while (sem_wait(&errand->done) != 0)
		continue;
	PyEval_RestoreThread(state);
}

static void on_done(int error, void *errand)
{
	sem_post(&((struct errand *)errand)->done);
}

static void close_channel(struct channel *channel)
{
	struct gyre_channel *open = channel->open;
	struct errand errand;

	channel->open = NULL;
	sem_init(&errand.done, 0, 0);
	if (open && owner == getpid() && gyre_channel_close(open, 0, on_done, &errand) == 0)
		await(&errand);
	sem_destroy(&errand.done);
}

static void destroy_channel(PyObject *capsule)
{
	struct channel *channel = PyCapsule_GetPointer(capsule, CHANNEL);

	close_channel(channel);
	free(channel);
}

static void destroy_credentials(PyObject *capsule)
{
	gyre_credentials_release(PyCapsule_GetPointer(capsule, CREDENTIALS));
}

/* The converters of PyArg_ParseTuple() for credentials and for a path. Each may be None. */
static int to_credentials(PyObject *capsule, void *credentials)
{
	*(void **)credentials =
		capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, CREDENTIALS);
	return !PyErr_Occurred();
}

static int to_path(PyObject *bytes, void *path)
{
	return bytes == Py_None || PyBytes_AsStringAndSize(bytes, path, NULL) == 0;
}

static PyObject *core_credentials(PyObject *module, PyObject *arguments)
{
	struct gyre_credentials *credentials;
	struct gyre_credentials_opts opts;
	struct gyre_key key = { 0 };

	gyre_credentials_opts_init(&opts, sizeof(opts));
	if (!PyArg_ParseTuple(arguments, "O&O&O&O&zz", to_path, &key.file, to_path,
			      &opts.certificate_file, to_path, &opts.private_key_file, to_path,
			      &opts.authority_file, &key.name, &opts.server_name))
		return NULL;
	opts.keys = &key;
	opts.key_count = key.file != NULL;

	int error = gyre_credentials_create(&opts, &credentials);

	if (error)
		return raise_error(error, gyre_last_error());

	PyObject *capsule = PyCapsule_New(credentials, CREDENTIALS, destroy_credentials);

	if (!capsule)
		gyre_credentials_release(credentials);
	return capsule;
}

static int start_runtime(void)
{
	struct gyre_opts opts;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	opts.pool_bytes = POOL_BYTES;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	owner = getpid();
	return gyre_start(&opts, &runtime);
}

static PyObject *core_open(PyObject *module, PyObject *arguments)
{
	struct gyre_channel_opts opts;
	unsigned long long timeout_ns;
	const char *addresses;
	int error = 0, unsealed;

	gyre_channel_opts_init(&opts, sizeof(opts));
	if (!PyArg_ParseTuple(arguments, "sKO&p", &addresses, &timeout_ns, to_credentials,
			      &opts.credentials, &unsealed))
		return NULL;
	opts.link.unsealed = unsealed;
	opts.timeout_ns = timeout_ns;
	if (!runtime && (error = start_runtime()))
		return raise_error(error, gyre_last_error());
	if (!is_owner())
		return NULL;

	struct channel *channel = calloc(1, sizeof(*channel));
	PyObject *capsule = channel ? PyCapsule_New(channel, CHANNEL, destroy_channel) : NULL;

	if (!capsule) {
		free(channel);
		return PyErr_NoMemory();
	}
	error = gyre_channel_open(gyre_reactor_at(runtime, 0), addresses, &opts, &channel->open);
	if (!error)
		return capsule;
	channel->open = NULL;
	Py_DECREF(capsule);
	return raise_error(error, gyre_last_error());
}

static PyObject *core_close(PyObject *module, PyObject *capsule)
{
	struct channel *channel = PyCapsule_GetPointer(capsule, CHANNEL);

	if (!channel)
		return NULL;
	close_channel(channel);
	Py_RETURN_NONE;
}

static void call_free(struct call *call)
{
	if (call->mailbox && owner == getpid()) {
		PyThreadState *state = PyEval_SaveThread();

		mailbox_close(call->mailbox);
		PyEval_RestoreThread(state);
	}
	for (unsigned i = 0; i < PAYLOAD_PIECES; i++)
		PyBuffer_Release(&call->pieces[i]);
	free(call->reply.iov_base);
	free(call);
}

static void destroy_call(PyObject *capsule)
{
	call_free(PyCapsule_GetPointer(capsule, CALL));
}

static int start_call(struct gyre_channel *channel, struct call *call, struct gyre_call *raw,
		      size_t reply_size, bool is_stream)
{
	raw->payload = call->payload;
	for (unsigned i = 0; i < PAYLOAD_PIECES; i++) {
		if (call->pieces[i].len > 0)
			call->payload[raw->payload_count++] =
				(struct iovec){ call->pieces[i].buf, (size_t)call->pieces[i].len };
	}
	if (reply_size > 0) {
		call->reply = (struct iovec){ malloc(reply_size), reply_size };
		if (!call->reply.iov_base)
			return fail(-ENOMEM, "there is no memory for a reply of %zu bytes",
				    reply_size);
		raw->reply = &call->reply;
		raw->reply_count = 1;
	} else if (!is_stream) {
		raw->flags |= GYRE_CALL_ANY_REPLY;
	}
	return mailbox_open(channel, raw, is_stream, &call->mailbox);
}

static PyObject *core_start(PyObject *module, PyObject *arguments)
{
	struct call *call = calloc(1, sizeof(*call));
	unsigned long long timeout_ns, trace_id;
	Py_ssize_t args_len, reply_size;
	struct gyre_channel *channel;
	struct gyre_call raw = { 0 };
	int fail_fast, is_stream;
	const char *args;

	if (!call)
		return PyErr_NoMemory();
	if (!PyArg_ParseTuple(arguments, "O&Iy#y*y*nKKpp", to_channel, &channel, &raw.method, &args,
			      &args_len, &call->pieces[0], &call->pieces[1], &reply_size,
			      &timeout_ns, &trace_id, &fail_fast, &is_stream)) {
		free(call);
		return NULL;
	}
	raw.flags = fail_fast ? GYRE_CALL_FAIL_FAST : 0;
	raw.timeout_ns = timeout_ns;
	raw.args = args;
	raw.args_len = (size_t)args_len;
	if (trace_id)
		gyre_call_set_trace(&raw, trace_id);

	int error = start_call(channel, call, &raw, (size_t)reply_size, is_stream);
	PyObject *capsule = error ? raise_error(error, gyre_last_error())
				  : PyCapsule_New(call, CALL, destroy_call);

	if (!capsule)
		call_free(call);
	return capsule;
}

static PyObject *payload_of(const struct call *call, const struct gyre_result *result)
{
	size_t length = result->buffers ? result->buffers->length : 0;

	if (call->reply.iov_base && !result->error)
		return PyBytes_FromStringAndSize(call->reply.iov_base,
						 (Py_ssize_t)result->payload_len);

	PyObject *payload = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length);

	if (payload && length > 0)
		gyre_buffers_read(result->buffers, 0, PyBytes_AsString(payload), length);
	return payload;
}

static PyObject *core_next(PyObject *module, PyObject *capsule)
{
	const struct call *call = PyCapsule_GetPointer(capsule, CALL);
	struct gyre_result result;
	bool has_come = false, is_last;

	if (!call || !is_owner())
		return NULL;
	while (!has_come) {
		if (PyErr_CheckSignals())
			return NULL;

		PyThreadState *state = PyEval_SaveThread();

		has_come = mailbox_next(call->mailbox, SIGNAL_CHECK_NS, &result, &is_last);
		PyEval_RestoreThread(state);
	}

	PyObject *tuple = Py_BuildValue("Niiiy#NN", PyBool_FromLong(is_last), -result.error,
					(int)result.outcome, (int)result.status, result.args,
					(Py_ssize_t)result.args_len, payload_of(call, &result),
					text_of(result.cause ?: result.text ?: ""));

	gyre_buffers_free(result.buffers);
	return tuple;
}

static PyObject *core_cancel(PyObject *module, PyObject *capsule)
{
	const struct call *call = PyCapsule_GetPointer(capsule, CALL);

	if (!call)
		return NULL;
	if (owner == getpid())
		mailbox_cancel(call->mailbox);
	Py_RETURN_NONE;
}

static void note_failure(struct errand *errand, int error, const char *cause)
{
	errand->error = error;
	snprintf(errand->cause, sizeof(errand->cause), "%s", cause);
	sem_post(&errand->done);
}

static void on_methods(int error, const struct gyre_method_info *methods, size_t count, void *arg)
{
	struct errand *errand = arg;

	errand->methods = error ? NULL : calloc(count + 1, sizeof(*methods) + GYRE_NAME_MAX);
	if (!errand->methods) {
		note_failure(errand, error ?: -ENOMEM, error ? gyre_last_error() : "out of memory");
		return;
	}

	char *name = (char *)(errand->methods + count);

	for (size_t i = 0; i < count; i++, name += GYRE_NAME_MAX) {
		errand->methods[i] = methods[i];
		errand->methods[i].name = strncpy(name, methods[i].name, GYRE_NAME_MAX - 1);
	}
	errand->count = count;
	sem_post(&errand->done);
}

static void ask_for_methods(void *arg)
{
	struct errand *errand = arg;
	int error = gyre_channel_methods(errand->channel, errand->timeout_ns, on_methods, errand);

	if (error)
		note_failure(errand, error,
			     error == -EAGAIN ? "the channel is full" : gyre_last_error());
}

static PyObject *list_of(const struct gyre_method_info *methods, size_t count)
{
	PyObject *list = PyList_New((Py_ssize_t)count);

	for (size_t i = 0; list && i < count; i++) {
		PyObject *entry =
			Py_BuildValue("NINN", text_of(methods[i].name), methods[i].number,
				      PyBool_FromLong(methods[i].flags & GYRE_METHOD_IDEMPOTENT),
				      PyBool_FromLong(methods[i].flags & GYRE_METHOD_STREAM));

		if (!entry || PyList_SetItem(list, (Py_ssize_t)i, entry))
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *core_methods(PyObject *module, PyObject *arguments)
{
	struct errand errand = { .error = 0 };
	unsigned long long timeout_ns;

	if (!PyArg_ParseTuple(arguments, "O&K", to_channel, &errand.channel, &timeout_ns))
		return NULL;
	errand.timeout_ns = timeout_ns;
	sem_init(&errand.done, 0, 0);

	int error = gyre_reactor_post_wait(gyre_channel_reactor(errand.channel), ask_for_methods,
					   &errand);

	if (error)
		note_failure(&errand, error, gyre_last_error());
	await(&errand);
	sem_destroy(&errand.done);

	PyObject *list = errand.error ? raise_error(errand.error, errand.cause)
				      : list_of(errand.methods, errand.count);

	free(errand.methods);
	return list;
}

static PyObject *core_named(PyObject *module, PyObject *arguments)
{
	const char *name;

	if (!PyArg_ParseTuple(arguments, "s", &name))
		return NULL;
	return PyLong_FromUnsignedLong(gyre_method_named(name));
}

static PyObject *core_code_of(PyObject *module, PyObject *arguments)
{
	int number, status;

	if (!PyArg_ParseTuple(arguments, "ii", &number, &status))
		return NULL;
	return PyLong_FromLong(code_of(-number, status));
}

static PyMethodDef functions[] = {
	{ "credentials", core_credentials, METH_VARARGS, NULL },
	{ "open", core_open, METH_VARARGS, NULL },
	{ "close", core_close, METH_O, NULL },
	{ "start", core_start, METH_VARARGS, NULL },
	{ "next", core_next, METH_O, NULL },
	{ "cancel", core_cancel, METH_O, NULL },
	{ "methods", core_methods, METH_VARARGS, NULL },
	{ "named", core_named, METH_VARARGS, NULL },
	{ "code_of", core_code_of, METH_VARARGS, NULL },
	{ NULL, NULL, 0, NULL },
};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "gyre._core",
					  .m_size = -1, .m_methods = functions };
	PyObject *module = PyModule_Create(&definition);

	if (module && (PyModule_AddIntConstant(module, "ARGS_MAX", GYRE_ARGS_MAX) ||
		       PyModule_AddIntConstant(module, "PAYLOAD_MAX", GYRE_PAYLOAD_MAX) ||
		       PyModule_AddIntConstant(module, "METHOD_PING", GYRE_METHOD_PING) ||
		       PyModule_AddIntConstant(module, "TIMEOUT_MAX_NS", GYRE_TIMEOUT_MAX) ||
		       PyModule_AddStringConstant(module, "VERSION", gyre_version())))
		Py_CLEAR(module);
	return module;
}
