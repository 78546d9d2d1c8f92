# SPDX-License-Identifier: BSD-3-Clause
"""protoc-gen-gyre. For NAME.proto it writes NAME.gyre.h and NAME.gyre.c, which need no other file.

plugin    talks to protoc, and puts the two files together
schema    the files that protoc has parsed, and what depends on what
messages  has protoc-gen-c write the messages, and mends what that gets wrong
services  writes the tables and the stubs
names     identifiers that are legal in both C and C++
"""
