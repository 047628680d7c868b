"""A provider of one component, which has a child of its own and a method. Both call back into the monitor."""

import os
import sys
from typing import Any

import pulumi
import pulumi.provider
import pulumi.runtime
from pulumi.provider.provider import CallResult, CheckFailure, ConstructResult


class Card(pulumi.ComponentResource):
    text: pulumi.Output[str]

    def __init__(self, name: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None) -> None:
        super().__init__("cards:index:Card", name, {"text": None}, options)
        if options and options.urn:
            return
        envelope = pulumi.ComponentResource("cards:index:Envelope", name, {}, pulumi.ResourceOptions(parent=self))
        self.text = pulumi.Output.concat("Dear ", inputs["to"], ", from ", pulumi.Config().require("sender"))
        self.state = {"text": self.text, "envelope": envelope.urn, "dry": pulumi.runtime.is_dry_run()}
        self.register_outputs(self.state)


class Cards(pulumi.provider.Provider):
    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        card = Card(name, inputs, options)
        return ConstructResult(card.urn, card.state)

    def call(self, token: str, args: Any) -> CallResult:  # noqa: ANN401
        if "name" not in args:
            return CallResult({}, [CheckFailure("name", "is required")])
        card = pulumi.Output.from_input(args["__self__"])
        return CallResult({"signed": pulumi.Output.concat(card.apply(lambda found: found.text), " / ", args["name"])})


class Module(pulumi.runtime.ResourceModule):
    def version(self) -> None:
        return None

    def construct(self, name: str, typ: str, urn: str) -> pulumi.Resource:
        return Card(name, {}, pulumi.ResourceOptions(urn=urn))


if __name__ == "__main__":
    print("cards", os.getpid(), file=sys.stderr, flush=True)
    pulumi.runtime.register_resource_module("cards", "index", Module())
    pulumi.provider.main(Cards("1.0.0"), sys.argv[1:])
