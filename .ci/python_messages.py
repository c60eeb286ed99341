#!/usr/bin/env python3
"""Writes python/rocpmc/messages.py from the .proto files. With --check it fails if that file is stale."""

import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from support import ROOT, run

ANSWERS = ["Report", "Diff", "PlanResponse"]
PACKAGE = "rocpmc.v1"
HEADING = '''"""The types of the answers, which `.ci/python_messages.py` makes from the .proto files."""

from __future__ import annotations

from ._message import Message
'''
PLAIN_TYPES = {
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_DOUBLE: "float",
    FieldDescriptor.CPPTYPE_FLOAT: "float",
    FieldDescriptor.CPPTYPE_ENUM: "str",
    FieldDescriptor.CPPTYPE_STRING: "str",
}


def read_protos() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder) / "descriptors"
        protos = sorted((ROOT / "proto").rglob("*.proto"))
        run(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proto", "--include_imports", f"-o{compiled}", *protos)
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(file)
    return pool


def type_of_item(field: FieldDescriptor, wanted: list[Descriptor]) -> str:
    """Adds to `wanted` the message that the field holds."""
    if field.message_type is None:
        return PLAIN_TYPES.get(field.cpp_type, "int")
    # JSON has a duration or a time as text.
    if field.message_type.file.package != PACKAGE:
        return "str"
    if field.message_type not in wanted:
        wanted.append(field.message_type)
    return str(field.message_type.name)


def type_of(field: FieldDescriptor, wanted: list[Descriptor]) -> str:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return f"dict[str, {type_of_item(field.message_type.fields_by_name['value'], wanted)}]"
    item = type_of_item(field, wanted)
    return f"list[{item}]" if field.is_repeated else f"{item} | None" if field.has_presence else item


def module() -> str:
    pool = read_protos()
    wanted = [pool.FindMessageTypeByName(f"{PACKAGE}.{name}") for name in ANSWERS]
    classes = []
    # The list grows as the loop finds more messages.
    for message in wanted:
        fields = "".join(f"    {field.name}: {type_of(field, wanted)}\n" for field in message.fields)
        classes.append(f"\n\nclass {message.name}(Message):\n{fields}")
    return HEADING + "".join(classes)


if __name__ == "__main__":
    path = ROOT / "python/rocpmc/messages.py"
    if "--check" not in sys.argv:
        path.write_text(module())
    elif path.read_text() != module():
        sys.exit(f"{path} is stale; run .ci/python_messages.py, and commit the result")
