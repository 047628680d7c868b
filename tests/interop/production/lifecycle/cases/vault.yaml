- type: vault_policy
  inputs: {name: reader, policy: 'path "first" { capabilities = ["read"] }'}
  object: sys/policies/acl/reader
  created: {policy: 'path "first" { capabilities = ["read"] }'}
  edit:
    item: 'policy=path~"second"~{~capabilities~=~["read"]~}'
    path: policy
    server: {policy: 'path "second" { capabilities = ["read"] }'}
  drift:
    request: {path: sys/policies/acl/reader, data: {policy: 'path "other" { capabilities = ["read"] }'}}
    path: policy
    server: {policy: 'path "other" { capabilities = ["read"] }'}

- type: vault_mount
  inputs: {path: notes, type: kv, description: first, default_lease_ttl_seconds: 600}
  object: sys/mounts/notes
  created: {type: kv, description: first, config: {default_lease_ttl: 600}}
  edit:
    item: default_lease_ttl_seconds=900
    path: default_lease_ttl_seconds
    server: {config: {default_lease_ttl: 900}}
  drift:
    request: {path: sys/mounts/notes/tune, data: {description: other}}
    path: description
    server: {description: other}

- type: vault_auth_backend
  inputs: {path: people, type: userpass, description: first}
  object: sys/auth/people
  created: {type: userpass, description: first}
  edit:
    item: description=second
    path: description
    server: {description: second}
  drift:
    request: {path: sys/auth/people/tune, data: {description: other}}
    path: description
    server: {description: other}

- type: vault_kv_secret
  secrets: [data, data_json]
  setup: [{path: sys/mounts/plain, data: {type: kv}}]
  inputs: {path: plain/login, data_json: '{"password":"first"}'}
  object: plain/login
  created: {password: first}
  edit:
    item: data_json={"password":"second"}
    path: data_json
    server: {password: second}
  drift:
    request: {path: plain/login, data: {password: other}}
    path: data
    server: {password: other}

- type: vault_generic_secret
  secrets: [data, data_json]
  setup: [{path: sys/mounts/generic, data: {type: kv}}]
  inputs: {path: generic/login, data_json: '{"password":"first"}'}
  object: generic/login
  created: {password: first}
  edit:
    item: data_json={"password":"second"}
    path: data_json
    server: {password: second}
  drift:
    request: {path: generic/login, data: {password: other}}
    path: data_json
    server: {password: other}

- type: vault_approle_auth_backend_role
  setup: [{path: sys/auth/approle, data: {type: approle}}]
  inputs: {role_name: builder, token_ttl: 600, token_policies: [reader]}
  object: auth/approle/role/builder
  created: {token_ttl: 600, token_policies: [reader]}
  edit:
    item: token_policies:=["writer"]
    path: token_policies[0]
    server: {token_policies: [writer]}
  drift:
    request: {path: auth/approle/role/builder, data: {token_ttl: 60}}
    path: token_ttl
    server: {token_ttl: 60}

- type: vault_token_auth_backend_role
  inputs: {role_name: jobs, allowed_policies: [reader], token_period: 600, orphan: true}
  object: auth/token/roles/jobs
  created: {allowed_policies: [reader], token_period: 600, orphan: true}
  edit:
    item: token_period=900
    path: token_period
    server: {token_period: 900}
  drift:
    request: {path: auth/token/roles/jobs, data: {orphan: false}}
    path: orphan
    server: {orphan: false}

- type: vault_identity_entity
  inputs: {name: alex, policies: [reader], metadata: {team: shop, floor: first}}
  object: identity/entity/name/alex
  created: {policies: [reader], metadata: {team: shop, floor: first}, disabled: false}
  edit:
    item: metadata.floor=second
    path: metadata.floor
    server: {metadata: {floor: second}}
  drift:
    request: {path: identity/entity/name/alex, data: {disabled: true}}
    path: disabled
    server: {disabled: true}

- type: vault_identity_group
  inputs: {name: staff, policies: [reader], metadata: {team: shop}}
  object: identity/group/name/staff
  created: {policies: [reader], metadata: {team: shop}}
  edit:
    item: metadata.team=billing
    path: metadata.team
    server: {metadata: {team: billing}}
  drift:
    request: {path: identity/group/name/staff, data: {policies: [other]}}
    path: policies[0]
    server: {policies: [other]}

- type: vault_identity_oidc_scope
  inputs: {name: profile, description: first, template: '{"color":"red"}'}
  object: identity/oidc/scope/profile
  created: {description: first, template: '{"color":"red"}'}
  edit:
    item: description=second
    path: description
    server: {description: second}
  drift:
    request: {path: identity/oidc/scope/profile, data: {template: '{"color":"blue"}'}}
    path: template
    server: {template: '{"color":"blue"}'}

- type: vault_identity_oidc_key
  inputs: {name: signer, algorithm: ES256, rotation_period: 3600, verification_ttl: 3600}
  object: identity/oidc/key/signer
  created: {algorithm: ES256, rotation_period: 3600, verification_ttl: 3600}
  edit:
    item: rotation_period=7200
    path: rotation_period
    server: {rotation_period: 7200}
  drift:
    request: {path: identity/oidc/key/signer, data: {verification_ttl: 1800}}
    path: verification_ttl
    server: {verification_ttl: 1800}

- type: vault_transit_secret_backend_key
  setup: [{path: sys/mounts/transit, data: {type: transit}}]
  inputs: {backend: transit, name: orders, deletion_allowed: true, auto_rotate_period: 3600}
  object: transit/keys/orders
  created: {type: aes256-gcm96, deletion_allowed: true, auto_rotate_period: 3600}
  edit:
    item: auto_rotate_period=7200
    path: auto_rotate_period
    server: {auto_rotate_period: 7200}
  drift:
    request: {path: transit/keys/orders/config, data: {deletion_allowed: false}}
    path: deletion_allowed
    server: {deletion_allowed: false}

- type: vault_pki_secret_backend_role
  setup: [{path: sys/mounts/pki, data: {type: pki}}]
  inputs: {backend: pki, name: servers, allowed_domains: [shop.test, mail.test], allow_subdomains: true}
  object: pki/roles/servers
  created: {allowed_domains: [shop.test, mail.test], allow_subdomains: true}
  edit:
    item: allowed_domains[1]=news.test
    path: allowed_domains[1]
    server: {allowed_domains: [shop.test, news.test]}
  drift:
    request: {path: pki/roles/servers, data: {allowed_domains: [shop.test, news.test], allow_subdomains: false}}
    path: allow_subdomains
    server: {allow_subdomains: false}

- type: vault_ssh_secret_backend_role
  setup: [{path: sys/mounts/ssh, data: {type: ssh}}]
  inputs: {backend: ssh, name: operators, key_type: ca, allow_user_certificates: true, default_user: first}
  object: ssh/roles/operators
  created: {key_type: ca, allow_user_certificates: true, default_user: first}
  edit:
    item: default_user=second
    path: default_user
    server: {default_user: second}
  drift:
    request: {path: ssh/roles/operators, data: {key_type: ca, allow_user_certificates: true, default_user: other}}
    path: default_user
    server: {default_user: other}

- type: vault_quota_rate_limit
  setup: [{path: sys/mounts/limited, data: {type: kv}}]
  inputs: {name: gentle, path: limited/, rate: 100.5}
  object: sys/quotas/rate-limit/gentle
  created: {path: limited/, rate: 100.5}
  edit:
    item: rate=200.25
    path: rate
    server: {rate: 200.25}
  drift:
    request: {path: sys/quotas/rate-limit/gentle, data: {path: limited/, rate: 7}}
    path: rate
    server: {rate: 7}
