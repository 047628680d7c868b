"""Pulumi programs. The config key `case` says which one runs."""

import base64
import os
import sys
import time
from typing import Any

import pulumi
import pulumi.runtime

config = pulumi.Config()


def invoke(token: str, args: pulumi.Inputs, provider: pulumi.ProviderResource | None = None) -> Any:  # noqa: ANN401
    return pulumi.runtime.invoke(token, args, pulumi.InvokeOptions(provider=provider)).value


class Card(pulumi.ComponentResource):
    text: pulumi.Output[str]
    envelope: pulumi.Output[str]
    dry: pulumi.Output[bool]

    def __init__(self, name: str, to: pulumi.Input[str]) -> None:
        super().__init__("cards:index:Card", name, {"to": to, "text": None, "envelope": None, "dry": None}, remote=True)

    def sign(self, **args: str) -> pulumi.Output[Any]:
        return pulumi.runtime.call("cards:index:Card/sign", {"__self__": self, **args}, res=self)


class Note(pulumi.CustomResource):
    text: pulumi.Output[str]

    def __init__(self, title: str) -> None:
        super().__init__("notes:index:Note", title, {"text": None}, pulumi.ResourceOptions(id=title))


def tour() -> None:
    print("arguments:", *sys.argv[1:], end="")
    names = [pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()]
    pulumi.export("who", [*names, pulumi.runtime.is_dry_run()])
    pulumi.export("greeting", invoke("greeter:index:greet", {"name": config.require("sender")})["greeting"])
    pulumi.export("token", config.require_secret("token"))
    pulumi.export("careless", "Bearer " + config.require("token"))
    explicit = pulumi.ProviderResource("notes", "mine", {"folder": "explicit"})
    pulumi.export("folders", [invoke("notes:index:folder", {}, each)["folder"] for each in (None, explicit, None)])
    note = Note("plan")
    pulumi.export("note", [note.id, note.text])
    card = Card("birthday", "Grace")
    pulumi.export("card", {"text": card.text, "envelope": card.envelope, "dry": card.dry})
    pulumi.export("signed", card.sign(name="A.")["signed"])


def unsigned() -> None:
    pulumi.export("signed", Card("blank", "Grace").sign()["signed"])


def settings() -> None:
    keys = config.require_object("keys")
    pulumi.export("values", {key: pulumi.runtime.get_config(key) for key in keys})
    pulumi.export("secret", [key for key in keys if pulumi.runtime.is_config_secret(key)])


def publish() -> None:
    pulumi.export("plain", {"port": 8080})
    pulumi.export("password", pulumi.Output.secret("correct horse"))
    pulumi.export("nested", {"inner": pulumi.Output.secret({"deeper": pulumi.Output.secret("battery staple")})})
    for name, content in [("short", "hi"), ("long", config.require_secret("token"))]:
        options = pulumi.ResourceOptions(protect=name == "short", custom_timeouts=pulumi.CustomTimeouts(create="90s"))
        pulumi.CustomResource("fs:index:File", name, {"path": f"{name}.txt", "content": content}, options)


def chain() -> None:
    first = pulumi.CustomResource("fs:index:File", "first", {"path": "first", "content": "hi"})
    for name, content in [("second", first.id), ("hidden", first.id.apply(pulumi.Output.secret))]:
        pulumi.CustomResource("fs:index:File", name, {"path": name, "content": content})


def refer() -> None:
    name = config.require("other")
    other = pulumi.StackReference(name)
    for key in ("plain", "password", "nested"):
        pulumi.export(key, other.get_output(key))
    pulumi.export("id", other.id)
    pulumi.export("secretNames", other.secret_output_names)
    pulumi.export("careless", pulumi.Output.unsecret(other.get_output("password")))
    pulumi.export("resources", invoke("pulumi:pulumi:readStackResourceOutputs", {"stackName": name})["name"])


def use() -> None:
    """Exports a plain output of another stack, and does with its secret one what `how` says."""
    other = pulumi.StackReference(config.require("other"))
    pulumi.export("plain", other.require_output("plain"))
    password = other.get_output("password")
    how = config.require("how")
    if how == "export":
        pulumi.export("password", password)
    elif how == "format":
        pulumi.export("url", password.apply(lambda text: f"db://ada:{text}@host"))
    elif how == "encode":
        pulumi.export("encoded", password.apply(lambda text: base64.b64encode(text.encode()).decode()))
    elif how == "declare":
        pulumi.CustomResource("fs:index:File", "copy", {"path": "copy", "content": password})


def declare() -> None:
    pulumi.export("early", "sent before the refusal")
    invoke("fake:index:echo", {})
    pulumi.CustomResource("fake:index:Thing", "precious", {})


def fail() -> None:
    pulumi.export("early", "sent before the failure")
    raise ValueError("the moon is " + config.require("token"))


def stubborn() -> None:
    print("program", os.getpid(), flush=True)
    try:
        invoke(config.require("function"), {})
    except Exception:
        time.sleep(600)


def required() -> None:
    pulumi.export("echo", invoke("fake:index:echo", {"n": 1}))


def ranged() -> None:
    pulumi.require_pulumi_version(config.require("range"))


def parameterized() -> None:
    value = base64.b64encode(b"Widget").decode()
    reference = pulumi.runtime.register_package("parameterized", "1.2.3", "", "sub", "2.0.0", value)
    result = pulumi.runtime.invoke("sub:index:doWidget", {"input": "a "}, package_ref=reference)
    pulumi.export("output", result.value["output"])


globals()[config.require("case")]()
