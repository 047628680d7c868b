"""A provider on the SDK's `pulumi.provider`."""

import json
import sys
import time
from collections.abc import Mapping
from typing import Any

import pulumi.provider
from pulumi.provider.provider import CheckFailure, InvokeResult


class Greeter(pulumi.provider.Provider):
    def invoke(self, token: str, args: Mapping[str, Any]) -> InvokeResult:
        if token == "greeter:index:sleep":
            print("sleeping", file=sys.stderr, flush=True)
            time.sleep(600)
        if token == "greeter:index:echo":
            return InvokeResult(args)
        if token != "greeter:index:greet":
            raise ValueError(f"no function {token}")
        if "name" not in args:
            return InvokeResult({}, [CheckFailure("name", "is required")])
        name = args["name"]
        plain = name["value"] if isinstance(name, dict) else name
        print(f"greeting {plain}", flush=True)
        return InvokeResult({"greeting": f"Hello, {plain}"})


if __name__ == "__main__":
    schema = {"name": "greeter", "functions": {"greeter:index:greet": {"description": "Greets."}}}
    pulumi.provider.main(Greeter("0.3.0", json.dumps(schema)), sys.argv[1:])
