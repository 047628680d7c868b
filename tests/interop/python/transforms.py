"""Programs that register transforms. The configuration key `case` picks one."""

import asyncio
import os
from typing import Any

import pulumi
from pulumi import ResourceOptions, ResourceTransformArgs, ResourceTransformResult

FILE = "fs:index:File"
config = pulumi.Config()


def file(name: str, options: ResourceOptions | None = None, content: pulumi.Input[str] = "x") -> pulumi.CustomResource:
    return pulumi.CustomResource(FILE, name, {"path": f"{name}.txt", "content": content}, options)


def append(word: pulumi.Input[str]) -> pulumi.ResourceTransform:
    def transform(args: ResourceTransformArgs) -> ResourceTransformResult | None:
        if args.type_ != FILE:
            return None
        content = pulumi.Output.concat(args.props["content"], " ", word)
        return ResourceTransformResult({**args.props, "content": content}, args.opts)

    return transform


def with_options(type_: str, options: ResourceOptions) -> pulumi.ResourceTransform:
    def transform(args: ResourceTransformArgs) -> ResourceTransformResult | None:
        if args.type_ != type_:
            return None
        return ResourceTransformResult(args.props, ResourceOptions.merge(args.opts, options))

    return transform


def layers() -> None:
    pulumi.runtime.register_stack_transform(append("stack"))
    explicit = pulumi.ProviderResource("fs", "explicit")
    on_outer = [append("outer"), with_options("test:index:Outer", ResourceOptions(providers={"fs": explicit}))]
    outer = pulumi.ComponentResource("test:index:Outer", "outer", {}, ResourceOptions(transforms=on_outer))
    on_inner = ResourceOptions(parent=outer, transforms=[append("inner")])
    inner = pulumi.ComponentResource("test:index:Inner", "inner", {}, on_inner)
    file("nested", ResourceOptions(parent=inner, transforms=[append("first"), append("second")]))
    plain = file("plain", ResourceOptions(replace_on_changes=["path"]))
    file("secret", content=pulumi.Output.secret("hunter2"))
    guard = with_options(FILE, ResourceOptions(protect=True, ignore_changes=["content"]))
    file("guarded", ResourceOptions(transforms=[guard]))
    file("dependent", ResourceOptions(transforms=[append(plain.id)]))


def remote() -> None:
    def readdress(args: ResourceTransformArgs) -> ResourceTransformResult | None:
        print("transforming", args.type_, flush=True)
        return ResourceTransformResult({"to": "Alan"}, args.opts) if "to" in args.props else None

    options = ResourceOptions(transforms=[readdress])
    card: Any = pulumi.ComponentResource("cards:index:Card", "card", {"to": "Grace", "text": None}, options, True)
    pulumi.export("text", card.text)


def invokes() -> None:
    def rename(args: pulumi.InvokeTransformArgs) -> pulumi.InvokeTransformResult:
        return pulumi.InvokeTransformResult({"name": "Alan"}, args.opts)

    pulumi.runtime.register_invoke_transform(rename)
    result = pulumi.runtime.invoke("greeter:index:greet", {"name": "Grace"})
    pulumi.export("greeting", result.value["greeting"])


def crowd() -> None:
    """A hundred transforms wait for a resource that is declared only when they have all begun."""
    last_urn: asyncio.Future[pulumi.Output[str]] = asyncio.Future()
    waiting = []

    def wait(args: ResourceTransformArgs) -> ResourceTransformResult:
        waiting.append(args.name)
        if len(waiting) == 100:
            last_urn.set_result(file("last").urn)
        return ResourceTransformResult({**args.props, "content": pulumi.Output.from_input(last_urn)}, args.opts)

    for number in range(100):
        file(f"file{number}", ResourceOptions(transforms=[wait]))


def failing() -> None:
    async def fail(args: ResourceTransformArgs) -> None:
        raise ValueError(f"no use for {await pulumi.Output.from_input(args.props['content']).future()}")

    file("doomed", ResourceOptions(transforms=[fail]), pulumi.Output.secret("hunter2"))


def stuck() -> None:
    async def hang(_: ResourceTransformArgs) -> None:
        print("transform", os.getpid(), flush=True)
        await asyncio.sleep(600)

    file("stuck", ResourceOptions(transforms=[hang]))


globals()[config.require("case")]()
