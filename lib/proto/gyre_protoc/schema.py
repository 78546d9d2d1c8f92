# SPDX-License-Identifier: BSD-3-Clause
"""The files that protoc has parsed, and what depends on what."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import (DescriptorProto, FileDescriptorProto, FileDescriptorSet,
                                            MethodDescriptorProto)


class Refusal(Exception):
    """There can be no C for a file. The text says why."""


@dataclass(frozen=True)
class GyreOptions:
    """The option (gyre.method)."""
    class_id: int = 0
    blocking: bool = False
    own_memory: bool = False


def full_name(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def messages_of(file: FileDescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    """Each with its full name, the nested ones too."""
    pending = [(file.package, message) for message in file.message_type]
    for scope, message in pending:
        name = full_name(scope, message.name)
        yield name, message
        pending += [(name, nested) for nested in message.nested_type]


class Schema:
    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        """Every file must come behind its imports."""
        self.files = {file.name: file for file in files}
        self._pool = descriptor_pool.DescriptorPool()
        self._file_of_type: dict[str, str] = {}
        for file in self.files.values():
            self._pool.Add(file)
            for scope, owner in [(file.package, file), *messages_of(file)]:
                for name in [scope, *(full_name(scope, enum.name) for enum in owner.enum_type)]:
                    self._file_of_type[f".{name}"] = file.name

    def _closure(
            self, names: Iterable[str],
            needs: Callable[[FileDescriptorProto], Iterable[str]]) -> list[FileDescriptorProto]:
        found = set(names)
        for file in reversed(self.files.values()):
            if file.name in found:
                found.update(needs(file))
        return [file for file in self.files.values() if file.name in found]

    def files_with_types_for(self, file: FileDescriptorProto) -> list[FileDescriptorProto]:
        """The file, behind those whose types it needs. An import for options alone is not one."""
        def field_types(user: FileDescriptorProto) -> Iterator[str]:
            for _, message in messages_of(user):
                yield from (self._file_of_type[field.type_name]
                            for field in message.field if field.type_name)

        method_types = [self._file_of_type[name]
                        for service in file.service for method in service.method
                        for name in (method.input_type, method.output_type)]
        return self._closure([file.name, *method_types], field_types)

    def descriptor_set(self, file: FileDescriptorProto) -> bytes:
        """The file behind all of its imports, without their comments."""
        files = FileDescriptorSet(file=self._closure([file.name], lambda user: [*user.dependency]))
        for member in files.file:
            member.ClearField("source_code_info")
        return bytes(files.SerializeToString())

    def gyre_options(self, method: MethodDescriptorProto) -> GyreOptions:
        try:
            extension = self._pool.FindExtensionByName("gyre.method")
        except KeyError:
            return GyreOptions()
        # Protobuf 4.22 has the first of these, and 6 has lost the second.
        class_of = (getattr(message_factory, "GetMessageClass", None)
                    or message_factory.MessageFactory(self._pool).GetPrototype)
        class_of(extension.message_type)
        options = class_of(extension.containing_type).FromString(method.options.SerializeToString())
        given = options.Extensions[extension]
        return GyreOptions(given.class_id, given.blocking, given.own_memory)
