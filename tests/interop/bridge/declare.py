"""A program that declares whatever `program.json` lists, with inputs in the form that `provhost --input` takes."""

import json
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import rpc


def decode(value: object) -> object:
    """Turns the wrappers of secrets, assets and archives into the SDK's own values."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields: dict[str, Any] = {key: decode(item) for key, item in value.items()}
    if "fn::secret" in fields:
        return pulumi.Output.secret(fields["fn::secret"])
    match fields.pop(rpc._special_sig_key, None), fields:
        case rpc._special_asset_sig, {"text": text}:
            return pulumi.StringAsset(text)
        case rpc._special_asset_sig, {"path": path}:
            return pulumi.FileAsset(path)
        case rpc._special_asset_sig, {"uri": uri}:
            return pulumi.RemoteAsset(uri)
        case rpc._special_archive_sig, {"assets": assets}:
            return pulumi.AssetArchive(assets)
        case rpc._special_archive_sig, {"path": path}:
            return pulumi.FileArchive(path)
        case rpc._special_archive_sig, {"uri": uri}:
            return pulumi.RemoteArchive(uri)
    return fields


def resource_options(options: dict[str, Any], declared: dict[str, pulumi.Resource]) -> pulumi.ResourceOptions:
    """Options have the names of the SDK's arguments. One that is a resource gives the name of an earlier one."""
    for key in ("provider", "deleted_with"):
        if key in options:
            options[key] = declared[options[key]]
    if "custom_timeouts" in options:
        options["custom_timeouts"] = pulumi.CustomTimeouts(**options["custom_timeouts"])
    return pulumi.ResourceOptions(**options)


def main() -> None:
    declared: dict[str, pulumi.Resource] = {}
    for entry in json.loads(Path("program.json").read_text()):
        name = entry["name"]
        inputs: dict[str, Any] = {key: decode(value) for key, value in entry["inputs"].items()}
        options = resource_options(entry.get("options", {}), declared)
        if entry["type"] == "pulumi:providers:depot":
            declared[name] = pulumi.ProviderResource("depot", name, inputs, options)
        else:
            declared[name] = pulumi.CustomResource(entry["type"], name, inputs, options)


main()
