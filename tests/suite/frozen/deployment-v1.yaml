version: 1
providers:
  files: {plugin: fs, config: {}}
data:
  here: {token: "fs:index:stat", provider: files, inputs: {path: "${dir}"}}
resources:
  token:
    type: fs:index:File
    provider: files
    inputs: {path: token.txt, content: {fn::secret: "${env.TOKEN}"}}
    options: {ignore_changes: [content], retain_on_delete: true}
  manifest:
    type: fs:index:File
    provider: files
    depends_on: [token]
    inputs:
      path: manifest.json
      content: {fn::toJSON: {bytes: "${token.outputs.size}", found: "${here.outputs.exists}"}}
    provisioners:
      - {provision: local-exec, inputs: {command: 'cp "$FILE" copy.json', environment: {FILE: "${self.id}"}}}
outputs:
  token: ${token.outputs.content}
