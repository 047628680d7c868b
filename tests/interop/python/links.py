"""A program that uses the example's dynamic provider, which is written in Rust."""

import json

import pulumi


class Link(pulumi.CustomResource):
    target: pulumi.Output[str]


provider = pulumi.Output.secret(json.dumps({"version": 1, "name": "symlinks", "state": {"folder": "."}}))
config = pulumi.Config()
inputs = {"__provider": provider, "name": config.get("name") or "current", "target": config.get("target") or "v1"}
pulumi.export("target", Link("pulumi-rust:dynamic:Link", "current", inputs).target)
