# SPDX-License-Identifier: BSD-3-Clause
"""Has protoc-gen-c write the messages.

That generator refuses some ordinary files, and writes C for others that does not compile. So it
gets an adapted copy of each file, which has the same encoding, and its output is mended.
"""

import copy
import math
import re
import subprocess
from dataclasses import dataclass

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import (DescriptorProto, FieldDescriptorProto,
                                            FileDescriptorProto)

from .names import Scope, snake_case
from .schema import Refusal, Schema, messages_of


@dataclass(frozen=True)
class CType:
    name: str
    descriptor: str


@dataclass(frozen=True)
class Messages:
    header: str
    source: str
    types: dict[str, CType]  # by full name, with a dot in front


class RealDefaults:
    """protoc-gen-c rounds the default of a real number, and writes infinity as `inf`.

    It is given a unique stand-in for each, which is then replaced with an exact literal.
    """

    def __init__(self) -> None:
        self._literals: dict[str, str] = {}

    def hide(self, field: FieldDescriptorProto) -> None:
        value = float(field.default_value)
        literal = ("__builtin_nan(\"\")" if math.isnan(value) else
                   repr(value).replace("inf", "__builtin_inf()"))
        field.default_value = f"7.{len(self._literals):04}7e+37"
        cast = "(float)" if field.type == field.TYPE_FLOAT else ""
        self._literals[field.default_value] = cast + literal

    def restore(self, text: str) -> str:
        return re.sub(r"7\.\d{4}7e\+37", lambda found: self._literals.get(found[0], found[0]), text)


def rename_fields(message: DescriptorProto, syntax: str) -> None:
    """Appends an underscore to a field whose members would clash with a keyword or another."""
    members = Scope("base", *(f"{snake_case(oneof.name)}_case" for oneof in message.oneof_decl))
    for field in message.field:
        prefixes = []
        if field.label == field.LABEL_REPEATED:
            prefixes = ["n_"]
        elif (field.label == field.LABEL_OPTIONAL and syntax != "proto3"
              and field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE)
              and not field.HasField("oneof_index")):
            prefixes = ["has_"]
        field.name += members.claim(field.name.lower(), *prefixes)[len(field.name):]


def adapt(original: FileDescriptorProto, reals: RealDefaults) -> FileDescriptorProto:
    file = copy.deepcopy(original)
    # The services that protobuf-c writes are of no use here, and may not compile.
    file.ClearField("service")
    # With CODE_SIZE there would be no names for the causes of errors.
    if file.options.optimize_for == file.options.CODE_SIZE:
        file.options.ClearField("optimize_for")
    for name, message in messages_of(file):
        rename_fields(message, file.syntax)
        for field in message.field:
            if field.type == field.TYPE_GROUP:
                raise Refusal(f"{name}.{field.name} is a group, which protobuf-c cannot encode; "
                              "make it a nested message")
            # What remains is a oneof with one member.
            field.ClearField("proto3_optional")
            if field.default_value and field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
                reals.hide(field)
    return file


def run_protoc_gen_c(request: CodeGeneratorRequest) -> dict[str, str]:
    try:
        output = subprocess.run(["protoc-gen-c"], input=request.SerializeToString(),
                                stdout=subprocess.PIPE, check=True).stdout
    except FileNotFoundError:
        raise Refusal("protoc-gen-c is not on the PATH; install protobuf-c's compiler") from None
    except subprocess.CalledProcessError as failure:
        raise Refusal(f"protoc-gen-c has failed with status {failure.returncode}") from None
    response = CodeGeneratorResponse.FromString(output)
    if response.error:
        raise Refusal(f"protoc-gen-c: {response.error}")
    # The content comes as bytes if a comment of the file is not in UTF-8.
    return {file.name: (file.content.decode(errors="replace") if isinstance(file.content, bytes)
                        else file.content) for file in response.file}


def mend(text: str, reals: RealDefaults) -> str:
    text = re.sub(r'(?m)^#include ".*\.pb-c\.h"\n', "", text)
    text = re.sub(r"\?(?=\?)", r"?\\", text)  # no trigraph in a default
    # With that attribute, clang warns wherever the message is initialised.
    text = text.replace(" PROTOBUF_C__DEPRECATED;", "; /* deprecated */")
    return reals.restore(text.replace("-9223372036854775808ll", "INT64_MIN"))


def without_comments(header: str) -> str:
    return re.sub(r"(?s)/\*.*?\*/", "", header)


def initialise_unions(header: str) -> str:
    """Replaces the {0} of each oneof, which lacks braces for bytes, and a cast for a C++ enum."""
    first_members = iter(re.findall(r"union \{\s*(?:const )?(\w+) (\*?)", without_comments(header)))

    def zero(_: re.Match[str]) -> str:
        c_type, star = next(first_members)
        return ("{ NULL }" if star else
                "{ { 0, NULL } }" if c_type == "ProtobufCBinaryData" else f"{{ ({c_type})0 }}")

    return re.sub(r"(?<=__NOT_SET, )(\{0\}|\{ \{0\} \})", zero, header)


def weaken(header: str) -> str:
    """Lets every file that imports this header's messages have a copy of them."""
    code = without_comments(header)
    symbols = re.findall(r"(?m)^extern .*?(\w+)(?:\[\])?;", code) + re.findall(r"(\w+)\n +\(", code)
    return "".join(f"#pragma weak {symbol}\n" for symbol in symbols)


def generate(schema: Schema, file: FileDescriptorProto) -> Messages:
    """The C for the messages of a file, and for those that it needs of its imports."""
    reals = RealDefaults()
    needed = {part.name: adapt(part, reals) for part in schema.files_with_types_for(file)}
    outputs = run_protoc_gen_c(CodeGeneratorRequest(
        file_to_generate=needed,
        proto_file=[needed.get(name, part) for name, part in schema.files.items()]))

    header = source = ""
    for name in needed:
        stem = name.removesuffix(".proto")
        if f"{stem}.pb-c.h" not in outputs:
            raise Refusal(f"the messages of {name} are needed, but it has protobuf-c's no_generate")
        declarations = initialise_unions(mend(outputs[f"{stem}.pb-c.h"], reals))
        header += declarations
        source += weaken(declarations) if name != file.name else ""
        source += mend(outputs[f"{stem}.pb-c.c"], reals)

    descriptors = re.findall(
        r'ProtobufCMessageDescriptor (\w+) =\s*\{\s*\w+,\s*"([\w.]+)",\s*"\w+",\s*"(\w+)"', source)
    return Messages(header, source,
                    {f".{name}": CType(c_name, symbol) for symbol, name, c_name in descriptors})
