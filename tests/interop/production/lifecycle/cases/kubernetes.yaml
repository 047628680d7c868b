- type: kubernetes_config_map_v1
  inputs:
    metadata: {name: settings, labels: {app.test/tier: web}}
    data: {color: red, size: large}
  object: configmap/settings
  created:
    metadata: {labels: {app.test/tier: web}}
    data: {color: red, size: large}
  edit:
    item: metadata.labels["app.test/tier"]=cache
    path: metadata[0].labels["app.test/tier"]
    server: {metadata: {labels: {app.test/tier: cache}}}
  drift:
    request: {object: configmap/settings, patch: {data: {color: blue}}}
    path: data.color
    server: {data: {color: blue}}

- type: kubernetes_secret_v1
  secrets: [data]
  inputs:
    metadata: {name: login}
    data: {user: admin, password: first}
  object: secret/login
  created:
    data: {user: YWRtaW4=, password: Zmlyc3Q=}
  edit:
    item: data.password=second
    path: data
    server: {data: {password: c2Vjb25k}}
  drift:
    request: {object: secret/login, patch: {data: {user: Z3Vlc3Q=}}}
    path: data
    server: {data: {user: Z3Vlc3Q=}}
  import:
    incomplete: {paths: [wait_for_service_account_token], refusal: --accept-inputs}

- type: kubernetes_service_v1
  inputs:
    metadata: {name: front}
    spec:
      selector: {app: front}
      port: [{name: http, port: 80, target_port: "8080"}, {name: metrics, port: 9090}]
  object: service/front
  created:
    spec:
      selector: {app: front}
      ports: [{name: http, port: 80, targetPort: 8080}, {name: metrics, port: 9090}]
  edit:
    item: spec.port[0].port:=81
    path: spec[0].port[0].port
    server: {spec: {ports: [{port: 81}, {}]}}
  drift:
    request: {object: service/front, patch: {spec: {selector: {app: other}}}}
    path: spec[0].selector.app
    server: {spec: {selector: {app: other}}}
  import:
    incomplete: {paths: [wait_for_load_balancer], refusal: --accept-inputs}

- type: kubernetes_deployment_v1
  inputs:
    metadata: {name: front}
    wait_for_rollout: false
    spec:
      replicas: "2"
      selector: {match_labels: {app: front}}
      template:
        metadata: {labels: {app: front}}
        spec:
          container: [{name: web, image: "web:1", env: [{name: MODE, value: fast}], port: [{container_port: 8080}]}]
  object: deployment/front
  created:
    spec:
      replicas: 2
      template:
        spec:
          containers: [{image: "web:1", env: [{name: MODE, value: fast}], ports: [{containerPort: 8080}]}]
  edit:
    item: spec.template.spec.container[0].image=web:2
    path: spec[0].template[0].spec[0].container[0].image
    server: {spec: {template: {spec: {containers: [{image: "web:2"}]}}}}
  drift:
    request: {object: deployment/front, patch: {spec: {replicas: 5}}}
    path: spec[0].replicas
    server: {spec: {replicas: 5}}
  import:
    incomplete: {paths: [wait_for_rollout], refusal: --accept-inputs}

- type: kubernetes_manifest
  inputs:
    manifest:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: raw, namespace: default}
      data: {color: red, size: large}
    # Another client's change makes that client the field's owner.
    field_manager: {force_conflicts: true}
  object: configmap/raw
  created:
    data: {color: red, size: large}
  edit:
    item: manifest.data.color=green
    path: manifest.data.color
    server: {data: {color: green}}
  drift:
    request: {object: configmap/raw, patch: {data: {size: small}}}
    path: object.data.size
    server: {data: {size: small}}
  import:
    id: apiVersion=v1,kind=ConfigMap,namespace=default,name=raw
    # The import sets `object` and leaves `manifest` null, so nothing can be planned.
    incomplete: {paths: [], refusal: "manifest: is required"}

- type: kubernetes_role_v1
  inputs:
    metadata: {name: reader}
    rule: [{api_groups: [""], resources: [pods], verbs: [get]}]
  object: role/reader
  created:
    rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
  edit:
    item: rule[0].verbs:=["list"]
    path: rule[0].verbs[0]
    server: {rules: [{verbs: [list]}]}
  drift:
    request: {object: role/reader, patch: {rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}}
    path: rule[0].resources[0]
    server: {rules: [{resources: [secrets]}]}

- type: kubernetes_role_binding_v1
  inputs:
    metadata: {name: readers}
    role_ref: {api_group: rbac.authorization.k8s.io, kind: Role, name: reader}
    subject: [{kind: ServiceAccount, name: first}]
  object: rolebinding/readers
  created:
    roleRef: {kind: Role, name: reader}
    subjects: [{kind: ServiceAccount, name: first, namespace: default}]
  edit:
    item: subject[0].name=second
    path: subject[0].name
    server: {subjects: [{name: second}]}
  drift:
    request:
      object: rolebinding/readers
      patch: {subjects: [{kind: ServiceAccount, name: other, namespace: default}]}
    path: subject[0].name
    server: {subjects: [{name: other}]}

- type: kubernetes_network_policy_v1
  inputs:
    metadata: {name: fence}
    spec:
      pod_selector: {match_labels: {app: front}}
      policy_types: [Ingress]
      ingress: [{ports: [{port: "80", protocol: TCP}], from: [{pod_selector: {match_labels: {app: gateway}}}]}]
  object: networkpolicy/fence
  created:
    spec:
      podSelector: {matchLabels: {app: front}}
      ingress: [{ports: [{port: 80}], from: [{podSelector: {matchLabels: {app: gateway}}}]}]
  edit:
    item: spec.ingress[0].ports[0].port=443
    path: spec[0].ingress[0].ports[0].port
    server: {spec: {ingress: [{ports: [{port: 443}]}]}}
  drift:
    request: {object: networkpolicy/fence, patch: {spec: {podSelector: {matchLabels: {app: other}}}}}
    path: spec[0].pod_selector[0].match_labels.app
    server: {spec: {podSelector: {matchLabels: {app: other}}}}

- type: kubernetes_ingress_v1
  inputs:
    metadata: {name: front}
    spec:
      ingress_class_name: public
      rule:
        - host: shop.test
          http: {path: [{path: /, path_type: Prefix, backend: {service: {name: front, port: {number: 80}}}}]}
  object: ingress/front
  created:
    spec:
      ingressClassName: public
      rules: [{host: shop.test, http: {paths: [{path: /, backend: {service: {name: front, port: {number: 80}}}}]}}]
  edit:
    item: spec.rule[0].http.path[0].backend.service.port.number:=81
    path: spec[0].rule[0].http[0].path[0].backend[0].service[0].port[0].number
    server: {spec: {rules: [{http: {paths: [{backend: {service: {port: {number: 81}}}}]}}]}}
  drift:
    request: {object: ingress/front, patch: {spec: {ingressClassName: private}}}
    path: spec[0].ingress_class_name
    server: {spec: {ingressClassName: private}}

- type: kubernetes_limit_range_v1
  inputs:
    metadata: {name: limits, labels: {team: shop}}
    spec: {limit: [{type: Pod, max: {cpu: "2", memory: 1Gi}}]}
  object: limitrange/limits
  created:
    metadata: {labels: {team: shop}}
    spec: {limits: [{type: Pod, max: {cpu: "2", memory: 1Gi}}]}
  edit:
    item: spec.limit[0].max.cpu=4
    path: spec[0].limit[0].max.cpu
    server: {spec: {limits: [{max: {cpu: "4"}}]}}
  drift:
    request: {object: limitrange/limits, patch: {metadata: {labels: {team: other}}}}
    path: metadata[0].labels.team
    server: {metadata: {labels: {team: other}}}

- type: kubernetes_priority_class_v1
  inputs:
    metadata: {name: urgent}
    value: 1000
    description: first
  object: priorityclass/urgent
  created: {value: 1000, description: first}
  edit:
    item: description=second
    path: description
    server: {description: second}
  drift:
    request: {object: priorityclass/urgent, patch: {description: other}}
    path: description
    server: {description: other}

- type: kubernetes_cron_job_v1
  inputs:
    metadata: {name: nightly}
    spec:
      schedule: 0 1 * * *
      job_template:
        metadata: {}
        spec:
          template:
            metadata: {}
            spec: {container: [{name: backup, image: "backup:1", command: [backup, --all]}]}
  object: cronjob/nightly
  created:
    spec:
      schedule: 0 1 * * *
      concurrencyPolicy: Allow
      jobTemplate: {spec: {template: {spec: {containers: [{image: "backup:1", command: [backup, --all]}]}}}}
  edit:
    item: spec.concurrency_policy=Forbid
    path: spec[0].concurrency_policy
    server: {spec: {concurrencyPolicy: Forbid}}
  drift:
    request: {object: cronjob/nightly, patch: {spec: {schedule: 0 2 * * *}}}
    path: spec[0].schedule
    server: {spec: {schedule: 0 2 * * *}}
