# Three files that depend on each other, with nothing but the built-in plugins. `make demo` applies a copy of this.
version: 1
resources:
  token:
    type: fs:index:File
    inputs: {path: token.txt, content: {fn::secret: hunter2}}

  page:
    type: fs:index:File
    inputs: {path: index.html, content: "<h1>Hello</h1>\n"}

  manifest:
    type: fs:index:File
    depends_on: [token]
    inputs:
      path: manifest.json
      content:
        fn::toJSON: {page: "${page.outputs.path}", bytes: "${page.outputs.size}"}
    provisioners:
      - provision: local-exec
        inputs: {command: cat manifest.json}

outputs:
  manifest: ${manifest.outputs.content}
  token: ${token.outputs.content}
