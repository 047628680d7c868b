# Where a query has `xmin`, the transaction that last wrote the row, even a write of the same values shows.

- type: postgresql_role
  inputs: {name: shop, login: true, connection_limit: 5}
  object: SELECT xmin, * FROM pg_authid WHERE rolname = 'shop'
  created: {rolcanlogin: true, rolconnlimit: 5, rolcreatedb: false}
  edit:
    item: connection_limit=10
    path: connection_limit
    server: {rolconnlimit: 10}
  drift:
    request: ALTER ROLE shop CREATEDB
    path: create_database
    server: {rolcreatedb: true}

- type: postgresql_database
  inputs: {name: orders, connection_limit: 5}
  object: SELECT xmin, datconnlimit, datallowconn FROM pg_database WHERE datname = 'orders'
  created: {datconnlimit: 5, datallowconn: true}
  edit:
    item: connection_limit=10
    path: connection_limit
    server: {datconnlimit: 10}
  drift:
    request: ALTER DATABASE orders ALLOW_CONNECTIONS false
    path: allow_connections
    server: {datallowconn: false}

- type: postgresql_schema
  setup: [CREATE ROLE first_owner; CREATE ROLE second_owner; CREATE ROLE other_owner]
  inputs: {name: billing, owner: first_owner}
  object: SELECT xmin, nspowner::regrole AS owner FROM pg_namespace WHERE nspname = 'billing'
  created: {owner: first_owner}
  edit:
    item: owner=second_owner
    path: owner
    server: {owner: second_owner}
  drift:
    request: ALTER SCHEMA billing OWNER TO other_owner
    path: owner
    server: {owner: other_owner}
  import:
    incomplete: {paths: [drop_cascade, if_not_exists], refusal: --accept-inputs}

- type: postgresql_extension
  setup: [CREATE SCHEMA first_home; CREATE SCHEMA second_home; CREATE SCHEMA other_home]
  inputs: {name: hstore, schema: first_home}
  object: SELECT xmin, extnamespace::regnamespace AS schema FROM pg_extension WHERE extname = 'hstore'
  created: {schema: first_home}
  edit:
    item: schema=second_home
    path: schema
    server: {schema: second_home}
  drift:
    request: ALTER EXTENSION hstore SET SCHEMA other_home
    path: schema
    server: {schema: other_home}

- type: postgresql_publication
  setup: [CREATE ROLE first_publisher SUPERUSER; CREATE ROLE second_publisher SUPERUSER]
  inputs: {name: changes, owner: first_publisher, publish_param: [insert]}
  object: SELECT xmin, pubowner::regrole AS owner, pubinsert, pubdelete FROM pg_publication WHERE pubname = 'changes'
  created: {owner: first_publisher, pubinsert: true, pubdelete: false}
  edit:
    item: publish_param:=["insert","delete"]
    path: publish_param[1]
    server: {pubdelete: true}
  drift:
    request: ALTER PUBLICATION changes OWNER TO second_publisher
    path: owner
    server: {owner: second_publisher}
