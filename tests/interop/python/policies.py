"""A policy pack about the fs provider's files."""

from typing import Any

import pulumi
from pulumi_policy import (
    EnforcementLevel,
    PolicyConfigSchema,
    PolicyPack,
    ReportViolation,
    ResourceValidationArgs,
    ResourceValidationPolicy,
    StackValidationArgs,
    StackValidationPolicy,
)

FILE = "fs:index:File"


def short(args: ResourceValidationArgs, report: ReportViolation) -> None:
    limit = args.get_config()["limit"]
    if args.resource_type == FILE and len(args.props["content"]) > limit:
        report(f"{args.props['content']} is over {int(limit)} bytes", None)


def protected(args: ResourceValidationArgs, report: ReportViolation) -> None:
    if args.resource_type == FILE and not args.opts.protect:
        provider = args.provider.resource_type if args.provider else None
        report(f"on {provider} with {args.opts.custom_timeouts.create_seconds:.0f}s in {pulumi.get_stack()}", None)


async def markdown(args: ResourceValidationArgs) -> dict[str, Any]:
    if args.resource_type != FILE:
        return {}
    path = args.props["path"].replace(".txt", ".md")
    return {"path": path, "content": args.props["content"], "signature": pulumi.Config().get("token") or "none"}


def few(args: StackValidationArgs, report: ReportViolation) -> None:
    sizes = [int(each.props["size"]) for each in args.resources if each.resource_type == FILE and each.parent]
    if len(sizes) > 1:
        report(f"{len(sizes)} files of {sum(sizes)} bytes", None)


limits = PolicyConfigSchema({"limit": {"type": "integer", "default": 5}})
PolicyPack(
    "files",
    [
        ResourceValidationPolicy("short", "Files are short.", short, EnforcementLevel.MANDATORY, limits),
        ResourceValidationPolicy("protected", "Files are protected.", protected),
        ResourceValidationPolicy(
            "markdown", "Files are Markdown.", enforcement_level=EnforcementLevel.REMEDIATE, remediate=markdown
        ),
        StackValidationPolicy("few", "There is one file.", few),
    ],
    EnforcementLevel.ADVISORY,
)
