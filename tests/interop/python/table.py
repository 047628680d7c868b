"""Sends one table of requests to a dynamic provider, and prints its answers by name.

`table.py PORT python` names the provider below in each request, and `table.py PORT rust` its twin in the tests.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi import dynamic
from pulumi.dynamic.dynamic import serialize_provider
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc

Props = dict[str, Any]
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SIGNATURE = "4dabf18193072939515e22adb298388d"
URN = "urn:pulumi:dev::shop::pulumi-python:dynamic:Resource::one"


class Puppet(dynamic.ResourceProvider):
    """Does as the property `do` says."""

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        self.seen = [req.config.get("own"), req.config.get("other:key")]

    def check(self, _olds: Props, news: Props) -> dynamic.CheckResult:
        failures = [dynamic.CheckFailure("size", "is too big")] if news["do"] == "refuse" else []
        return dynamic.CheckResult(news if failures else {**news, "filled": True}, failures)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        answers = {
            "some": dynamic.DiffResult(True),
            "none": dynamic.DiffResult(False),
            "replace": dynamic.DiffResult(True, ["size"], None, True),
            "stable": dynamic.DiffResult(True, None, ["name"]),
        }
        return answers.get(_news["do"], dynamic.DiffResult())

    def create(self, props: Props) -> dynamic.CreateResult:
        if props["do"] == "fail":
            raise ValueError("no room")
        outputs = {"seen": self.seen, "length": len(props["do"])}
        return dynamic.CreateResult("id-1", {**outputs, "nothing": None} if props["do"] == "null" else outputs)

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({"was": _olds["do"], "is": _news["do"]})

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        return dynamic.ReadResult() if props["do"] == "gone" else dynamic.ReadResult(id_, {"found": True})

    def delete(self, _id: str, _props: Props) -> None:
        if _props["do"] == "fail":
            raise ValueError("in use")


def secret(value: str) -> Props:
    return {SIGNATURE: "1b47061264138c4ac30d75fd1eb44270", "value": value}


def plain(value: Any, code: str) -> Any:  # noqa: ANN401
    """Without secret marks, which only a provider that accepts them sends, and with a name for the code."""
    if isinstance(value, dict):
        return plain(value["value"], code) if SIGNATURE in value else {k: plain(v, code) for k, v in value.items()}
    if isinstance(value, list):
        return [plain(each, code) for each in value]
    return "CODE" if value == code else value


def table(code: str) -> dict[str, tuple[str, Props]]:
    def props(do: str, provider: Any = code) -> Props:  # noqa: ANN401
        return {"__provider": provider, "do": do}

    def change(do: str, provider: str = code) -> Props:
        return {"id": "id-1", "urn": URN, "olds": props("old"), "oldInputs": props("old"), "news": props(do, provider)}

    def existing(do: str) -> Props:
        return {"id": "id-1", "urn": URN, "properties": props(do)}

    config = {"shop:own": secret("mine"), "other:key": "theirs"}
    provider = "urn:pulumi:dev::shop::pulumi:providers:pulumi-python::default"
    return {
        "check config": ("CheckConfig", {}),
        "diff config": ("DiffConfig", {}),
        "schema": ("GetSchema", {}),
        "configure": ("Configure", {"args": config, "urn": provider, "acceptSecrets": True}),
        "invoke": ("Invoke", {"tok": "a:b:c"}),
        "check": ("Check", {"urn": URN, "news": props("fill")}),
        "check refuses": ("Check", {"urn": URN, "news": props("refuse")}),
        "check, provider unknown": ("Check", {"urn": URN, "olds": props("old"), "news": props("fill", UNKNOWN)}),
        **{f"diff {do}": ("Diff", change(do)) for do in ("some", "none", "unspecified", "replace", "stable")},
        "diff, provider unknown": ("Diff", change("some", UNKNOWN)),
        "create": ("Create", {"urn": URN, "properties": props("make")}),
        "create 20 MB": ("Create", {"urn": URN, "properties": props("x" * (20 << 20))}),
        "create fails": ("Create", {"urn": URN, "properties": props("fail")}),
        "create, null output": ("Create", {"urn": URN, "properties": props("null")}),
        "create, provider secret": ("Create", {"urn": URN, "properties": props("make", secret(code))}),
        "create preview": ("Create", {"urn": URN, "properties": props("make"), "preview": True}),
        "update": ("Update", change("new")),
        "read": ("Read", existing("find")),
        "read gone": ("Read", existing("gone")),
        "delete": ("Delete", existing("remove")),
        "delete fails": ("Delete", existing("fail")),
        "cancel": ("Cancel", {}),
        "configure again": ("Configure", {"args": {**config, "shop:own": "newer"}, "urn": provider}),
        "create, configured again": ("Create", {"urn": URN, "properties": props("make")}),
    }


def main(port: str, language: str) -> None:
    code = serialize_provider(Puppet()) if language == "python" else '{"version":1,"name":"puppet","state":{}}'
    stub = provider_pb2_grpc.ResourceProviderStub(grpc.insecure_channel(f"127.0.0.1:{port}"))
    answers: Props = {}
    for name, (method, fields) in table(code).items():
        request = Empty() if method == "Cancel" else getattr(proto, method.removesuffix("Config") + "Request")()
        call: Callable[[Any], Any] = getattr(stub, method)
        try:
            answer = plain(MessageToDict(call(ParseDict(fields, request))), code)
            # What a server is capable of is its own affair.
            answers[name] = "OK" if method == "Configure" else answer
        except grpc.RpcError as error:
            answers[name] = error.code().name
    print(json.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
