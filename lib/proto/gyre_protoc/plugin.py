# SPDX-License-Identifier: BSD-3-Clause
"""Talks to protoc, and puts the two files together."""

import re
import sys
from pathlib import PurePosixPath
from string import Template

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from . import messages, services
from .schema import Refusal, Schema

USAGE = """\
usage: protoc --gyre_out=DIR FILE.proto

protoc runs this plugin, which writes FILE.gyre.h and FILE.gyre.c into DIR.
Build them with `pkg-config --cflags --libs gyre-proto`."""

HEADER = Template("""\
/* Written by protoc-gen-gyre from $origin. Do not edit. */
#ifndef $guard
#define $guard

#include <gyre/proto.h>

$messages
#ifdef __cplusplus
extern "C" {
#endif
$services
#ifdef __cplusplus
}
#endif
#endif
""")

SOURCE = Template("""\
/* Written by protoc-gen-gyre from $origin. Do not edit. */
#include "$header"

$messages$services""")


def generate(schema: Schema, file: FileDescriptorProto) -> dict[str, str]:
    stem = file.name.removesuffix(".proto")
    types = messages.generate(schema, file)
    stubs = services.generate(schema, file, types.types)
    unique = re.sub(r"[^A-Za-z0-9]", lambda found: f"_{ord(found[0]):x}", stem)
    return {
        f"{stem}.gyre.h": HEADER.substitute(origin=file.name, guard=f"GYRE_PROTO_{unique}_H",
                                            messages=types.header, services=stubs.header),
        f"{stem}.gyre.c": SOURCE.substitute(origin=file.name,
                                            header=f"{PurePosixPath(stem).name}.gyre.h",
                                            messages=types.source, services=stubs.source),
    }


def respond(request: CodeGeneratorRequest) -> CodeGeneratorResponse:
    response = CodeGeneratorResponse(
        supported_features=CodeGeneratorResponse.FEATURE_PROTO3_OPTIONAL)
    if request.parameter:
        response.error = f"protoc-gen-gyre takes no option, but was given {request.parameter}"
        return response
    schema = Schema(request.proto_file)
    for name in request.file_to_generate:
        try:
            for path, content in generate(schema, schema.files[name]).items():
                response.file.add(name=path, content=content)
        except Refusal as refusal:
            response.error = f"{name}: {refusal}"
            break
    return response


def main() -> int:
    if sys.argv[1:] == ["--help"]:
        print(USAGE)
        return 0
    if sys.argv[1:] or sys.stdin.isatty():
        print(USAGE, file=sys.stderr)
        return 2
    response = respond(CodeGeneratorRequest.FromString(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(response.SerializeToString())
    return 0
