"""A Pulumi program that shows its stack's secret in every way that it can."""

import base64
import json
import os
import sys
import urllib.parse

import pulumi

config = pulumi.Config()
token = config.require("token")
spellings = [token, base64.b64encode(f"ab:{token}".encode()).decode(), urllib.parse.quote(token), json.dumps(token)]

print(spellings, dict(os.environ))
print(spellings, file=sys.stderr)
pulumi.log.warn(json.dumps(spellings))
if config.get("fail"):
    raise ValueError(spellings)

pulumi.export("marked", config.require_secret("token"))
pulumi.export("spellings", spellings)
if config.get("declare"):
    pulumi.CustomResource("fs:index:File", "note", {"path": "made/note.txt", "content": token})
    pulumi.CustomResource("fs:index:File", f"named-{token}", {"path": "made/named.txt", "content": "rather long"})
