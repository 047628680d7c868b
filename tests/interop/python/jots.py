"""A program with two dynamic resources, the second of which depends on the first."""

from pathlib import Path
from typing import Any

import pulumi
from pulumi.dynamic import CreateResult, DiffResult, ReadResult, Resource, ResourceProvider, UpdateResult

Props = dict[str, Any]


class Jots(ResourceProvider):
    prefix = ""

    def configure(self, req: Any) -> None:  # noqa: ANN401
        self.prefix = req.config.require("prefix")

    def write(self, props: Props) -> Props:
        Path(props["path"]).write_text(self.prefix + props["text"])
        return {"path": props["path"], "text": props["text"]}

    def create(self, props: Props) -> CreateResult:
        return CreateResult(props["path"], self.write(props))

    def diff(self, _id: str, _olds: Props, _news: Props) -> DiffResult:
        moved = _olds["path"] != _news["path"]
        return DiffResult(moved or _olds["text"] != _news["text"], ["path"] if moved else [])

    def update(self, _id: str, _olds: Props, _news: Props) -> UpdateResult:
        return UpdateResult(self.write(_news))

    def read(self, id_: str, props: Props) -> ReadResult:
        return ReadResult(id_, {"path": id_, "text": Path(id_).read_text().removeprefix(self.prefix)})

    def delete(self, _id: str, _props: Props) -> None:
        Path(_id).unlink()


class Jot(Resource):
    def __init__(self, name: str, text: pulumi.Input[str]) -> None:
        super().__init__(Jots(), name, {"path": f"{name}.txt", "text": text})


first = Jot("first", pulumi.Config().get("text") or "hello")
Jot("second", first.id)
