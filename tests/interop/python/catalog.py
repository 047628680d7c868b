"""A program that uses the example's typed provider, through the SDK that Pulumi generates for it."""

import pulumi
import pulumi_catalog as catalog  # type: ignore[import-not-found]

config = pulumi.Config()
team = catalog.Team("shop", name="shop", visibility=catalog.Visibility.PUBLIC)
service = catalog.Service(
    "web",
    team=team.id,
    name=config.get("name") or "web",
    endpoint=catalog.EndpointArgs(port=config.get_int("port") or 8080),
    replicas=config.get_int("replicas"),
    labels={"home": team.directory},
    api_key="hunter2",
)
pulumi.export("url", service.url)
pulumi.export("key", service.api_key)
pulumi.export("names", catalog.list_services_output(team=service.id.apply(lambda id: id.split("/")[0])).names)
