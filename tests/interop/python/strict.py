"""Parses a gRPC log with protobuf's own JSON reader and Pulumi's own messages, and prints each method in it.

Printing a message again has to give the same JSON. A second argument is a JUnit file, whose test names are printed.
"""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pulumi.runtime.proto  # noqa: F401  (it registers the descriptors)
from google.protobuf import descriptor_pool, json_format, message_factory

for line in Path(sys.argv[1]).read_text().splitlines():
    entry = json.loads(line)
    method = descriptor_pool.Default().FindMethodByName(entry["method"][1:].replace("/", "."))
    for key, shape in [("request", method.input_type), ("response", method.output_type)]:
        if key in entry:
            message = json_format.ParseDict(entry[key], message_factory.GetMessageClass(shape)())
            if json_format.MessageToDict(message) != entry[key]:
                sys.exit(f"{key} is not as protobuf writes it: {line}")
    print(entry["method"])

for case in ElementTree.parse(sys.argv[2]).iter("testcase"):
    print(case.attrib["name"])
