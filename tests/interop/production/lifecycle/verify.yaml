# What `verify` has to find in the types of `cases`, and more types to verify. A type with no findings has to pass.

vault:
  vault_policy:
    bugs: {gone_after_delete: Read still finds it}
  vault_password_policy:
    inputs: {name: strong, policy: "length = 20\nrule \"charset\" { charset = \"abcde\" }\n"}
    bugs: {gone_after_delete: Vault response was nil}
  vault_kv_secret_v2:
    inputs: {mount: secret, name: login, data_json: '{"password":"first"}'}
    update: 'data_json={"password":"second"}'
    bugs: {gone_after_delete: Read still finds it}
  vault_kv_secret_backend_v2:
    setup: [{path: sys/mounts/versioned, data: {type: kv-v2}}]
    inputs: {mount: versioned, max_versions: 5}
    update: max_versions=7
  vault_identity_oidc_assignment: {inputs: {name: everyone}}
  vault_identity_oidc_client: {inputs: {name: app, redirect_uris: ["http://127.0.0.1/a"]}, update: id_token_ttl=600}
  vault_identity_oidc_provider: {inputs: {name: issuer, https_enabled: false, issuer_host: "127.0.0.1:1"}, update: "allowed_client_ids:=[\"*\"]"}
  vault_identity_mfa_totp: {inputs: {issuer: shop}, update: period=60}
  vault_audit_request_header: {inputs: {name: X-Team}, update: hmac=true}
  vault_generic_endpoint:
    inputs: {path: sys/policies/acl/generic, data_json: '{"policy":"# first"}', ignore_absent_fields: true}
    update: 'data_json={"policy":"#~second"}'
  vault_token:
    inputs: {policies: [default], ttl: 1h}
    bugs: {read_shows_no_drift: 'policies[0]: "default" -> null', import_diff_is_empty: 'ttl: null -> "1h"'}
  vault_approle_auth_backend_role_secret_id:
    setup: [{path: sys/auth/machines, data: {type: approle}}, {path: auth/machines/role/web, data: {}}]
    inputs: {backend: machines, role_name: web}
  vault_kubernetes_auth_backend_role:
    setup: [{path: sys/auth/kubernetes, data: {type: kubernetes}}]
    inputs: {role_name: web, bound_service_account_names: [web], bound_service_account_namespaces: [shop], token_ttl: 60}
    update: token_ttl=90
  vault_ssh_secret_backend_ca:
    setup: [{path: sys/mounts/signer, data: {type: ssh}}]
    inputs: {backend: signer, generate_signing_key: true, key_type: ssh-ed25519}
    bugs: {import_diff_is_empty: would replace the resource}
  vault_pki_secret_backend_key:
    setup: [{path: sys/mounts/keys, data: {type: pki}}]
    inputs: {backend: keys, type: internal, key_name: first, key_type: ec}
    update: key_name=second
    bugs: {import_diff_is_empty: 'type: null -> "internal"', gone_after_delete: unable to find PKI key}

postgresql:
  postgresql_publication:
    bugs: {import_matches: 'id: "postgres.changes" -> "postgres."'}
  postgresql_grant:
    setup: [CREATE ROLE grantee]
    inputs: {database: postgres, role: grantee, object_type: database, privileges: [CREATE]}
    update: privileges:=["TEMPORARY"]
    # A grant of nothing is still a grant, and an update restores it.
    false_alarms: {gone_after_delete: Read still finds it}
  postgresql_grant_role:
    setup: [CREATE ROLE member; CREATE ROLE club]
    inputs: {role: member, grant_role: club}
    update: with_admin_option=true
  postgresql_function:
    inputs: {name: one, returns: integer, language: sql, body: SELECT 1}
    update: body=SELECT~2
  postgresql_physical_replication_slot: {inputs: {name: standby}, update: name=spare}

kubernetes:
  kubernetes_service_account_v1: {extra: true, inputs: {metadata: {name: robot}}, update: metadata.labels.team=shop}
  kubernetes_cluster_role_v1:
    extra: true
    inputs: {metadata: {name: viewer}, rule: [{api_groups: [""], resources: [nodes], verbs: [get]}]}
    update: rule[0].verbs:=["list"]
  kubernetes_storage_class_v1:
    extra: true
    inputs: {metadata: {name: fast}, storage_provisioner: shop.test/disk}
    update: metadata.labels.team=shop
  kubernetes_pod_disruption_budget_v1:
    extra: true
    inputs: {metadata: {name: most}, spec: {max_unavailable: "1", selector: {match_labels: {app: front}}}}
    update: metadata.labels.team=shop
  kubernetes_ingress_class_v1:
    extra: true
    inputs: {metadata: {name: public}, spec: {controller: shop.test/ingress}}
    update: metadata.labels.team=shop
    bugs: {read_shows_no_drift: 'metadata[0].uid: "" ->'}
  kubernetes_endpoints_v1:
    extra: true
    inputs: {metadata: {name: outside}, subset: [{address: [{ip: 10.0.0.4}], port: [{port: 80}]}]}
    update: metadata.labels.team=shop

aws:
  aws_iam_user: {extra: true, inputs: {name: alex}, update: tags.team=shop}
  aws_iam_group:
    extra: true
    inputs: {name: staff}
    update: path=/shop/
    # The mock refuses an update that keeps the group's name.
    false_alarms: {update_converges: EntityAlreadyExists}
  aws_cloudwatch_log_group: {extra: true, inputs: {name: web, retention_in_days: 7}, update: retention_in_days=14}
  aws_sns_topic: {extra: true, inputs: {name: news}, update: display_name=News}
  aws_secretsmanager_secret: {extra: true, inputs: {name: login, recovery_window_in_days: 0}, update: description=second}
  aws_ecr_repository: {extra: true, inputs: {name: web}, update: tags.team=shop}
  aws_internet_gateway: {extra: true, inputs: {}, update: tags.team=shop}

restapi:
  restapi_object:
    inputs: {path: /things, data: '{"id":"7","color":"red"}'}
    update: 'data={"id":"7","color":"green"}'
    import_id: /things/7
    bugs: {gone_after_delete: Invalid JSON String Value}

local:
  local_file: {inputs: {filename: note, content: first}, update: content=second}
  local_sensitive_file: {inputs: {filename: key, content: first}, update: content=second}

"null":
  null_resource: {inputs: {triggers: {color: red}}, update: triggers.color=green}

random:
  random_bytes: {inputs: {length: 16}, update: length=8, import_id: "${outputs.base64}"}
  random_id: {inputs: {byte_length: 4}, update: byte_length=8}
  random_integer: {inputs: {min: 1, max: 50}, update: max=60, import_id: "${id},1,50"}
  random_password: {inputs: {length: 16}, update: length=20, import_id: "${outputs.result}"}
  random_pet: {inputs: {length: 3}, update: length=2}
  random_shuffle: {inputs: {input: [a, b, c]}, update: result_count=2}
  random_string: {inputs: {length: 16}, update: length=20}
  random_uuid: {inputs: {}, update: keepers.color=red}

random-3.1.0:
  random_id: {inputs: {byte_length: 4}, update: byte_length=8}
  random_pet: {inputs: {length: 3}, update: length=2}
  random_string:
    inputs: {length: 16}
    update: length=20
    bugs: {import_diff_is_empty: "length: null -> 16"}

# An import sets `triggers` to an empty map, and a configuration without them then replaces the resource.
time:
  time_offset:
    inputs: {offset_days: 1}
    update: offset_days=2
    import_id: "${id},,,1,,,"
    bugs: &replaced {import_diff_is_empty: "triggers: {} -> null"}
  time_rotating: {inputs: {rotation_days: 1}, update: rotation_days=2, import_id: "${id},,,1,,", bugs: *replaced}
  time_sleep: {inputs: {create_duration: 1ms}, update: create_duration=2ms, import_id: "1ms,", bugs: *replaced}
  time_static: {inputs: {}, update: triggers.color=red, bugs: *replaced}

# KEY stands for a private key.
tls:
  tls_private_key: {inputs: {algorithm: ECDSA}, update: ecdsa_curve=P256}
  tls_cert_request:
    inputs: {private_key_pem: KEY, subject: [{common_name: shop.test}]}
    update: subject.common_name=mail.test
  tls_self_signed_cert:
    inputs: {private_key_pem: KEY, validity_period_hours: 24, allowed_uses: [server_auth], dns_names: [shop.test]}
    update: early_renewal_hours=1

tls-3.1.0:
  tls_private_key: {inputs: {algorithm: ECDSA}, update: ecdsa_curve=P256}
