# v2.jsonl is the recording of plan, apply, plan and destroy for this deployment.
version: 1
resources:
  name: {type: random_pet}
  password: {type: random_password, inputs: {length: 24}}
  login:
    type: fs:index:File
    inputs: {path: "${name.id}.txt", content: "${name.id}:${password.outputs.result}"}
outputs:
  name: ${name.id}
  password: ${password.outputs.result}
  login: ${login.outputs.content}
