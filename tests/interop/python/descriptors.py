"""Writes the descriptors of every protocol file in the installed SDK to stdout, as a FileDescriptorSet."""

import importlib
import pkgutil
import sys

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pulumi.runtime import proto

files = FileDescriptorSet()
for module in pkgutil.walk_packages(proto.__path__, f"{proto.__name__}."):
    if module.name.endswith("_pb2"):
        importlib.import_module(module.name).DESCRIPTOR.CopyToProto(files.file.add())
sys.stdout.buffer.write(files.SerializeToString())
