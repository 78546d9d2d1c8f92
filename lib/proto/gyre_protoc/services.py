# SPDX-License-Identifier: BSD-3-Clause
"""Writes a service's table of handlers, its stubs, and the schema that libgyre-proto reads."""

import sys
import textwrap
from dataclasses import dataclass
from string import Template

from google.protobuf.descriptor_pb2 import (FileDescriptorProto, MethodDescriptorProto,
                                            ServiceDescriptorProto)

from .messages import CType
from .names import Scope, snake_case
from .schema import Refusal, Schema, full_name

NAME_MAX = 255
CLASSES = 4

SERVICE_HEADER = Template("""
/* --- $name --- */

/* A method whose handler is NULL is not served. */
struct ${prefix}__handlers {
$handlers};

extern const struct gyre_proto_schema ${prefix}__schema;

static inline struct gyre_service
${prefix}__service(const struct ${prefix}__handlers *handlers, void *arg)
{
    struct gyre_service service = { &${prefix}__schema, handlers, arg, NULL };

    return service;
}
""")

HANDLER = Template("""\
    void (*$member)(struct gyre_request *request, const $In *message, void *arg);
""")

METHOD_HEADER = Template("""
/* $name */

typedef void (*${stub}__fn)(const struct gyre_proto_result *result,
    const $Out *reply, void *arg);
""")

CALL_STUBS = Template("""
static inline int ${stub}__start(struct gyre_channel *channel,
    const $In *message, const struct gyre_proto_call *call,
    ${stub}__fn fn, void *arg, gyre_call_id *id)
{
    return gyre_proto_start(channel, $method, message, call,
        (gyre_proto_any_fn)fn, arg, id);
}

static inline int ${stub}__group(struct gyre_group *group,
    const $In *message, const struct gyre_proto_call *call,
    const struct gyre_policy *policy, ${stub}__fn fn, void *arg, gyre_call_id *id)
{
    return gyre_proto_group(group, $method, message, call, policy,
        (gyre_proto_any_fn)fn, arg, id);
}

static inline int ${stub}__blocking(struct gyre_channel *channel,
    const $In *message, const struct gyre_proto_call *call,
    const $Out **reply, struct gyre_proto_result *result)
{
    struct gyre_proto_result own, *to = result ? result : &own;
    int error = gyre_proto_blocking(channel, $method, message, call, to);

    *reply = (const $Out *)to->message;
    return error;
}

static inline int ${stub}__reply(struct gyre_request *request,
    const $Out *message, const struct gyre_attachment *attachment)
{
    return gyre_proto_reply(request, message, attachment);
}
""")

STREAM_STUBS = Template("""
static inline int ${stub}__open(struct gyre_channel *channel,
    const $In *message, const struct gyre_proto_call *call,
    ${stub}__fn on_message, gyre_proto_end_fn on_end, void *arg, gyre_reader_id *id)
{
    return gyre_proto_open(channel, $method, message, call,
        (gyre_proto_any_fn)on_message, on_end, arg, id);
}

static inline int ${stub}__reader(struct gyre_channel *channel,
    const $In *message, const struct gyre_proto_call *call,
    struct gyre_typed_reader **reader)
{
    return gyre_proto_reader(channel, $method, message, call, reader);
}

static inline int ${stub}__next(struct gyre_typed_reader *reader,
    uint64_t timeout_ns, const $Out **reply, struct gyre_proto_result *result)
{
    struct gyre_proto_result own, *to = result ? result : &own;
    int error = gyre_proto_next(reader, $method, timeout_ns, to);

    *reply = (const $Out *)to->message;
    return error;
}

static inline int ${stub}__send(struct gyre_stream *stream,
    const $Out *message, const struct iovec *attachment, size_t count)
{
    return gyre_proto_send(stream, $method, message, attachment, count);
}
""")

METHOD_SOURCE = Template("""
static uint32_t ${stub}__named;

static void ${stub}__handle(gyre_proto_any_fn fn,
    struct gyre_request *request, const void *message, void *arg)
{
    ((void (*)(struct gyre_request *, const $In *, void *))fn)(request,
        (const $In *)message, arg);
}

static void ${stub}__deliver(gyre_proto_any_fn fn,
    const struct gyre_proto_result *result, void *arg)
{
    ((${stub}__fn)fn)(result, (const $Out *)result->message, arg);
}
""")

METHOD_ENTRY = Template("""\
    {
        "$name", &$input, &$output,
        $flags, $class_id, &${stub}__named,
        ${stub}__handle, ${stub}__deliver,
    },
""")

SERVICE_SOURCE = Template("""
const struct gyre_proto_schema ${prefix}__schema = {
    "$name", $methods, $count, { file_descriptors, sizeof(file_descriptors) },
};
""")


@dataclass(frozen=True)
class Code:
    header: str
    source: str


def flags_and_class(schema: Schema, method: MethodDescriptorProto, name: str) -> tuple[str, int]:
    options = schema.gyre_options(method)
    if len(name) > NAME_MAX:
        raise Refusal(f"the name {name} has {len(name)} characters, and the limit is {NAME_MAX}")
    if options.class_id >= CLASSES:
        raise Refusal(f"{name} has class_id {options.class_id}, and the highest is {CLASSES - 1}")
    if options.blocking and method.server_streaming:
        raise Refusal(f"{name} returns a stream, so it cannot be blocking")
    flags = {
        "IDEMPOTENT": (method.options.idempotency_level != method.options.IDEMPOTENCY_UNKNOWN
                       and not method.server_streaming),
        "STREAM": method.server_streaming,
        "BLOCKING": options.blocking,
        "OWN_MEMORY": options.own_memory,
    }
    chosen = [f"GYRE_METHOD_{flag}" for flag, is_set in flags.items() if is_set]
    return " | ".join(chosen) or "0", options.class_id


def c_name(service: ServiceDescriptorProto, method: MethodDescriptorProto) -> str:
    """Methods that C would spell alike keep their own spelling, so their order cannot matter."""
    name = snake_case(method.name)
    is_shared = sum(snake_case(other.name) == name for other in service.method) > 1
    return f"{name}__{method.name}" if is_shared else name


def generate_service(schema: Schema, file: FileDescriptorProto, service: ServiceDescriptorProto,
                     types: dict[str, CType]) -> Code:
    service_name = full_name(file.package, service.name)
    prefix = snake_case(service_name)
    members, stems = Scope(), Scope()
    handlers = stubs = functions = entries = ""
    count = 0
    for method in service.method:
        name = f"{service_name}/{method.name}"
        if method.client_streaming:
            print(f"{file.name}: warning: {name} gets no stub, since it streams its requests",
                  file=sys.stderr)
            continue
        flags, class_id = flags_and_class(schema, method, name)
        request, reply = types[method.input_type], types[method.output_type]
        words = {
            "name": name, "flags": flags, "class_id": class_id,
            "member": members.claim(c_name(service, method)),
            "stub": stems.claim(f"{prefix}__{c_name(service, method)}"),
            "method": f"&{prefix}__schema.methods[{count}]",
            "In": request.name, "input": request.descriptor,
            "Out": reply.name, "output": reply.descriptor,
        }
        handlers += HANDLER.substitute(words)
        stubs += METHOD_HEADER.substitute(words)
        stubs += (STREAM_STUBS if method.server_streaming else CALL_STUBS).substitute(words)
        functions += METHOD_SOURCE.substitute(words)
        entries += METHOD_ENTRY.substitute(words)
        count += 1

    table = f"\nstatic const struct gyre_proto_method {prefix}__methods[] = {{\n{entries}}};\n"
    return Code(
        SERVICE_HEADER.substitute(name=service_name, prefix=prefix,
                                  handlers=handlers or "    char none;\n") + stubs,
        functions + (table if count else "") + SERVICE_SOURCE.substitute(
            name=service_name, prefix=prefix, count=count,
            methods=f"{prefix}__methods" if count else "NULL"))


def generate(schema: Schema, file: FileDescriptorProto, types: dict[str, CType]) -> Code:
    if not file.service:
        return Code("", "")
    services = [generate_service(schema, file, service, types) for service in file.service]
    numbers = textwrap.fill(", ".join(map(str, schema.descriptor_set(file))), 92)
    descriptors = ("\nstatic unsigned char file_descriptors[] = {\n"
                   + textwrap.indent(numbers, "    ") + "\n};\n")
    return Code("".join(service.header for service in services),
                descriptors + "".join(service.source for service in services))
