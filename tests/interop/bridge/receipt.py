"""A program with a dynamic resource whose provider has no `update`, and whose `delete` needs its outputs."""

from pathlib import Path
from typing import Any

from pulumi.dynamic import CreateResult, Resource, ResourceProvider


class Receipts(ResourceProvider):
    def create(self, props: dict[str, Any]) -> CreateResult:
        Path("receipt.txt").write_text(props["text"])
        return CreateResult("receipt", {"path": "receipt.txt", "text": props["text"]})

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        Path(_props["path"]).unlink()
        Path("deleted-by.txt").write_text("first edition")


class Receipt(Resource):
    pass


Receipt(Receipts(), "site", {"text": "paid"})
