- type: helm_release
  inputs:
    name: welcome
    chart: ./greeter
    version: 1.0.0
    set: [{name: greeting, value: hi}, {name: audience, value: team}]
  object: welcome
  created:
    config_map: {data: {greeting: hi, audience: team}}
    release: {chart: greeter-1.0.0, status: deployed}
  edit:
    item: set[0].value=howdy
    path: set[0].value
    server: {config_map: {data: {greeting: howdy}}}
  # The provider reads Helm's record of the release, and not the objects that the release made.
  drift:
    request: {release: welcome, chart_version: 2.0.0}
    path: version
    server: {release: {chart: greeter-2.0.0}}
  import:
    id: default/welcome
