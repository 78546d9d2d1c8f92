# SPDX-License-Identifier: BSD-3-Clause
"""The types of methods, and what is wrong with a request that does not fit them."""

import base64
import contextlib
import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet, ServiceDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message

from .errors import SchemaError

# In JSON these take any names.
FREE_FORM = {f"google.protobuf.{name}" for name in ("Any", "Struct", "Value", "ListValue")}


@dataclass(frozen=True)
class Method:
    name: str
    request: type[Message]
    reply: type[Message]
    is_stream: bool
    pool: DescriptorPool


def nearest(name: str, names: Iterable[str]) -> str:
    """The end of a sentence that says that `name` is not among `names`."""
    by_lower = {candidate.lower(): candidate for candidate in names}
    # A method that lacks its package or its service is closer to the right one than it looks.
    matches = ([key for key in by_lower if key.endswith((f".{name.lower()}", f"/{name.lower()}"))]
               or difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0))
    return f"; the nearest is {by_lower[matches[0]]}" if matches else ""


def class_of(descriptor: Descriptor) -> type[Message]:
    """The generated class, if there is one."""
    # Protobuf has this function from 4.22 on. The other ways are for older ones alone.
    if hasattr(message_factory, "GetMessageClass"):
        return cast(type[Message], message_factory.GetMessageClass(descriptor))
    with contextlib.suppress(AttributeError, TypeError):
        if generated := getattr(descriptor, "_concrete_class"):
            return cast(type[Message], generated)
    factory = message_factory.MessageFactory(descriptor.file.pool)
    return cast(type[Message], factory.GetPrototype(descriptor))


def pool_of(file_descriptor_set: bytes) -> DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for file in FileDescriptorSet.FromString(file_descriptor_set).file:
        pool.Add(file)
    return pool


def find_method(pool: DescriptorPool, name: str) -> Method | None:
    service_name, _, method_name = name.partition("/")
    try:
        service = pool.FindServiceByName(service_name)
    except KeyError:
        return None
    declaration = ServiceDescriptorProto()
    service.CopyToProto(declaration)
    for method, declared in zip(service.methods, declaration.method):
        if method.name == method_name and not declared.client_streaming:
            return Method(name, class_of(method.input_type), class_of(method.output_type),
                          declared.server_streaming, pool)
    return None


def value_of(field: FieldDescriptor | None, value: object) -> object:
    """Turns dicts into messages. A message's constructor would not do that for a map's values."""
    if not field or not field.message_type or field.message_type.full_name in FREE_FORM:
        return value
    if isinstance(value, (list, tuple)):
        return [value_of(field, item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if field.message_type.GetOptions().map_entry:
        item_field = field.message_type.fields_by_name["value"]
        return {key: value_of(item_field, item) for key, item in value.items()}
    return message_of(field.message_type, value)


def message_of(descriptor: Descriptor, fields: Mapping[str, object]) -> Message:
    known = descriptor.fields_by_name
    return class_of(descriptor)(**{name: value_of(known.get(name), value)
                                   for name, value in fields.items()})


def is_repeated(field: FieldDescriptor) -> bool:
    # Later releases of protobuf have this in place of the label.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


def check_base64(field: FieldDescriptor, text: str) -> None:
    try:
        base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise SchemaError(f"{field.full_name} takes bytes, which JSON gives in base64") from None


def check_item(field: FieldDescriptor, value: object, is_json: bool) -> None:
    message, enum = field.message_type, field.enum_type
    if message and message.full_name == "google.protobuf.BytesValue" and isinstance(value, str):
        check_base64(field, value)
    elif message and isinstance(value, (str, list)) and message.file.package != "google.protobuf":
        raise SchemaError(f"{field.full_name} takes the fields of a {message.full_name}")
    elif message:
        check_fields(message, value, is_json)
    elif field.type == field.TYPE_BYTES and is_json and isinstance(value, str):
        check_base64(field, value)
    elif enum and enum.full_name != "google.protobuf.NullValue" and value is not None:
        is_number = type(value) is not bool and (isinstance(value, int)
                                                 or re.fullmatch(r"-?\d+", str(value)))
        if not is_number and str(value) not in enum.values_by_name:
            raise SchemaError(f"{enum.full_name} has no value {value}"
                              + nearest(str(value), enum.values_by_name))


def check_value(field: FieldDescriptor, value: object, is_json: bool) -> None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        for item in value.values() if isinstance(value, Mapping) else ():
            check_item(field.message_type.fields_by_name["value"], item, is_json)
    elif not is_repeated(field):
        check_item(field, value, is_json)
    elif isinstance(value, (str, bytes, Mapping)):
        raise SchemaError(f"{field.full_name} is repeated, and takes a list")
    elif isinstance(value, (list, tuple)):
        for item in value:
            check_item(field, item, is_json)


def check_fields(descriptor: Descriptor, fields: object, is_json: bool) -> None:
    """Raises SchemaError for a wrong name, or a value that protobuf would change without a word."""
    if not isinstance(fields, Mapping) or descriptor.full_name in FREE_FORM:
        return
    known = {**{field.json_name: field for field in descriptor.fields}, **descriptor.fields_by_name}
    chosen: dict[str, str] = {}
    for name, value in fields.items():
        if is_json and name.startswith("["):  # an extension
            continue
        if name not in known:
            raise SchemaError(f"{descriptor.full_name} has no field {name}"
                              + nearest(str(name), descriptor.fields_by_name))
        oneof = known[name].containing_oneof
        if oneof and value is not None and chosen.setdefault(oneof.name, name) != name:
            raise SchemaError(f"{oneof.full_name} takes one of {chosen[oneof.name]} and {name}")
        check_value(known[name], value, is_json)
