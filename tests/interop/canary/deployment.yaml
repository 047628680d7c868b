# The test adds the providers `admin`, `vault` and `cluster`, and sets the variables.
version: 1
providers:
  # It logs in as a role that this deployment makes.
  shop:
    plugin: tf:postgresql
    config:
      host: 127.0.0.1
      port: ${env.PORT}
      sslmode: disable
      superuser: false
      username: ${role.outputs.name}
      password: ${password.outputs.result}
  notes: {plugin: notes, config: {folder: made}}
resources:
  password:
    type: random_password
    inputs: {length: 24, special: false, keepers: {rotation: "${env.ROTATION}"}}
  role:
    type: postgresql_role
    provider: admin
    inputs: {name: shop, login: true, create_database: true, password: "${password.outputs.result}"}
  database:
    type: postgresql_database
    provider: shop
    inputs: {name: orders}
  entry:
    type: vault_kv_secret_v2
    provider: vault
    inputs:
      mount: secret
      name: shop
      data_json: '{"password":"${password.outputs.result}","user":"${role.id}"}'
  login:
    type: kubernetes_secret_v1
    provider: cluster
    inputs:
      metadata: {name: shop-login}
      data: {user: "${role.id}", password: "${password.outputs.result}"}
  note:
    type: notes:index:Note
    provider: notes
    inputs: {title: "${database.outputs.name}", text: "${role.id}:${password.outputs.result}"}
outputs:
  role: ${role.id}
  url: postgres://${role.id}:${password.outputs.result}@localhost/${database.id}
