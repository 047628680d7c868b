"""A Pulumi program that uses the fs provider. Its path and content come from the stack's config."""

import pulumi

config = pulumi.Config()


class File(pulumi.CustomResource):
    size: pulumi.Output[int]
    sha256: pulumi.Output[str]

    def __init__(self, name: str, path: str, content: pulumi.Input[str]) -> None:
        super().__init__("fs:index:File", name, {"path": path, "content": content, "size": None, "sha256": None})


note = File("note", config.require("path"), config.require_secret("content"))
File("length", "length.txt", note.size.apply(lambda size: str(int(size))))
pulumi.export("sha256", note.sha256)
pulumi.export("kind", pulumi.runtime.invoke("fs:index:stat", {"path": "."}).value["kind"])
