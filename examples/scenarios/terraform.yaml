# Two real Terraform providers. Give --plugin-dir a directory in which `terraform init` has installed them.
providers:
  random: {plugin: "tf:hashicorp/random"}

steps:
  - create: random_password
    as: password
    inputs: {length: 20, special: false}
    expect:
      outputs:
        result: {$secret: true, $regex: "^[A-Za-z0-9]{20}$"}

  - create: local_sensitive_file
    as: settings
    inputs:
      filename: settings.env
      content: PASSWORD=${password.outputs.result}
    provisioners:
      - provision: local-exec
        inputs:
          command: test -s "$FILE"
          environment: {FILE: "${self.outputs.filename}"}

  - diff: password
    inputs: {length: 32}
    expect: {replace: true, replaces: [length]}

  - name: a length of zero is refused
    update: password
    inputs: {length: 0}
    expect_error: must be at least 1

  - invoke: local_sensitive_file
    inputs: {filename: settings.env}
    expect:
      outputs: {content: "${settings.outputs.content}"}
